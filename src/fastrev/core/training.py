"""What the base class hands to a model's training loop, and what it gets back."""

import dataclasses
import functools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fastrev._kernels.common.grid import Grid
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vocabulary import Vocabulary, word_spans
from fastrev.errors import DataError

USERS, ITEMS = SIDES = 0, 1
SIDE_NAMES = "user", "item"


class Size(NamedTuple):
    rows: int
    ids: int
    tokens: int

    @classmethod
    def of(cls, reviews: Reviews) -> Self:
        """The numbers of rows, of users and items together, and of words."""
        n_tokens = reviews.text_column.n_tokens() if reviews.text_column else 0
        return cls(len(reviews), reviews.n_users + reviews.n_items, n_tokens)


class RatingScale(NamedTuple):
    """Models train on ratings with mean 0 and deviation 1, so one default suits every scale."""

    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def of(cls, ratings: Float64s) -> Self:
        low, high = float(ratings.min()), float(ratings.max())
        if low == high:
            return cls(low, 0.0, low, high)
        return cls(float(ratings.mean()), float(ratings.std()), low, high)

    def standardise(self, ratings: Float64s) -> Float32s:
        centred = ratings - self.mean
        centred /= self.deviation or 1
        return centred.astype(np.float32)


class Weights(Protocol):
    """Everything that a fitted model predicts from."""

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions for rows of the tables; -1 is an unknown id."""

    def copy(self) -> Self:
        """A snapshot that further training leaves alone."""

    def is_finite(self) -> bool: ...

    def stored(self) -> dict[str, Any]:
        """Arrays and numbers by name, from which the model's `_restore` rebuilds this."""


Epochs = Iterator[tuple[float, Weights]]
"""After each epoch: the mean squared error on the standardised training ratings, and weights."""


@dataclasses.dataclass(frozen=True, eq=False)
class Training:
    """One fit's training rows, random streams and threads. Held-out rows never get here."""

    reviews: Reviews
    ids: tuple[Int32s, Int32s]
    """Each row's user and item, as rows of the model's tables."""
    sizes: tuple[int, int]
    ratings: Float32s
    seed: int
    team: ThreadPool
    given: Reviews | None = dataclasses.field(default=None, kw_only=True)
    """The training rows as the user gave them, with any that the model holds out itself."""

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that one part's draws never shift another's."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    @functools.cached_property
    def grid(self) -> Grid:
        return Grid(*self.ids, self.ratings, *self.sizes, kernel_seed(self.rng("grid")))

    @functools.cached_property
    def copies(self) -> float:
        """Rows for each distinct review: above 1 where twins repeat one opinion."""
        return len(self.reviews) / (len(self.reviews) - self.reviews.n_twins)

    def words(self, vocabulary_size: int, min_count: int = 1) -> tuple[Vocabulary, Spans]:
        texts = self.reviews.text_column
        assert texts is not None, "a model that reads text must set needs_text"
        vocabulary = Vocabulary.of(texts, vocabulary_size, min_count, self.team)
        if not len(vocabulary):
            raise DataError(f"No word of the training text occurs min_count={min_count} times.")
        return vocabulary, vocabulary.spans(texts)


@dataclasses.dataclass(frozen=True, eq=False)
class FoldInData(Training):
    """Rows to fold in. Each has a user or an item that lies past the model's `known` sizes."""

    known: tuple[int, int]

    def of(self, side: int) -> tuple[Int64s, Int32s]:
        """The rows whose id on this side is new, and those ids counted from the first new one."""
        rows = np.flatnonzero(self.ids[side] >= self.known[side])
        return rows, self.ids[side][rows] - self.known[side]

    def n_new(self, side: int) -> int:
        return self.sizes[side] - self.known[side]

    def spans(self, words: Strings, rows: Any = slice(None)) -> Spans:
        texts = self.reviews.text_column or TextColumn.of([""] * len(self.reviews))
        return word_spans(words, texts.take(rows))


def kernel_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def decayed(rate: float, progress: float) -> float:
    """Falls linearly from `rate` to a ten-thousandth of it as `progress` goes from 0 to 1."""
    return rate * max(1 - progress, 1e-4)
