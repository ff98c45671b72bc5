"""HFT as McAuley's program trains it, at the settings of each paper."""
