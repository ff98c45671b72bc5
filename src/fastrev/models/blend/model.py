"""Blend, the model for whoever wants the best prediction with no tuning."""

import dataclasses
import functools
from collections import defaultdict
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH, padded
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.settings import Flag, IntRange, Rules
from fastrev._utils.threads import ThreadPool
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import Model, SearchSpace
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.core.training import (
    ITEMS,
    SIDE_NAMES,
    SIDES,
    USERS,
    Epochs,
    Size,
    Training,
)
from fastrev.data.reviews import Reviews
from fastrev.models.blend.features import Features
from fastrev.models.blend.head import Head, import_lightgbm
from fastrev.models.blend.profiles import Profiles, Rows, grown
from fastrev.models.blend.reader import Reader
from fastrev.models.factorization.ridge import ridge_biases

_MOST_HEAD_ROWS = 1_000_000
_PAIRS_PER_CALL = 32_768


def _rows(training: Training, marks: Float64s, vectors: Float32s | None) -> Rows:
    ratings, (top, top_share, low_share) = training.ratings, marks
    vectors = np.zeros((len(ratings), 0), np.float32) if vectors is None else vectors
    channels = np.c_[ratings, (ratings >= top) - top_share, (ratings < -1) - low_share]
    ids = training.ids[USERS] + 1, training.ids[ITEMS] + 1
    return Rows(ids, channels.astype(np.float32), vectors)


@dataclasses.dataclass(frozen=True, eq=False)
class BlendWeights:
    profiles: list[Profiles]
    head: Head
    reader: Reader | None
    marks: Float64s
    """What counts as a top rating, and the shares of top and of low ones."""
    n_threads: int | None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "features"}

    @functools.cached_property
    def features(self) -> Features:
        return Features(self.profiles)

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        scores = np.empty(len(users))
        with ThreadPool(self.n_threads) as team:
            for first in range(0, len(users), _PAIRS_PER_CALL):
                part = slice(first, first + _PAIRS_PER_CALL)
                rows = self.features((users[part] + 1, items[part] + 1), team)[1]
                scores[part] = rows[:, 0] + self.head(rows, team)
        return scores

    def copy(self) -> Self:
        return self

    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for x in self.stored().values() if x.dtype.kind == "f")

    def stored(self) -> dict[str, Any]:
        parts = {"head": self.head, "reader": self.reader} | dict(
            zip(SIDE_NAMES, self.profiles, strict=True)
        )
        contents = {
            "marks": self.marks,
            "reads_text": np.array([self.reader is not None], np.int32),
        }
        for name, part in parts.items():
            contents |= prefixed(name, vars(part)) if part is not None else {}
        return contents


@dataclasses.dataclass(kw_only=True, eq=False)
class Blend(Model):
    """The two biases, plus a correction learned from features of the user, the item and the pair.

    Each training row's features come from the other folds, as a held-out row's would. Text is
    used if there is any; `n_factors` is the width of its vectors.
    """

    iterative = False
    divergence_remedy = "Check the ratings for values far outside the others."
    search_space: ClassVar[SearchSpace] = {"n_factors": [32, 64, 128, 192], "n_folds": [5, 10, 20]}

    n_factors: int = 128
    n_folds: int = 10
    use_text: bool = True
    vocabulary_size: int = 20_000

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "n_folds": IntRange(2, 100),
        "use_text": Flag(),
        "vocabulary_size": IntRange(1),
    }

    @property
    def reads_text(self) -> bool:
        return self.use_text

    def check(self, train: Reviews) -> None:
        super().check(train)
        import_lightgbm()

    def _bytes_needed(self, size: Size) -> float:
        width = self.n_factors * (self.use_text and size.tokens > 0)
        return (200 + 12 * width) * (size.rows + size.ids) + 20 * size.tokens * self.use_text

    @property
    def _blend(self) -> BlendWeights:
        return cast(BlendWeights, self.fitted_.weights)

    def _train(self, training: Training) -> Epochs:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):  # BLAS's sums may change with its threads
            found = self._learn(training)
        yield found

    def _learn(self, training: Training) -> tuple[float, BlendWeights]:
        reader, vectors, ratings, rng = None, None, training.ratings, training.rng("folds")
        if self.use_text and training.reviews.has_text:
            reader, vectors = Reader.learn(training, self.vocabulary_size, padded(self.n_factors))
        top = np.quantile(ratings, 0.9, method="higher")
        marks, order = (
            np.array([top, np.mean(ratings >= top), np.mean(ratings < -1)]),
            rng.permutation(len(ratings)),
        )
        # In a random order, a long history's first rows are a fair sample of it.
        rows, penalties = (
            _rows(training, marks, vectors).take(order),
            ridge_biases(training, None, None).penalties,
        )
        empty = [Profiles.empty(rows.vectors.shape[1], penalty) for penalty in penalties]
        folds = (rng.permutation(len(order)) % self.n_folds)[training.reviews.twin_groups[order]]
        inputs, targets = [], []
        for fold in np.unique(folds):
            features = Features(
                grown(empty, training.sizes, rows.take(folds != fold), training.team)
            )
            held_out = np.flatnonzero(folds[:_MOST_HEAD_ROWS] == fold)
            for part in np.array_split(held_out, 1 + len(held_out) // _PAIRS_PER_CALL):
                inputs.append(
                    self._chosen(
                        *features((rows.ids[USERS][part], rows.ids[ITEMS][part]), training.team)
                    )
                )
                targets.append(rows.channels[part, 0] - inputs[-1][:, 0])
        table, residuals = np.concatenate(inputs), np.concatenate(targets)
        head = Head.learn(table, residuals, rng, training.team)
        sample = slice(None, None, 1 + len(table) // _PAIRS_PER_CALL)
        error = float(np.mean((residuals[sample] - head(table[sample], training.team)) ** 2))
        profiles = grown(empty, training.sizes, rows, training.team)
        return error, BlendWeights(profiles, head, reader, marks, self.n_threads)

    def _chosen(self, groups: list[str], rows: Float32s) -> Float32s:
        """What the head learns from. An ablation blanks some groups here."""
        return rows

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> BlendWeights:
        reads_text = stored.within("reads_text", np.int32, 1, below=2)[0]
        width = padded(self.n_factors) if reads_text else 0
        reader = Reader.restored(stored.under("reader"), width) if reads_text else None
        profiles = [
            Profiles.restored(stored.under(SIDE_NAMES[s]), sizes[s], sizes[1 - s], width)
            for s in SIDES
        ]
        with ThreadPool(1) as team:
            groups, _ = Features(profiles)((np.zeros(1, np.int32), np.zeros(1, np.int32)), team)
        head = Head.restored(stored.under("head"), len(groups))
        return BlendWeights(profiles, head, reader, stored.array("marks", np.float64, 3), None)

    def _fold_in(self, new: FoldInData) -> BlendWeights:
        old = self._blend
        rows = _rows(new, old.marks, old.reader.read(new) if old.reader else None)
        rows = rows.take(new.rng("folds").permutation(len(new.ratings)))
        return dataclasses.replace(old, profiles=grown(old.profiles, new.sizes, rows, new.team))

    def _account(self, user: int, item: int) -> ScoreTerms:
        weights, ids = self._blend, np.array([[user + 1], [item + 1]], np.int32)
        with ThreadPool(1) as team:
            groups, rows = weights.features((ids[USERS], ids[ITEMS]), team)
        terms: dict[str, float] = defaultdict(float)
        for side in SIDES:
            terms[f"{SIDE_NAMES[side]} bias"] = float(weights.profiles[side]["bias"][ids[side, 0]])
        for group, share in zip(
            [*groups, "rating habits"], weights.head.shares(rows[0]), strict=True
        ):
            if share:
                terms[group] += share
        return ScoreTerms(dict(terms))
