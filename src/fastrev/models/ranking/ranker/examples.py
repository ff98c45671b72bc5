"""What the network learns from: shortlists made without some rows, which are then the answers.

A row that is in the tables gives itself away, so each set of hidden rows gets tables of its own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.models.rerank import N_FEATURES, Scorer
from fastrev._utils.arrays import Bools, Float32s, Int32s
from fastrev.core.training import USERS, Training, kernel_seed
from fastrev.data.duplicates import pair_keys
from fastrev.models.ranking.ranker.features import FIRST_STAGE
from fastrev.models.ranking.ranker.rows import Rows
from fastrev.models.ranking.ranker.signals import Signals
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
# The item at rank r is sampled in proportion to 1 / (r + this), since the first are the rivals.
_RANK_OFFSET = 15
_ABSENT = -1e4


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
    def joined(cls, parts: list[Self]) -> Self:
        """The lists of all the parts, of which there may be none."""
        no_lists = np.zeros((0, _LIST_LENGTH), np.float32)
        no_features = np.zeros((0, _LIST_LENGTH, N_FEATURES), np.float32)
        empty = cls(no_features, no_lists, no_lists, np.zeros(0, bool))
        return cls._make(map(np.concatenate, zip(empty, *parts, strict=True)))

    @property
    def is_present(self) -> Bools:
        """Marks the places that hold an item, which in a small catalogue not all do."""
        return self.offsets > _ABSENT


class _Fold(NamedTuple):
    is_shown: Bools
    is_hidden: Bools
    is_future: bool


def make_examples(rows: Rows, texts: Texts | None, has_times: bool, training: Training) -> Examples:
    """Hide random rows and, if there are times, the latest ones."""
    rng = training.rng("examples")
    parts = []
    for fold in _folds(rows, has_times, training):
        shown = rows.take(fold.is_shown)
        hidden = rows.take(fold.is_hidden)
        has_history = np.bincount(shown.users, minlength=training.sizes[USERS]) > 0
        users = np.unique(hidden.users[has_history[hidden.users]])
        if not len(users):
            continue
        users = np.sort(rng.permutation(users)[:_MOST_USERS_PER_FOLD])
        scorer = Signals.of(shown, texts, has_times, training).scorer()
        sampler = _Sampler(scorer, hidden, fold.is_future, kernel_seed(rng))
        blocks = np.array_split(users, math.ceil(len(users) / _USERS_PER_TASK))
        parts += training.team.map(sampler.lists_of, blocks)
        del scorer, sampler  # frees these tables before the next are made
    return Examples.joined(parts)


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


class _Sampler:
    """Makes the examples of one fold."""

    def __init__(self, scorer: Scorer, hidden: Rows, is_future: bool, seed: int) -> None:
        self._scorer = scorer
        self._is_future = is_future
        self._seed = seed
        keys = pair_keys(hidden.users, hidden.items)
        gains = hidden.likings / np.sqrt(np.bincount(hidden.users)[hidden.users])
        order = np.argsort(keys, kind="stable")
        self._hidden_keys = keys[order]
        self._gains = gains[order].astype(np.float32)

    def lists_of(self, users: Int32s) -> Examples:
        """The lists of those of these users whose shortlist holds a hidden item."""
        items, features = self._scorer.shortlists(users, with_features=True)
        gains = self._gains_of(users, items)
        useful = np.flatnonzero(gains.any(axis=1))
        gains = gains[useful]
        is_absent = items[useful] < 0

        # Priority sampling (Duffield, Lund and Thorup, 2007), in which the answers always win.
        order = np.argsort(-features[useful, :, FIRST_STAGE], axis=1, kind="stable")
        weights = np.where(is_absent, 1e-30, 1 / (np.argsort(order, axis=1) + _RANK_OFFSET))
        weights[gains > 0] = 1e30
        rng = np.random.default_rng([self._seed, users[0]])
        priorities = weights / (1 - rng.random(weights.shape))
        by_priority = np.argsort(-priorities, axis=1, kind="stable")
        threshold = np.take_along_axis(priorities, by_priority[:, _LIST_LENGTH, None], axis=1)
        offsets = np.log(np.maximum(threshold / weights, 1))
        offsets[gains > 0] = 0
        offsets[is_absent] = _ABSENT

        kept = by_priority[:, :_LIST_LENGTH]
        return Examples(
            features=features[useful[:, None], kept],
            gains=np.take_along_axis(gains, kept, axis=1),
            offsets=np.take_along_axis(offsets, kept, axis=1).astype(np.float32),
            is_future=np.full(len(useful), self._is_future),
        )

    def _gains_of(self, users: Int32s, items: Int32s) -> Float32s:
        keys = pair_keys(np.repeat(users, items.shape[1]), np.maximum(items, 0).ravel())
        places = np.searchsorted(self._hidden_keys[:-1], keys).reshape(items.shape)
        is_hidden = (self._hidden_keys[places] == keys.reshape(items.shape)) & (items >= 0)
        return np.where(is_hidden, self._gains[places], np.float32(0))
