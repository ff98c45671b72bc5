"""Treats a rating as one of a few levels, for a network that gives a logit to each."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fastrev.models.neural.layers.dense import IMPOSSIBLE


class RatingLevels(nn.Module):
    """The values that a rating can take, for cross-entropy and for the expected rating.

    Call `set_from` with the training ratings before any other method.

    Parameters
    ----------
    n_levels : int
        The number of logits, which is at least 2.

    Attributes
    ----------
    values : Tensor of shape (n_levels,)
        The levels in rising order. If fewer are needed, the last one is repeated, and the logits
        of its repeats are ignored.
    """

    values: Tensor

    def __init__(self, n_levels: int) -> None:
        super().__init__()
        # A fit in which `set_from` was forgotten then fails, and does not learn a constant.
        self.register_buffer("values", torch.full((n_levels,), torch.nan))

    def set_from(self, ratings: Any) -> None:
        """Make a level of each distinct rating or, if there are too many, of even quantiles.

        Parameters
        ----------
        ratings : array or Tensor of shape (n_rows,)
            The standardised training ratings, on the CPU. The lowest and highest become levels.
        """
        ratings = np.asarray(ratings)
        n_levels = len(self.values)
        levels = np.unique(ratings)
        if len(levels) > n_levels:
            levels = np.unique(np.quantile(ratings, np.linspace(0, 1, n_levels), method="nearest"))
        self.values.copy_(torch.from_numpy(np.pad(levels, (0, n_levels - len(levels)), "edge")))

    def nearest(self, ratings: Tensor) -> Tensor:
        """The number of the level that is nearest to each rating."""
        below, above, share_above = self._neighbours(ratings)
        return torch.where(share_above > 0.5, above, below)

    def expected(self, logits: Tensor) -> Tensor:
        """The expected rating under the softmax of each row of `logits`."""
        return self.values @ self._by_level(logits).softmax(0)

    def cross_entropy(self, logits: Tensor, ratings: Tensor) -> Tensor:
        """The cross-entropy of each row of `logits`, of shape (n_rows,).

        A rating between two levels counts for both, in the shares whose mean is that rating. So
        the logits of least loss give an unbiased expected rating, however few the levels are.
        """
        below, above, share_above = self._neighbours(ratings)
        log_chances = self._by_level(logits).log_softmax(0)
        of_below, of_above = log_chances.gather(0, torch.stack([below, above]))
        losses: Tensor = -(1 - share_above) * of_below - share_above * of_above
        return losses

    def _by_level(self, logits: Tensor) -> Tensor:
        """The logits with a row for each level, as a softmax along a short last axis is slow."""
        is_repeat = nn.functional.pad(self.values.diff() == 0, (1, 0))
        return logits.T.contiguous() + IMPOSSIBLE * is_repeat[:, None]

    def _neighbours(self, ratings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The level below each rating, the level at or above it, and how near it is to that one."""
        ratings = ratings.clamp(self.values[0], self.values[-1])
        above = (ratings[:, None] > self.values).sum(1)
        below = (above - 1).clamp(min=0)
        gaps = self.values[above] - self.values[below]
        share_above = (ratings - self.values[below]) / gaps.masked_fill(gaps == 0, 1)
        return below, above, share_above
