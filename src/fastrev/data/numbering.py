"""Gives each distinct cell of a column a number, one batch after another."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.codes import number_values
from fastrev._kernels.common.integer_ids import IntegerIds
from fastrev._kernels.common.string_ids import StringIds
from fastrev._kernels.text.tokenizer import unpack
from fastrev._utils.arrays import Int32s
from fastrev._utils.growing import GrowingArray
from fastrev.data.cells import Cells, as_integers, from_arrow, in_arrow, utf8

# Arrow's strings are numbered this many at a time, which bounds the copies of their offsets.
_ROWS_PER_CALL = 1 << 17

_Table = StringIds | IntegerIds | dict[Any, int]


class Factors(NamedTuple):
    """A column in which row `n` has the value `distinct[codes[n]]`."""

    distinct: NDArray[Any]
    codes: Int32s


class _Run(NamedTuple):
    """Consecutive rows whose codes are those of one table."""

    table: _Table
    rows: slice


class Numbering:
    """Takes batches of cells of any types, and keeps each distinct value only once.

    Arrow's strings, integers and Python's objects each have a table of their own. A value that
    cannot be hashed, such as a list, counts as None.
    """

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._strings = StringIds()
        self._integers = IntegerIds()
        self._objects: dict[Any, int] = {}
        self._codes = GrowingArray(np.int32)
        self._runs: list[_Run] = []

    def add(self, cells: Cells) -> None:
        """Add a batch of cells."""
        if in_arrow(cells):
            for chunk in filter(len, cells.chunks):
                self._add_strings(chunk)
            return
        integers = as_integers(cells)
        if integers is not None:
            self._append(self._integers, self._integers.number(integers))
        elif cells.dtype.kind in "ufM":
            distinct, positions = np.unique(cells, return_inverse=True)
            codes = number_values(list(distinct), self._objects)
            self._append(self._objects, codes[positions])
        else:
            codes = number_values(cells.tolist(), self._objects)
            self._append(self._objects, codes)

    def add_blanks(self, n_rows: int) -> None:
        """Add rows that have no cell."""
        self.add(np.full(n_rows, None))

    def _add_strings(self, chunk: Any) -> None:
        # Each small batch of a categorical column may carry all of its categories.
        if hasattr(chunk, "dictionary") and len(chunk.dictionary) <= len(chunk):
            codes = self._strings.number(*utf8(from_arrow(chunk.dictionary)))
            self._append(self._strings, codes[from_arrow(chunk.indices)])
            return
        for start in range(0, len(chunk), _ROWS_PER_CALL):
            codes = self._strings.number(*utf8(chunk[start : start + _ROWS_PER_CALL]))
            self._append(self._strings, codes)

    def _append(self, table: _Table, codes: Int32s) -> None:
        start = len(self._codes)
        self._codes.extend(codes)
        self._runs.append(_Run(table, slice(start, len(self._codes))))

    def finish(self) -> Factors:
        """All the cells that were added. The numbering is then empty again."""
        codes = self._codes.finish()
        runs = self._runs
        self._start()
        tables = {id(run.table): run.table for run in runs}
        if len(tables) == 1:
            return Factors(_values_of(runs[0].table), codes)

        merged: dict[Any, int] = {}
        new_codes = {
            key: number_values(_values_of(table).tolist(), merged) for key, table in tables.items()
        }
        for table, rows in runs:
            codes[rows] = new_codes[id(table)][codes[rows]]
        return Factors(_values_of(merged), codes)


def _values_of(table: _Table) -> NDArray[Any]:
    if isinstance(table, IntegerIds):
        return table.distinct()
    if isinstance(table, StringIds):
        packed, offsets = table.distinct()
        return unpack(packed, offsets[:-1], offsets[1:])
    return np.fromiter(table, object, len(table))


def factorize(cells: Cells) -> Factors:
    """The distinct cells of one column, and each row's place among them."""
    numbering = Numbering()
    numbering.add(cells)
    return numbering.finish()
