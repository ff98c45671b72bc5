"""CMLE and its baselines other than HFT, as Zhang et al. train them."""
