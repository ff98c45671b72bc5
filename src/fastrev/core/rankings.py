"""The lists that `recommend` and `similar_items` return."""

import dataclasses
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from fastrev._utils.arrays import Float64s, Strings
from fastrev._utils.display import Tabular


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rankings(Tabular, Sequence[list[str]]):
    """For each user or item that was asked about, a list of item ids with the best first.

    It is a sequence: `rankings[0]` is the list for the first id.

    Attributes
    ----------
    asked : ndarray of shape (n_asked,)
        The ids that were asked about.
    items : ndarray of shape (n_asked, n)
        The lists. Where there were too few items, a row ends in None.
    scores : ndarray of shape (n_asked, n)
        What the items were ranked by: an unclipped predicted rating, a ranking score or a
        similarity. It is NaN where `items` is None.
    label : str
        The heading of the asked ids in a table: "user", or "like" for similar items.
    """

    asked: Strings
    items: Strings
    scores: Float64s
    label: str = "user"

    def __len__(self) -> int:
        return len(self.asked)

    @overload
    def __getitem__(self, at: int) -> list[str]: ...
    @overload
    def __getitem__(self, at: slice) -> list[list[str]]: ...
    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return [self[n] for n in range(len(self))[at]]
        return [item for item in self.items[at] if item is not None]

    def to_columns(self) -> dict[str, list[Any]]:
        """The asked id, `rank` (from 1), `item` and `score`, with a row for each listed item."""
        rows, ranks = np.nonzero(~np.isnan(self.scores))
        return {
            self.label: self.asked[rows].tolist(),
            "rank": (ranks + 1).tolist(),
            "item": self.items[rows, ranks].tolist(),
            "score": self.scores[rows, ranks].tolist(),
        }
