"""A column of review texts. It is tokenised once, and all its subsets share the result."""

import dataclasses
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import IO, Any, Self

import numpy as np

from fastrev._kernels.text.tokenizer import Tokenizer, cleaned, digests, pack, unpack
from fastrev._utils.arrays import Bytes, Int32s, Int64s, Strings
from fastrev._utils.growing import GrowingArray
from fastrev._utils.threads import background_thread
from fastrev.data.cells import Cells, as_cells, as_list, in_arrow, utf8
from fastrev.data.text.tokens import clean
from fastrev.data.values import as_review_text, refuse_numbers_as_texts

_TEXTS_PER_BATCH = 2048
_MOST_PENDING_BATCHES = 3
_BLANK_TEXT = 0
# Models read only the tokens, so raw text past this size waits in an unnamed temporary file.
RAW_BYTES_IN_MEMORY = 256 << 20


@dataclasses.dataclass(frozen=True, eq=False)
class TextStore:
    """All the texts of one source, both as tokens and as they were written.

    The words of text `n` are `words[tokens[offsets[n]:offsets[n + 1]]]`. Text 0 is always blank.

    Attributes
    ----------
    words : ndarray of str, shape (n_words,)
        Every distinct word.
    tokens : ndarray of int32, shape (n_tokens,)
        The texts end to end, as positions in `words`.
    offsets : ndarray of int64, shape (n_texts + 1,)
        Where each text starts in `tokens`.
    digests : ndarray of int64, shape (n_texts,)
        A hash that is equal for equal texts, and zero for a blank one.
    raw : ndarray of uint8
        The texts end to end as they were written, in UTF-8.
    raw_offsets : ndarray of int64, shape (n_texts + 1,)
        Where each text starts in `raw`.
    """

    words: Strings
    tokens: Int32s
    offsets: Int64s
    digests: Int64s
    raw: Bytes
    raw_offsets: Int64s


@dataclasses.dataclass(frozen=True, eq=False)
class TextColumn:
    """One text for each row of a table.

    Attributes
    ----------
    store : TextStore
        The texts, which are shared with every other subset of the same source.
    rows : ndarray of int64, shape (n_rows,)
        The number of each row's text in `store`.
    """

    store: TextStore
    rows: Int64s

    @classmethod
    def of(cls, values: Any) -> "TextColumn":
        """Check and tokenise a caller's texts."""
        cells = as_cells(values, "texts")
        if not in_arrow(cells):
            refuse_numbers_as_texts(cells)
        with TextBuilder() as builder:
            builder.add(cells)
            return builder.finish()

    def take(self, rows: Any) -> Self:
        """The rows chosen by a mask, a slice or positions."""
        return type(self)(self.store, self.rows[rows])

    def blanked(self, rows: Any) -> Self:
        """A copy in which the chosen rows have no text."""
        text_numbers = self.rows.copy()
        text_numbers[rows] = _BLANK_TEXT
        return type(self)(self.store, text_numbers)

    def raw(self) -> Strings:
        """Each row's text as it was written."""
        offsets = self.store.raw_offsets
        return unpack(self.store.raw, offsets[self.rows], offsets[self.rows + 1])

    def digests(self) -> Int64s:
        """A hash of each row's text, which is zero for a blank one."""
        return self.store.digests[self.rows]

    def bounds(self) -> tuple[Int64s, Int64s]:
        """Where each row's text starts in the store's tokens, and where it stops."""
        starts = self.store.offsets[self.rows]
        stops = self.store.offsets[self.rows + 1]
        return starts, stops

    def lengths(self) -> Int64s:
        """The number of words in each row's text."""
        starts, stops = self.bounds()
        return stops - starts

    def n_tokens(self) -> int:
        """The number of words in all the rows together."""
        return int(self.lengths().sum())


def _packed_batches(cells: Cells) -> Iterator[tuple[Bytes, Int64s]]:
    """The texts as UTF-8 and offsets, some at a time. Cells that are not strings are converted."""
    for start in range(0, len(cells), _TEXTS_PER_BATCH):
        batch = cells[start : start + _TEXTS_PER_BATCH]
        if in_arrow(batch):
            yield utf8(batch)
        else:
            values = as_list(batch)
            yield pack([value if type(value) is str else as_review_text(value) for value in values])


def text_digests(cells: Cells) -> Int64s:
    """What `TextColumn.digests` would give for these texts, without the work of tokenising."""
    return np.concatenate([digests(*batch) for batch in _packed_batches(cells)])


class _RawBytes:
    """Bytes that are appended in memory, and move to a temporary file if they grow too many."""

    def __init__(self) -> None:
        self._memory = bytearray()
        self._file: IO[bytes] | None = None

    def append(self, raw: memoryview) -> None:
        """Add bytes at the end."""
        if self._file is None and len(self._memory) + len(raw) > RAW_BYTES_IN_MEMORY:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._memory)
            self._memory.clear()
        if self._file is None:
            self._memory.extend(raw)
        else:
            self._file.write(raw)

    def as_array(self) -> Bytes:
        """A view of all the bytes, which stays valid after `close`."""
        if self._file is None:
            return np.frombuffer(self._memory, np.uint8)
        self._file.flush()
        return np.asarray(np.memmap(self._file, np.uint8, "r"))

    def close(self) -> None:
        """Close the temporary file, if there is one."""
        if self._file is not None:
            self._file.close()


class TextBuilder:
    """Takes texts in batches, and tokenises each on a second thread while the next is read.

    Use it in a `with` block: call `add` for each batch, and then `finish`.
    """

    def __init__(self) -> None:
        self._tokenizer = Tokenizer()
        self._thread = background_thread()
        self._pending: deque[Future[tuple[Int32s, Int64s]]] = deque()
        self._tokens = GrowingArray(np.int32)
        self._raw = _RawBytes()
        # Every store begins with the blank text. Sizes follow a zero, to be summed into offsets.
        self._lengths = GrowingArray(np.int64, [0, 0])
        self._raw_sizes = GrowingArray(np.int64, [0, 0])
        self._digests = GrowingArray(np.int64, [0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._raw.close()

    def add(self, cells: Cells) -> None:
        """Add any number of texts."""
        for raw, offsets in _packed_batches(cells):
            self._add_packed(raw, offsets)

    def add_blanks(self, n_texts: int) -> None:
        """Add texts that are empty."""
        self._add_packed(np.zeros(0, np.uint8), np.zeros(n_texts + 1, np.int64))

    def _add_packed(self, raw: Bytes, offsets: Int64s) -> None:
        self._raw.append(raw[offsets[0] : offsets[-1]].data)
        prepared = cleaned(raw, offsets, clean)
        self._pending.append(self._thread.submit(self._tokenizer.encode, *prepared))
        self._raw_sizes.extend(np.diff(offsets))
        self._digests.extend(digests(raw, offsets))
        while len(self._pending) > _MOST_PENDING_BATCHES:
            self._collect_oldest()

    def finish(self) -> TextColumn:
        """Wait for the second thread, and return all the texts in the order they were added."""
        while self._pending:
            self._collect_oldest()
        store = TextStore(
            words=np.array(self._tokenizer.words(), object),
            tokens=self._tokens.finish(),
            offsets=_offsets(self._lengths),
            digests=self._digests.finish(),
            raw=self._raw.as_array(),
            raw_offsets=_offsets(self._raw_sizes),
        )
        return TextColumn(store, np.arange(_BLANK_TEXT + 1, len(store.digests)))

    def _collect_oldest(self) -> None:
        tokens, lengths = self._pending.popleft().result()
        self._tokens.extend(tokens)
        self._lengths.extend(lengths)


def _offsets(sizes: GrowingArray) -> Int64s:
    """Where each text starts when they are laid end to end, and where the last one stops."""
    offsets: Int64s = sizes.finish()
    return np.cumsum(offsets, out=offsets)
