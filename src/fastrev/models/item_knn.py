"""Item-based neighbours (Sarwar, Karypis, Konstan & Riedl, 2001)."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastrev._kernels.models.neighbours import Neighbours
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev._utils.threads import ThreadPool
from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDE_NAMES, SIDES, USERS, Epochs, Training

_ROWS_FOR_TRAINING_ERROR = 300


@dataclasses.dataclass(frozen=True, eq=False)
class RatingLists:
    """The training ratings themselves."""

    ids: tuple[Int32s, Int32s]
    ratings: Float32s
    stages: Int64s
    """The numbers of users and items after the fit, then after each fold-in.

    A pair sees the ratings of the first stage that has both its ids, so later ones cannot move it.
    """
    n_neighbors: int
    shrinkage: float
    n_threads: int | None

    def stage(self, users: Int32s, items: Int32s) -> Int64s:
        first = (np.searchsorted(self.stages[:, s], (users, items)[s], "right") for s in SIDES)
        stage: Int64s = np.maximum(*first)
        return stage

    @functools.cached_property
    def means(self) -> list[Float64s]:
        """Each id's mean rating in its first stage, and then a zero for the unknown id."""
        means = []
        for side, ids in enumerate(self.ids):
            first: Any = slice(None)
            if len(self.stages) > 1:
                first = self.stage(*self.ids) == np.searchsorted(self.stages[:, side], ids, "right")
            sums, counts = (
                np.bincount(ids[first], x, self.stages[-1, side] + 1)
                for x in (self.ratings[first], None)
            )
            means.append(sums / np.maximum(counts, 1))
        return means

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "search"}

    @functools.cached_property
    def search(self) -> Neighbours:
        means, n_items = self.means[USERS], int(self.stages[-1, ITEMS])
        with ThreadPool(self.n_threads) as team:
            return Neighbours(
                *self.ids, self.ratings, means, n_items, self.n_neighbors, self.shrinkage, team
            )

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        scores = np.where(users >= 0, self.means[USERS][users], self.means[ITEMS][items])
        stages = np.where((users >= 0) & (items >= 0), self.stage(users, items), -1)
        with ThreadPool(self.n_threads) as team:
            for stage in np.flatnonzero(np.bincount(stages + 1)[1:]):
                rows = np.flatnonzero(stages == stage)
                found = self.search.averages(users[rows], items[rows], self.stages[stage], team)
                scores[rows] = np.where(np.isnan(found), scores[rows], found)
        return scores

    def copy(self) -> Self:
        return self

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.ratings).all())

    def stored(self) -> dict[str, Any]:
        return {
            "users": self.ids[USERS],
            "items": self.ids[ITEMS],
            "ratings": self.ratings,
            "stages": self.stages,
        }


@dataclasses.dataclass(kw_only=True, eq=False)
class ItemKNN(Model):
    """r(u, i) = u's ratings of the items most like i, averaged by their adjusted cosines.

    With no such item it is u's mean, then i's, then the global one. `shrinkage` h scales a
    similarity that rests on n users by n / (n + h).
    """

    iterative = False
    search_space: ClassVar[SearchSpace] = {"n_neighbors": [5, 10, 30, 100], "shrinkage": (0.1, 200)}

    n_neighbors: int = 30
    shrinkage: float = 0.0

    _setting_rules: ClassVar[Rules] = {
        "n_neighbors": IntRange(1),
        "shrinkage": FloatRange(high=1e9),
    }

    def _train(self, training: Training) -> Epochs:
        settings = self.n_neighbors, self.shrinkage, self.n_threads
        lists = RatingLists(training.ids, training.ratings, np.array([training.sizes]), *settings)
        rows = slice(None, None, 1 + len(training.ratings) // _ROWS_FOR_TRAINING_ERROR)
        misses = lists.score(*(ids[rows] for ids in training.ids)) - training.ratings[rows]
        yield float(np.mean(misses**2)), lists

    @property
    def _lists(self) -> RatingLists:
        return cast(RatingLists, self.fitted_.weights)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> RatingLists:
        ratings, stages = (
            stored.array("ratings", np.float32, None),
            stored.within("stages", np.int64, None, 2, low=1),
        )
        rising = (np.diff(stages, axis=0) >= 0).all()
        stored.require(len(ratings) and rising and stages[-1:].tolist() == [list(sizes)], "stages")
        users, items = (
            stored.within(f"{x}s", np.int32, len(ratings), below=n)
            for x, n in zip(SIDE_NAMES, sizes, strict=True)
        )
        return RatingLists((users, items), ratings, stages, self.n_neighbors, self.shrinkage, None)

    def _fold_in(self, new: FoldInData) -> RatingLists:
        old = self._lists
        users, items = (np.r_[old.ids[side], new.ids[side]] for side in SIDES)
        ratings, stages = np.r_[old.ratings, new.ratings], np.vstack([old.stages, new.sizes])
        return dataclasses.replace(old, ids=(users, items), ratings=ratings, stages=stages)

    def _item_similarity(self) -> Callable[[Int32s], Any]:
        return lambda items: [self._lists.search.similarities(item) for item in items]

    def _account(self, user: int, item: int) -> ScoreTerms:
        lists, scale = self._lists, self.fitted_.scale
        if min(user, item) >= 0:
            sizes = lists.stages[lists.stage(np.array([user]), np.array([item]))[0]]
            items, similarities, ratings = lists.search.nearest(user, item, sizes)
            if len(items):
                names, shares = (
                    self.fitted_.items.ids[items],
                    similarities / similarities.sum(dtype=float),
                )
                stars = scale.mean + scale.deviation * ratings.astype(float)
                terms = {
                    f"neighbour {name}": x for name, x in zip(names, shares * ratings, strict=True)
                }
                found = zip(names, stars, similarities.tolist(), strict=True)
                return ScoreTerms(
                    terms,
                    tuple(
                        Evidence("neighbour", f"{x}, rated {round(r, 4):g}", s) for x, r, s in found
                    ),
                )
        side = USERS if user >= 0 else ITEMS
        return ScoreTerms({f"{SIDE_NAMES[side]}'s own mean": lists.means[side][(user, item)[side]]})
