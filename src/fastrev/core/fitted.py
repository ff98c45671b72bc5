"""All that a fitted model holds."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from fastrev._utils.arrays import Int32s
from fastrev.core.training import RatingScale, Weights
from fastrev.data.ids import IdIndex


class Epoch(NamedTuple):
    """One line of a model's history. Errors are in the ratings' own units."""

    epoch: int
    train_mse: float
    validation_mse: float | None
    seconds: float


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    users: IdIndex
    items: IdIndex
    rated: tuple[Int32s, Int32s]
    """The user and the item of every row that was trained on or folded in."""
    scale: RatingScale
    weights: Weights
    settings: dict[str, Any]
    """As they were during the fit."""
    history: list[Epoch]
    best_epoch: int
    seed: int

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @functools.cached_property
    def seen(self) -> Any:
        """A CSR matrix of users by items. Its last row and column are empty, for unknown ids."""
        from scipy.sparse import csr_array

        ones = np.ones(len(self.rated[0]), bool)
        return csr_array((ones, self.rated), shape=(len(self.users) + 1, len(self.items) + 1))
