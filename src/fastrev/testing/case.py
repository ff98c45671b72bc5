"""A model under test, with the rows and the fits that its checks share."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.data.synthetic import synthetic_reviews
from fastrev.studies.external.adapter import Adapter

ROUNDING = 1e-5
"""How far two predictions of five stars may differ, if their sums ran in another order."""

VECTOR_WIDTH = 8
"""The length of the vectors that a plain object is given."""

# The users and the items from these numbers on are kept back, for `fold_in` to add.
_FIRST_NEW_USER = 70
_FIRST_LATER_USER = 76
_FIRST_NEW_ITEM = 52


class Inapplicable(Exception):
    """A check is of something that this model need not have. The message says what."""


def require(condition: object, problem: str) -> None:
    """Fail a check unless the condition holds. Unlike `assert`, this survives `python -O`."""
    if not condition:
        raise AssertionError(problem)


def require_equal(ours: Any, theirs: Any, problem: str, tolerance: float = 0.0) -> None:
    """Fail a check unless two arrays of predictions are the same."""
    require(np.shape(ours) == np.shape(theirs), problem)
    gap = np.max(np.abs(np.subtract(ours, theirs)), initial=0)
    require(gap <= tolerance, f"{problem} (They differ by up to {gap:.2g}.)")


def rebuilt(reviews: Reviews, **changes: Any) -> Reviews:
    """The same rows as a new table, with some of the arguments of `from_arrays` replaced."""
    names = "users", "items", "ratings", "texts", "times"
    columns = {name: getattr(reviews, name) for name in names}
    return Reviews.from_arrays(**columns | changes).with_vectors(reviews.vectors)


def mirrored(reviews: Reviews) -> Reviews:
    """The same rows with five stars for one, four for two, and so on."""
    return rebuilt(reviews, ratings=6 - reviews.ratings)


def every_pair(model: Model) -> list[tuple[str, str]]:
    """Each user that a fitted model knows with each item that it knows."""
    return [(user, item) for user in model.user_ids_ for item in model.item_ids_]


def predicted(model: Model, pairs: Any) -> Float64s:
    """A fitted model's predictions before clipping, which could hide a difference."""
    return copy.copy(model).set_params(clip=False).predict(pairs, unknown="ignore")


class Case:
    """One model under test. No check changes the model, or a fit that is kept here.

    Attributes
    ----------
    reviews : Reviews
        Synthetic reviews with texts and times and, for a plain object, vectors.
    train, validation, test : Reviews
        Their three parts.
    """

    def __init__(self, model: Model) -> None:
        seed = 0 if model.random_state is None else model.random_state
        self._model = dataclasses.replace(model, random_state=seed)
        reviews = synthetic_reviews(1500, 80, 60, words_per_review=12)
        if self.is_plain:  # it has no way to say that it needs them
            vectors = np.random.default_rng(0).normal(size=(len(reviews), VECTOR_WIDTH))
            reviews = reviews.with_vectors(vectors)
        self.reviews = reviews
        self.train, self.validation, self.test = reviews.split()

    @property
    def is_plain(self) -> bool:
        """Whether the model is an object with no base class of fastrev's."""
        return isinstance(self._model, Adapter)

    @property
    def tolerance(self) -> float:
        """How far two equal fits may differ. Other libraries' threads add up in any order."""
        return ROUNDING if self.is_plain else 0.0

    def new(self, **settings: Any) -> Model:
        """An unfitted copy of the model, with these settings changed."""
        return dataclasses.replace(self._model, **settings)

    @functools.cached_property
    def fitted(self) -> Model:
        """The model, fitted on `train`."""
        return self.new().fit(self.train)

    @functools.cached_property
    def expected(self) -> Float64s:
        """What `fitted` first predicted for `test`."""
        return predicted(self.fitted, self.test)

    @functools.cached_property
    def stages(self) -> tuple[Reviews, Reviews, Reviews]:
        """`train` in three: some ids' rows, those of new users, and those of new items or users."""
        users = np.array([int(user.removeprefix("user")) for user in self.train.users])
        items = np.array([int(item.removeprefix("item")) for item in self.train.items])
        is_later = (items >= _FIRST_NEW_ITEM) | (users >= _FIRST_LATER_USER)
        is_new_user = users >= _FIRST_NEW_USER
        return (
            self.train[~is_later & ~is_new_user],
            self.train[~is_later & is_new_user],
            self.train[is_later],
        )

    @functools.cached_property
    def early(self) -> Model:
        """The model, fitted on the first of `stages`."""
        return self.new().fit(self.stages[0])

    @property
    def can_fold_in(self) -> bool:
        """Whether the model's class has written `_fold_in`."""
        return type(self._model)._fold_in is not Model._fold_in

    @functools.cached_property
    def grown(self) -> Model:
        """`early` with the other stages folded in or, if it cannot fold in, as it is."""
        if not self.can_fold_in:
            return self.early
        return copy.copy(self.early).fold_in(self.stages[1]).fold_in(self.stages[2])


Check = Callable[[Case], None]
"""Raises an AssertionError that says what is wrong and what to do, or else Inapplicable."""
