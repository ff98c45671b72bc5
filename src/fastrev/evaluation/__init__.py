"""Errors on held-out rows, a ranking metric, and paired tests of the differences between models."""
