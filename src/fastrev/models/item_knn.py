"""Item-based nearest neighbours (Sarwar, Karypis, Konstan & Riedl, 2001)."""

import dataclasses
import functools
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastrev._kernels.models.neighbours import Neighbours
from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s, Int64s
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev._utils.threads import ThreadPool
from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.recommending import similar_by_rows
from fastrev.core.training import ITEMS, SIDES, USERS, Epochs, Training, other_side
from fastrev.data.ids import UNKNOWN

_ROWS_FOR_TRAINING_ERROR = 300


@dataclasses.dataclass(eq=False)
class RatingLists:
    """ItemKNN's weights, which are the training ratings themselves.

    Attributes
    ----------
    ids : pair of ndarray of shape (n_ratings,)
        Each rating's user and item.
    ratings : ndarray of shape (n_ratings,)
        The standardised ratings.
    stages : ndarray of shape (n_stages, 2)
        The numbers of users and items after the fit, and then after each fold-in. A pair sees the
        ratings of the first stage that has both its ids, so later ones cannot move its prediction.
    n_neighbors, shrinkage
        The model's settings.
    n_threads : int or None
        The model's setting as it is when they are used. It is the one field that may change.
    """

    ids: tuple[Int32s, Int32s]
    ratings: Float32s
    stages: Int64s
    n_neighbors: int
    shrinkage: float
    n_threads: int | None

    def stage_of_ids(self, side: int, ids: Int32s) -> Int64s:
        """The first stage that has each of these ids."""
        return np.searchsorted(self.stages[:, side], ids, "right")

    def stage_of_pairs(self, users: Int32s, items: Int32s) -> Int64s:
        """The first stage that has both ids of each pair."""
        return np.maximum(self.stage_of_ids(USERS, users), self.stage_of_ids(ITEMS, items))

    @functools.cached_property
    def means(self) -> list[Float64s]:
        """By side, each id's mean rating in its first stage, then a zero for the unknown id."""
        return [self._means_of(side) for side in SIDES]

    def _means_of(self, side: int) -> Float64s:
        ids = self.ids[side]
        ratings = self.ratings
        if len(self.stages) > 1:
            is_from_first_stage = self.stage_of_pairs(*self.ids) == self.stage_of_ids(side, ids)
            ids = ids[is_from_first_stage]
            ratings = ratings[is_from_first_stage]
        length = self.stages[-1, side] + 1
        sums = np.bincount(ids, ratings, minlength=length)
        counts = np.bincount(ids, minlength=length)
        return sums / np.maximum(counts, 1)

    @functools.cached_property
    def search(self) -> Neighbours:
        """The kernel's index of the ratings, which is built at its first use."""
        n_items = int(self.stages[-1, ITEMS])
        with ThreadPool(self.n_threads) as team:
            return Neighbours(
                *self.ids,
                self.ratings,
                self.means[USERS],
                n_items,
                self.n_neighbors,
                self.shrinkage,
                team,
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "search"}

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """The neighbours' average or, with no neighbour, the user's mean or else the item's."""
        scores = np.where(users != UNKNOWN, self.means[USERS][users], self.means[ITEMS][items])
        is_known = (users != UNKNOWN) & (items != UNKNOWN)
        searched = np.flatnonzero(is_known)
        if len(searched) >= self.stages[-1, ITEMS] // 2:  # as when whole catalogues are ranked
            searched = searched[self._items_near(users[searched])[items[searched]]]
        stages = self.stage_of_pairs(users[searched], items[searched])
        with ThreadPool(self.n_threads) as team:
            for stage in np.flatnonzero(np.bincount(stages)):
                rows = searched[stages == stage]
                averages = self.search.averages(users[rows], items[rows], self.stages[stage], team)
                scores[rows] = np.where(np.isnan(averages), scores[rows], averages)
        return scores

    def _items_near(self, users: Int32s) -> Bools:
        """Mark the items that share a rater with these users' items. No other has a neighbour."""
        marks = np.zeros(self.stages[-1, USERS], bool)
        marks[users] = True
        for side in (USERS, ITEMS, USERS):
            reached = self.ids[other_side(side)][marks[self.ids[side]]]
            marks = np.zeros(self.stages[-1, other_side(side)], bool)
            marks[reached] = True
        return marks

    def copy(self) -> Self:
        """These same lists, since nothing changes them."""
        return self

    def is_finite(self) -> bool:
        """Whether no rating is NaN or infinite."""
        return bool(np.isfinite(self.ratings).all())

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "users": self.ids[USERS],
            "items": self.ids[ITEMS],
            "ratings": self.ratings,
            "stages": self.stages,
        }


@dataclasses.dataclass(kw_only=True, eq=False)
class ItemKNN(Model):
    """Item-based nearest neighbours: a user's ratings of the items most like the target.

    Nothing is minimised. The similarity of two items is the adjusted cosine over the n users v who
    rated both, and the prediction is an average over the k most similar items j that u rated:

        c[v, i] = r[v, i] - (v's mean rating)
        s[i, j] = sum c[v, i] * c[v, j] / sqrt(sum c[v, i]^2 * sum c[v, j]^2) * n / (n + h)
        r_hat   = sum s[i, j] * r[u, j] / sum s[i, j]

    Only positive similarities count. With no such item the prediction is the user's mean, or the
    item's for an unknown user, or else the global mean.

    Parameters
    ----------
    n_neighbors : int, default 30
        k, the most items that a prediction averages over.
    shrinkage : float, default 0.0
        h, which discounts a similarity that rests on few users.
    epochs : int, default 20
        Has no effect, since the model is fitted in one pass.
    patience : int or None, default 10
        Has no effect either.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        Has no effect, since nothing is drawn at random.

    Attributes
    ----------
    user_means_, item_means_ : ndarray of shape (n_users,) and (n_items,)
        The mean ratings, in the order of `user_ids_` and `item_ids_`. Similarities are computed
        when they are needed, and `similar_items` lists them.

    References
    ----------
    Sarwar, Karypis, Konstan and Riedl, "Item-Based Collaborative Filtering Recommendation
    Algorithms", WWW 2001.
    """

    iterative = False
    search_space: ClassVar[SearchSpace] = {"n_neighbors": [5, 10, 30, 100], "shrinkage": (0.1, 200)}

    n_neighbors: int = 30
    shrinkage: float = 0.0

    _setting_rules: ClassVar[Rules] = {
        "n_neighbors": IntRange(1),
        "shrinkage": FloatRange(high=1e9),
    }

    @property
    def user_means_(self) -> Float64s:
        """Each user's mean rating, in the order of `user_ids_`."""
        return self.fitted_.scale.to_ratings(self._lists.means[USERS][:-1], clip=False)

    @property
    def item_means_(self) -> Float64s:
        """Each item's mean rating, in the order of `item_ids_`."""
        return self.fitted_.scale.to_ratings(self._lists.means[ITEMS][:-1], clip=False)

    @property
    def _lists(self) -> RatingLists:
        return cast(RatingLists, self.fitted_.weights)

    def _train(self, training: Training) -> Epochs:
        lists = RatingLists(
            ids=training.ids,
            ratings=training.ratings,
            stages=np.array([training.sizes]),
            n_neighbors=self.n_neighbors,
            shrinkage=self.shrinkage,
            n_threads=self.n_threads,
        )
        # Predicting is all the work here, so the training error comes from a sample.
        sample = slice(None, None, 1 + len(training.ratings) // _ROWS_FOR_TRAINING_ERROR)
        scores = lists.score(training.ids[USERS][sample], training.ids[ITEMS][sample])
        errors = scores - training.ratings[sample]
        yield float(np.mean(errors**2)), lists

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> RatingLists:
        ratings = stored.array("ratings", np.float32, None)
        stages = stored.within("stages", np.int64, None, len(SIDES), low=1)
        never_shrinks = (np.diff(stages, axis=0) >= 0).all()
        ends_at_sizes = stages[-1:].tolist() == [list(sizes)]
        stored.require(len(ratings) and never_shrinks and ends_at_sizes, "stages")
        users = stored.within("users", np.int32, len(ratings), below=sizes[USERS])
        items = stored.within("items", np.int32, len(ratings), below=sizes[ITEMS])
        return RatingLists(
            ids=(users, items),
            ratings=ratings,
            stages=stages,
            n_neighbors=self.n_neighbors,
            shrinkage=self.shrinkage,
            n_threads=None,
        )

    def _fold_in(self, new: FoldInData) -> RatingLists:
        old = self._lists
        users = np.r_[old.ids[USERS], new.ids[USERS]]
        items = np.r_[old.ids[ITEMS], new.ids[ITEMS]]
        return dataclasses.replace(
            old,
            ids=(users, items),
            ratings=np.r_[old.ratings, new.ratings],
            stages=np.vstack([old.stages, new.sizes]),
        )

    def _weights(self) -> RatingLists:
        lists = self._lists
        lists.n_threads = self.n_threads
        return lists

    def _similar_items(self, request: ListRequest) -> TopLists:
        search = self._weights().search
        return similar_by_rows(request, lambda items: [search.similarities(item) for item in items])

    def _account(self, user: int, item: int) -> ScoreTerms:
        lists = self._lists
        if user == UNKNOWN:
            return ScoreTerms({"item's own mean": lists.means[ITEMS][item]})
        if item != UNKNOWN:
            from_neighbours = self._neighbour_terms(user, item)
            if from_neighbours.terms:
                return from_neighbours
        return ScoreTerms({"user's own mean": lists.means[USERS][user]})

    def _neighbour_terms(self, user: int, item: int) -> ScoreTerms:
        lists = self._lists
        [stage] = lists.stage_of_pairs(np.array([user]), np.array([item]))
        neighbours, similarities, scores = lists.search.nearest(user, item, lists.stages[stage])
        shares = similarities / similarities.sum(dtype=float)
        ratings = self.fitted_.scale.to_ratings(scores.astype(float), clip=False)
        terms = {}
        evidence = []
        for n, name in enumerate(self.fitted_.items.ids[neighbours]):
            terms[f"neighbour {name}"] = shares[n] * scores[n]
            description = f"{name}, rated {round(ratings[n], 4):g}"
            evidence.append(Evidence("neighbour", description, float(similarities[n])))
        return ScoreTerms(terms, tuple(evidence))
