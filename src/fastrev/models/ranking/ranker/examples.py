"""What the network learns from: shortlists made without some rows, which are then the answers.

A row that is in the tables gives itself away, so each set of hidden rows gets tables of its own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.models.rerank import ABSENT_OFFSET, N_FEATURES, N_PLACES, Scorer
from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Bools, Float32s, Int32s
from fastrev._utils.nested_threads import NestedPool
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import USERS, Training, kernel_seed
from fastrev.models.ranking.ranker import links
from fastrev.models.ranking.ranker.rows import Rows
from fastrev.models.ranking.ranker.signals import Signals, bytes_for_signals
from fastrev.models.ranking.ranker.text import Texts

_N_FOLDS = 8
_FUTURE_FOLDS_PER_FOLD = 3 / 8
# A fold by time hides up to this many times the share of a random one.
_HORIZON = 2
# Folds are hidden until this many rows have been. A larger set hides a smaller share, once.
_ENOUGH_HIDDEN_ROWS = 40_000
_MOST_HIDDEN_ROWS = 200_000
_MOST_USERS_PER_FOLD = 20_000
_USERS_PER_TASK = 128
# Of a shortlist, the answers and a sample of the other items are kept, this many in all.
_LIST_LENGTH = 40


class Examples(NamedTuple):
    """Sampled shortlists, each of which holds at least one hidden item of its user's.

    Attributes
    ----------
    features : ndarray of shape (n_lists, length, n_features)
    gains : ndarray of shape (n_lists, length)
        A hidden item's liking, over the root of its user's number of hidden rows. Others have 0.
    offsets : ndarray of shape (n_lists, length)
        The logarithm of how many items of the whole shortlist each one stands for.
    is_future : ndarray of shape (n_lists,)
        Whether the hidden rows were the latest, and not random ones.
    """

    features: Float32s
    gains: Float32s
    offsets: Float32s
    is_future: Bools

    @classmethod
    def with_room_for(cls, n_lists: int) -> Self:
        """Arrays that are still to be written."""
        return cls(
            features=np.empty((n_lists, _LIST_LENGTH, N_FEATURES), np.float32),
            gains=np.empty((n_lists, _LIST_LENGTH), np.float32),
            offsets=np.empty((n_lists, _LIST_LENGTH), np.float32),
            is_future=np.empty(n_lists, bool),
        )

    @classmethod
    def joined(cls, parts: list[Self], team: ThreadPool) -> Self:
        """The lists of all the parts, of which there may be none."""
        starts = np.cumsum([0] + [len(part.gains) for part in parts])
        whole = cls.with_room_for(starts[-1])

        def copy(number: int) -> None:
            for array, of_part in zip(whole, parts[number], strict=True):
                array[starts[number] : starts[number + 1]] = of_part

        team.map(copy, range(len(parts)))
        return whole

    @property
    def is_present(self) -> Bools:
        """Marks the places that hold an item, which in a small catalogue not all do."""
        return self.offsets > ABSENT_OFFSET


class _Fold(NamedTuple):
    is_shown: Bools
    is_hidden: Bools
    is_future: bool


def make_examples(
    rows: Rows, texts: Texts | None, has_times: bool, training: Training, team: NestedPool
) -> Examples:
    """Hide random rows and, if there are times, the latest ones. `team` is the training's."""
    rng = training.rng("examples")
    tasks = []
    for fold in _folds(rows, has_times, training):
        n_shown, n_hidden = (
            np.bincount(rows.users[is_counted], minlength=training.sizes[USERS])
            for is_counted in (fold.is_shown, fold.is_hidden)
        )
        users = np.flatnonzero((n_shown > 0) & (n_hidden > 0)).astype(np.int32)
        if len(users):
            users = np.sort(rng.permutation(users)[:_MOST_USERS_PER_FOLD])
            tasks.append((fold, users, kernel_seed(rng)))

    def examples_of(task: tuple[_Fold, Int32s, int]) -> list[Examples]:
        fold, users, seed = task
        scorer = Signals.of(rows.take(fold.is_shown), texts, has_times, training).scorer()
        hidden = rows.take(fold.is_hidden)
        gains = hidden.likings / np.sqrt(np.bincount(hidden.users)[hidden.users])
        answers = links.grouped(hidden.users, hidden.items, training.sizes, gains)
        return team.map(
            lambda block: _sampled_lists(scorer, block, answers, fold.is_future, seed),
            np.array_split(users, math.ceil(len(users) / _USERS_PER_TASK)),
        )

    by_fold = team.map(examples_of, tasks, bytes_for_signals(len(rows.users), training.sizes))
    return Examples.joined([part for parts in by_fold for part in parts], team)


def _folds(rows: Rows, has_times: bool, training: Training) -> Iterator[_Fold]:
    n_rows = len(rows.users)
    share = min(1 / _N_FOLDS, _MOST_HIDDEN_ROWS / n_rows)
    # Twins are hidden together, or the network would learn to look for a twin.
    draws = training.rng("folds").random(n_rows)[training.reviews.twin_groups][rows.reviews]
    n_folds = min(_N_FOLDS, math.ceil(_ENOUGH_HIDDEN_ROWS / (share * n_rows)))
    for fold in range(n_folds):
        is_hidden = draws // share == fold
        yield _Fold(~is_hidden, is_hidden, is_future=False)
    if not has_times:
        return
    # Each of these folds stops at an earlier day, and hides the rows that came next.
    for fold in range(1, 1 + math.ceil(n_folds * _FUTURE_FOLDS_PER_FOLD)):
        cut = 1 - fold * share
        last_shown, last_hidden = np.quantile(rows.days, [cut, min(1, cut + _HORIZON * share)])
        is_shown = rows.days <= last_shown
        yield _Fold(is_shown, ~is_shown & (rows.days <= last_hidden), is_future=True)


def _sampled_lists(
    scorer: Scorer, users: Int32s, answers: Links, is_future: bool, seed: int
) -> Examples:
    """The lists of those of these users whose shortlist holds a hidden item."""
    draws = np.random.default_rng([seed, users[0]]).random((len(users), N_PLACES))
    lists = Examples.with_room_for(len(users))
    lists.is_future[:] = is_future
    n_lists = scorer.sample_lists(users, answers, draws, lists.features, lists.gains, lists.offsets)
    for array in lists:
        array.resize((n_lists, *array.shape[1:]), refcheck=False)  # frees the rest, with no copy
    return lists
