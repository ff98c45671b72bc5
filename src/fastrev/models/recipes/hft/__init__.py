"""HFT as McAuley's program trains it, at the settings of each paper."""

from fastrev.models.recipes.hft.model import SachdevaHFT, ZhangHFT

__all__ = ["SachdevaHFT", "ZhangHFT"]
