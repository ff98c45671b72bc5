"""Bias and MF as Sachdeva & McAuley's code trains them, by dense Adam."""

from fastrev.models.recipes.adam.models import SachdevaBias, SachdevaMF

__all__ = ["SachdevaBias", "SachdevaMF"]
