"""Word vectors by negative sampling, for CMLE and for the neural models."""
