"""The words that a model knows, chosen from its training rows alone."""

import dataclasses
import threading
from typing import Self

import numpy as np

from fastrev._kernels.common.arrays import even_cuts
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.data.text.texts import TextColumn

_TOKENS_PER_CALL = 1_000_000


def _spans(texts: TextColumn, word_of: Int32s, n_words: int) -> Spans:
    return Spans(texts.store.tokens, *texts.bounds(), word_of, n_words)


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """Words by falling count. Ties go alphabetically, so no other row can affect the order."""

    words: Strings
    counts: Int64s

    @classmethod
    def of(
        cls, texts: TextColumn, size: int, min_count: int = 1, team: ThreadPool | None = None
    ) -> Self:
        words = texts.store.words
        spans = _spans(texts, np.arange(len(words), dtype=np.int32), len(words))
        offsets, counts = np.r_[0, np.cumsum(spans.lengths)], np.zeros(len(words), np.int64)
        adding = threading.Lock()

        def count(cut: tuple[int, int]) -> None:
            found = np.zeros_like(counts)
            spans.count_words(*cut, found)
            with adding:
                counts[:] += found

        cuts = even_cuts(offsets, 1 + offsets[-1] // max(_TOKENS_PER_CALL, 20 * len(words)))
        (team or ThreadPool(1)).map(count, cuts)
        if len(words) > size:
            min_count = max(min_count, np.partition(counts, -size)[-size])
        common = np.flatnonzero(counts >= min_count)
        common = common[np.argsort(words[common])]
        chosen = common[np.argsort(-counts[common], kind="stable")[:size]]
        return cls(words[chosen], counts[chosen])

    def __len__(self) -> int:
        return len(self.words)

    def spans(self, texts: TextColumn) -> Spans:
        return word_spans(self.words, texts)


def word_spans(words: Strings, texts: TextColumn) -> Spans:
    """The texts as kernels read them, with other words skipped."""
    find = dict(zip(words.tolist(), range(len(words)), strict=True)).get
    word_of = [find(word, -1) for word in texts.store.words.tolist()]
    return _spans(texts, np.array(word_of, np.int32), len(words))
