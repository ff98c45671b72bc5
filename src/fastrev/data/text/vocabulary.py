"""The words that a model knows, chosen from its training rows alone."""

import dataclasses
import threading
from typing import Self

import numpy as np

from fastrev._kernels.common.arrays import even_cuts
from fastrev._kernels.common.names import NameTable
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.data.text.texts import TextColumn

_TOKENS_PER_TASK = 500_000
# Each task makes and adds a count for every word, which must be cheap beside its tokens.
_FEWEST_TOKENS_PER_WORD = 10
_SKIPPED = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """The most frequent words of some texts, by falling count.

    Ties are broken alphabetically, so that no row outside those texts can affect the order.

    Attributes
    ----------
    words : ndarray of str, shape (n_words,)
        The words.
    counts : ndarray of int64, shape (n_words,)
        How often each of them occurs.
    store_words : ndarray of str
        All the words of the store that they were chosen from.
    tokens : ndarray of shape (n_words,)
        The place of each among those.
    """

    words: Strings
    counts: Int64s
    store_words: Strings = dataclasses.field(repr=False)
    tokens: Int64s = dataclasses.field(repr=False)

    @classmethod
    def of(
        cls, texts: TextColumn, size: int, min_count: int = 1, team: ThreadPool | None = None
    ) -> Self:
        """Choose the `size` most frequent of the words that occur at least `min_count` times."""
        words = texts.store.words
        counts = _count_words(texts, team or ThreadPool(1))
        if len(words) > size:
            # Sorting strings is slow, so words that are too rare to be chosen are left out first.
            count_of_last_chosen = np.partition(counts, -size)[-size]
            min_count = max(min_count, count_of_last_chosen)
        frequent = np.flatnonzero(counts >= min_count)
        spellings = words[frequent].tolist()  # Python sorts strings faster than NumPy does
        alphabetical = frequent[sorted(range(len(spellings)), key=spellings.__getitem__)]
        by_falling_count = np.argsort(-counts[alphabetical], kind="stable")
        chosen = alphabetical[by_falling_count[:size]]
        return cls(words[chosen], counts[chosen], words, chosen)

    def __len__(self) -> int:
        return len(self.words)

    def spans(self, texts: TextColumn) -> Spans:
        """The texts as kernels read them, with only the words of this vocabulary."""
        if texts.store.words is not self.store_words:
            return word_spans(self.words, texts)
        positions = np.full(len(self.store_words), _SKIPPED, np.int32)
        positions[self.tokens] = np.arange(len(self))
        return _spans(texts, positions, len(self))


def word_spans(words: Strings, texts: TextColumn) -> Spans:
    """The texts as kernels read them: each token is a position in `words`, or else is skipped."""
    store = texts.store
    if texts.n_tokens() >= len(store.words):
        return _spans(texts, _positions(words, store.words), len(words))

    # A few texts of a large store, as in `fold_in`, need only their own words to be looked up.
    starts, stops = texts.bounds()
    lengths = stops - starts
    own_stops = np.cumsum(lengths)
    places = np.arange(lengths.sum()) + np.repeat(stops - own_stops, lengths)
    used, tokens = np.unique(store.tokens[places], return_inverse=True)
    positions = _positions(words, store.words[used])
    return Spans(tokens.astype(np.int32), own_stops - lengths, own_stops, positions, len(words))


def _positions(words: Strings, wanted: Strings) -> Int32s:
    """Where each of the wanted words lies in `words`, or `_SKIPPED`."""
    return NameTable(words.tolist()).positions(wanted.tolist())


def _spans(texts: TextColumn, positions: Int32s, n_words: int) -> Spans:
    """`positions` has the number that kernels will see for each word of the texts' store."""
    starts, stops = texts.bounds()
    return Spans(texts.store.tokens, starts, stops, positions, n_words)


def _count_words(texts: TextColumn, team: ThreadPool) -> Int64s:
    """How often each word of the texts' store occurs in these rows."""
    n_words = len(texts.store.words)
    spans = _spans(texts, np.arange(n_words, dtype=np.int32), n_words)
    counts = np.zeros(n_words, np.int64)
    counts_lock = threading.Lock()

    def count(cut: tuple[int, int]) -> None:
        first, stop = cut
        task_counts = np.zeros_like(counts)
        spans.count_words(first, stop, task_counts)
        with counts_lock:
            counts[:] += task_counts

    token_offsets = np.r_[0, np.cumsum(spans.lengths)]
    tokens_per_task = max(_TOKENS_PER_TASK, _FEWEST_TOKENS_PER_WORD * n_words)
    n_tasks = 1 + token_offsets[-1] // tokens_per_task
    team.map(count, even_cuts(token_offsets, n_tasks))
    return counts
