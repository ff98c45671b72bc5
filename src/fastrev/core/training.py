"""What `Model.fit` hands to a model's training code, and what it gets back."""

import abc
import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastrev._kernels.common.grid import Grid
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.sweeps import Sweeper
from fastrev.data.reviews import Reviews
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.errors import DataError

# Most models treat users and items alike. They keep each thing in a pair, indexed by its side.
USERS = 0
ITEMS = 1
SIDES = USERS, ITEMS
SIDE_NAMES = "user", "item"


def other_side(side: int) -> int:
    """ITEMS for USERS, and USERS for ITEMS."""
    return 1 - side


class Size(NamedTuple):
    """The size of a training set, from which a model estimates the memory that it needs.

    Attributes
    ----------
    rows : int
        The number of reviews.
    ids : int
        The number of users plus the number of items.
    tokens : int
        The number of words in all the texts.
    """

    rows: int
    ids: int
    tokens: int

    @classmethod
    def of(cls, reviews: Reviews, n_ids: int | None = None) -> Self:
        """The size of these reviews. Pass `n_ids` if the users and items are already counted."""
        if n_ids is None:
            n_ids = reviews.n_users + reviews.n_items
        n_tokens = reviews.text_column.n_tokens() if reviews.text_column else 0
        return cls(rows=len(reviews), ids=n_ids, tokens=n_tokens)


class Weights(Protocol):
    """Everything that a fitted model predicts from.

    If the class sets `is_thread_safe = True`, several threads may call `score` at once.
    """

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions for pairs of rows of the tables. An unknown id is -1."""

    def copy(self) -> Self:
        """A snapshot that further training leaves alone."""

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite."""

    def stored(self) -> dict[str, Any]:
        """Arrays and numbers by name, from which the model's `_restore` rebuilds the weights."""


AnyWeights = TypeVar("AnyWeights", bound=Weights)

Epochs = Iterator[tuple[float | None, Weights]]
"""After each epoch: the MSE on the standardised training ratings, if any, and the weights."""


@dataclasses.dataclass(frozen=True, eq=False)
class Training:
    """One fit's training rows, random streams and threads. Held-out rows never get here.

    Attributes
    ----------
    reviews : Reviews
        The training rows.
    ids : pair of ndarray of shape (n_rows,)
        Each row's user and item, as rows of the model's tables.
    sizes : pair of int
        The numbers of users and of items.
    ratings : ndarray of shape (n_rows,)
        The ratings, standardised to mean 0 and deviation 1.
    seed : int
        The seed from which `rng` makes its streams.
    team : ThreadPool
        The threads that the fit may use.
    given : Reviews or None
        The rows that the user gave to `fit`, with any that the model holds out itself.
    """

    reviews: Reviews
    ids: tuple[Int32s, Int32s]
    sizes: tuple[int, int]
    ratings: Float32s
    seed: int
    team: ThreadPool
    given: Reviews | None = dataclasses.field(default=None, kw_only=True)

    def rng(self, purpose: str) -> np.random.Generator:
        """Start a random stream for one purpose, so that one part's draws never shift another's.

        Parameters
        ----------
        purpose : str
            Any name. The same seed and name always start the same stream.

        Returns
        -------
        numpy.random.Generator
            The stream.
        """
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    @functools.cached_property
    def grid(self) -> Grid:
        """The ratings in blocks of users by items, on which threads can work without conflict."""
        seed = kernel_seed(self.rng("grid"))
        return Grid(*self.ids, self.ratings, *self.sizes, seed, self.team)

    def sweep(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Run a Numba function once over all the training rows, a block at a time, on the threads.

        Blocks that run at once share no user and no item. Results are therefore identical at any
        thread count, if the function writes only to what belongs to its block's users, items and
        rows, and reads nothing that another block may write meanwhile. Each sweep takes the blocks
        in a new order, and seeds `np.random` and `random` inside the function anew for each block.
        Ctrl-C takes effect between blocks. It needs the extra `numba`.

        Parameters
        ----------
        kernel : callable
            Compiled by `numba.njit(nogil=True)`. It is called as `kernel(block, *arguments)`, with
            a `Block` that has at least one row.
        *arguments
            The same for every block, such as the weights and the learning rate.

        Returns
        -------
        list
            What the function returned for each block, in an order that threads do not change.

        Raises
        ------
        SettingError
            If the function is not compiled with `nogil=True`, if it or a function that it calls
            has `parallel=True`, or if an argument is a NumPy `Generator`.
        MissingExtraError
            If Numba is not installed.
        """
        return self._sweeper.sweep(kernel, arguments, self.team)

    @functools.cached_property
    def _sweeper(self) -> Sweeper:
        return Sweeper(self.ids, self.sizes, self.ratings, self.rng("sweeps"))

    @functools.cached_property
    def copies(self) -> float:
        """The number of rows for each distinct review. It is above 1 where there are twins."""
        n_distinct = len(self.reviews) - self.reviews.n_twins
        return len(self.reviews) / n_distinct

    def words(self, vocabulary_size: int, min_count: int = 1) -> tuple[Vocabulary, Spans]:
        """Choose a vocabulary from the training text. The model must set `needs_text`.

        Parameters
        ----------
        vocabulary_size : int
            How many of the most frequent words to keep.
        min_count : int, default 1
            How often a word must occur to be kept.

        Returns
        -------
        vocabulary : Vocabulary
            The kept words in `words`, and how often each occurs in `counts`.
        spans : Spans
            Each training row's text, as positions in that vocabulary.
        """
        texts = self.reviews.text_column
        assert texts is not None, "a model that reads text must set needs_text"
        vocabulary = Vocabulary.of(texts, vocabulary_size, min_count, self.team)
        if not len(vocabulary):
            raise DataError(f"No word of the training text occurs min_count={min_count} times.")
        return vocabulary, vocabulary.spans(texts)


class Trainer(abc.ABC, Generic[AnyWeights]):
    """The state of one fit, for a model that learns over epochs.

    The constructor prepares what depends on the rows alone, and `initialize` sets the weights.
    """

    @abc.abstractmethod
    def initialize(self) -> None:
        """Set the weights from which a new fit starts."""

    @abc.abstractmethod
    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, AnyWeights]:
        """Train for one epoch, counted from 0, and return its training MSE and the weights."""

    def run(self, n_epochs: int) -> Epochs:
        """Yield what `run_epoch` returns, up to `n_epochs` times."""
        for epoch in range(n_epochs):
            yield self.run_epoch(epoch, n_epochs)


def kernel_seed(rng: np.random.Generator) -> int:
    """Draw a seed for a kernel's own random streams."""
    return int(rng.integers(2**63))


def decayed(rate: float, progress: float) -> float:
    """A learning rate that falls linearly to a ten-thousandth as `progress` goes from 0 to 1."""
    return rate * max(1 - progress, 1e-4)
