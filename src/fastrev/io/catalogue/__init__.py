"""Published data sets: their addresses and checksums, and downloading them."""
