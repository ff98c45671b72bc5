"""What a model is asked when it makes top-n lists, and what it answers."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted

EMPTY = -1
"""In a list of items, a place for which no item was left."""


@dataclasses.dataclass(eq=False)
class ListRequest:
    """A call of `recommend` or `similar_items`, with rows of the model's tables in place of ids.

    Attributes
    ----------
    fitted : Fitted
        The fit that is to answer.
    rows : ndarray of shape (n_asked,)
        The users, who may be UNKNOWN, or the items, which are all known. There is at least one.
    n : int
        The length of a list, from 1 to the number of allowed items.
    candidates : ndarray or None
        The known items to choose from, in rising order and without those in `excluded`. There is
        at least one. None is every item.
    excluded : ndarray
        Known items that no list may hold, in rising order.
    exclude_seen : bool
        Whether a user's list leaves out that user's items in `fitted.seen`.
    team : ThreadPool
        The threads that the call may use.
    """

    fitted: Fitted
    rows: Int32s
    n: int
    candidates: Int32s | None
    excluded: Int32s
    exclude_seen: bool
    team: ThreadPool

    @property
    def is_restricted(self) -> bool:
        """Whether `allowed` may leave out any item."""
        return self.candidates is not None or len(self.excluded) > 0

    @functools.cached_property
    def allowed(self) -> Bools:
        """For each known item, whether it is a candidate and is not excluded."""
        allowed = np.full(len(self.fitted.items), self.candidates is None)
        if self.candidates is not None:
            allowed[self.candidates] = True
        allowed[self.excluded] = False
        return allowed

    @property
    def allowed_by_popularity(self) -> Int32s:
        """The allowed items from the most rated to the least, which is the order for ties."""
        if self.candidates is not None:
            return self.candidates[np.argsort(self.fitted.popularity_ranks[self.candidates])]
        order = self.fitted.by_popularity
        return order[self.allowed[order]]

    def blocks(self, size: int) -> Iterator[slice]:
        """Slices that divide `rows` into blocks of this size, or of one row if it is less."""
        size = max(size, 1)
        for start in range(0, len(self.rows), size):
            yield slice(start, start + size)


class TopLists(NamedTuple):
    """The answer to a `ListRequest`. A list may be in any order, since the caller sorts it.

    Attributes
    ----------
    items : ndarray of shape (n_asked, n)
        Rows of the items' table, or EMPTY. No item is listed as similar to itself.
    scores : ndarray of shape (n_asked, n)
        What the user is shown for each item, where higher is better. It is ignored at EMPTY.
    """

    items: Int32s
    scores: Float64s

    @classmethod
    def empty(cls, n_asked: int, n: int) -> Self:
        """Lists that hold no item yet."""
        return cls(np.full((n_asked, n), EMPTY, np.int32), np.zeros((n_asked, n)))
