"""Checks that a model of your own keeps the promises on which a fair comparison rests."""

from fastrev.testing.suite import check_model

__all__ = ["check_model"]
