"""All that a fitted model holds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s
from fastrev.core.tasks import RatingScale
from fastrev.core.training import ITEMS, USERS, Weights
from fastrev.data.ids import IdIndex

Table = TypeVar("Table")


class Epoch(NamedTuple):
    """One line of a model's `history_`.

    Attributes
    ----------
    epoch : int
        The epoch's number, counted from 1.
    train_mse : float or None
        The mean squared error on the training rows, in the ratings' units. A top-N model has none.
    validation_mse : float or None
        The same on the validation rows, if there are any.
    seconds : float
        The time since `fit` was called.
    """

    epoch: int
    train_mse: float | None
    validation_mse: float | None
    seconds: float


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """The result of a fit. A later fit, fold-in or update replaces it whole, and never changes it.

    Attributes
    ----------
    users, items : IdIndex
        The row of the weights' tables that belongs to each id.
    rated : pair of ndarray
        The user and the item of every pair that the model has seen.
    scale : RatingScale
        Turns the weights' scores into ratings.
    weights : Weights
        What was learned.
    settings : dict
        The settings as they were during the fit.
    history : list of Epoch
        One line for each epoch that was run.
    best_epoch : int
        The epoch whose weights were kept, counted from 1.
    seed : int
        The seed that was used, which was drawn at random if `random_state` was None.
    ratings : ndarray or None
        The rating of each pair of `rated`, if the model keeps them for `update`. It is NaN for a
        pair that `fold_in` only counted as seen.
    """

    users: IdIndex
    items: IdIndex
    rated: tuple[Int32s, Int32s]
    scale: RatingScale
    weights: Weights
    settings: dict[str, Any]
    history: list[Epoch]
    best_epoch: int
    seed: int
    ratings: Float64s | None = None

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)

    @property
    def n_ratings(self) -> int:
        """The number of pairs that the model has seen."""
        return len(self.rated[USERS])

    @functools.cached_property
    def seen(self) -> Any:
        """A CSR matrix of who rated what. Its last row and column are empty, for unknown ids."""
        from scipy.sparse import csr_array

        shape = len(self.users) + 1, len(self.items) + 1
        return csr_array((np.ones(self.n_ratings, bool), self.rated), shape=shape)

    @functools.cached_property
    def by_popularity(self) -> Int32s:
        """The items from the most rated to the least, which is the order that settles ties."""
        counts = np.bincount(self.rated[ITEMS], minlength=len(self.items))
        return np.argsort(-counts, kind="stable").astype(np.int32)

    @functools.cached_property
    def popularity_ranks(self) -> Int32s:
        """Each item's place in `by_popularity`."""
        ranks = np.empty(len(self.items), np.int32)
        ranks[self.by_popularity] = np.arange(len(self.items))
        return ranks

    def cached(self, name: str, build: Callable[[], Table]) -> Table:
        """A table that depends on this fit alone, built when it is first asked for.

        It is neither saved nor pickled, and the next fit, fold-in or update starts without it.
        Threads share it, so it must not be written to.

        Parameters
        ----------
        name : str
            The name under which it is kept.
        build : callable
            Makes it. Two threads may both do so, and then both get the same one of the results.

        Returns
        -------
        object
            The table.
        """
        table: Table | None = self._tables.get(name)
        if table is None:
            table = cast(Table, self._tables.setdefault(name, build()))
        return table

    @functools.cached_property
    def _tables(self) -> dict[str, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
