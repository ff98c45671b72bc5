"""A column of review texts. It is tokenised once, and all its subsets share the result."""

import dataclasses
import tempfile
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.text.tokenizer import Tokenizer, digests, pack
from fastrev._utils.arrays import Int32s, Int64s, Strings
from fastrev.data.text.tokens import clean
from fastrev.data.values import as_column, as_review_text, as_text, refuse_numbers_as_texts

_TEXTS_PER_BATCH, _BATCHES_AHEAD = 8192, 3
# Models read only the tokens, so raw text past this size waits in an unnamed temporary file.
RAW_BYTES_IN_MEMORY = 256 << 20


@dataclasses.dataclass(frozen=True, eq=False)
class TextStore:
    """Text 0 is blank. Text n's words are `words[tokens[offsets[n]:offsets[n + 1]]]`."""

    words: Strings
    tokens: Int32s
    offsets: Int64s
    digests: Int64s
    """Equal for equal texts, and zero for a blank one."""
    raw: NDArray[np.uint8]
    raw_offsets: Int64s


@dataclasses.dataclass(frozen=True, eq=False)
class TextColumn:
    store: TextStore
    rows: Int64s

    @classmethod
    def of(cls, values: Any) -> "TextColumn":
        column = as_column(values, "texts")
        refuse_numbers_as_texts(column)
        with TextBuilder() as builder:
            for start in range(0, len(column), _TEXTS_PER_BATCH):
                builder.add(column[start : start + _TEXTS_PER_BATCH].tolist())
            return builder.finish()

    def take(self, rows: Any) -> Self:
        return type(self)(self.store, self.rows[rows])

    def blanked(self, rows: Any) -> Self:
        kept = self.rows.copy()
        kept[rows] = 0
        return type(self)(self.store, kept)

    def raw(self) -> Strings:
        data, offsets = self.store.raw.data, self.store.raw_offsets
        bounds = zip(offsets[self.rows].tolist(), offsets[self.rows + 1].tolist(), strict=True)
        texts = (str(data[start:stop], "utf-8", "surrogatepass") for start, stop in bounds)
        return np.fromiter(texts, object, len(self.rows))

    def digests(self) -> Int64s:
        return self.store.digests[self.rows]

    def n_tokens(self) -> int:
        starts, stops = self.bounds()
        return int((stops - starts).sum())

    def bounds(self) -> tuple[Int64s, Int64s]:
        """Where each row's text starts and stops in the store's tokens."""
        return self.store.offsets[self.rows], self.store.offsets[self.rows + 1]


def text_digests(values: list[Any]) -> Int64s:
    """What `TextColumn.digests` would give, without the work of tokenising."""
    return digests(*pack([value if type(value) is str else as_text(value) for value in values]))


class TextBuilder:
    """Takes texts in batches, and tokenises each on a second thread while the next is read."""

    def __init__(self) -> None:
        self._tokenizer, self._thread = Tokenizer(), ThreadPoolExecutor(1)
        self._pending: deque[tuple[Future[tuple[Int32s, Int64s]], Int64s, Int64s]] = deque()
        self._file: IO[bytes] | None = None
        # A bytearray grows in place, where joining pieces at the end would hold them twice.
        self._tokens, self._raw = bytearray(), bytearray()
        self._per_text = [np.zeros((3, 1), np.int64)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        if self._file:
            self._file.close()

    def add(self, values: list[Any]) -> None:
        texts = [value if type(value) is str else as_review_text(value) for value in values]
        raw, cleaned = pack(texts), pack(texts, clean)
        encoding = self._thread.submit(self._absorb, raw[0], cleaned)
        self._pending.append((encoding, np.diff(raw[1]), digests(*raw)))
        self._collect(leaving=_BATCHES_AHEAD)

    def _absorb(self, raw: bytes, cleaned: tuple[bytes, Int64s]) -> tuple[Int32s, Int64s]:
        if not self._file and len(self._raw) + len(raw) > RAW_BYTES_IN_MEMORY:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._raw)
            self._raw.clear()
        (self._file.write if self._file else self._raw.extend)(raw)
        return self._tokenizer.encode(*cleaned)

    def _collect(self, leaving: int) -> None:
        while len(self._pending) > leaving:
            encoding, sizes, hashes = self._pending.popleft()
            numbers, lengths = encoding.result()
            self._tokens += numbers.data
            self._per_text.append(np.stack([lengths, sizes, hashes]))

    def finish(self) -> TextColumn:
        self._collect(leaving=0)
        lengths, sizes, hashes = np.concatenate(self._per_text, axis=1)
        raw = np.frombuffer(self._raw, np.uint8)
        if self._file:
            self._file.flush()
            raw = np.asarray(np.memmap(self._file, np.uint8, "r"))
        store = TextStore(
            words=np.array(self._tokenizer.words(), object),
            tokens=np.frombuffer(self._tokens, np.int32),
            offsets=np.r_[0, np.cumsum(lengths)],
            digests=hashes.copy(),
            raw=raw,
            raw_offsets=np.r_[0, np.cumsum(sizes)],
        )
        return TextColumn(store, np.arange(1, len(lengths)))
