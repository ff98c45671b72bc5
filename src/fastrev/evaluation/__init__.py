"""Rating and ranking metrics on held-out rows, their intervals, and paired tests."""
