"""Gives each distinct cell of a column a number, one batch after another."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.codes import number_values
from fastrev._kernels.common.integer_ids import IntegerIds
from fastrev._kernels.common.string_ids import StringIds
from fastrev._kernels.text.tokenizer import unpack
from fastrev._utils.arrays import Int32s
from fastrev.data.cells import Cells, as_integers, from_arrow, in_arrow, utf8

# Arrow's strings are numbered this many at a time, which bounds the copies of their offsets.
_ROWS_PER_CALL = 1 << 17

_Table = StringIds | IntegerIds | dict[Any, int]


class Factors(NamedTuple):
    """A column in which row `n` has the value `distinct[codes[n]]`."""

    distinct: NDArray[Any]
    codes: Int32s


class _Numbered(NamedTuple):
    table: _Table
    codes: Int32s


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
        self._batches: list[_Numbered] = []

    def add(self, cells: Cells) -> None:
        """Add a batch of cells."""
        if in_arrow(cells):
            for chunk in filter(len, cells.chunks):
                self._add_strings(chunk)
            return
        integers = as_integers(cells)
        if integers is not None:
            self._batches.append(_Numbered(self._integers, self._integers.number(integers)))
        elif cells.dtype.kind in "ufM":
            distinct, positions = np.unique(cells, return_inverse=True)
            codes = number_values(list(distinct), self._objects)
            self._batches.append(_Numbered(self._objects, codes[positions]))
        else:
            codes = number_values(cells.tolist(), self._objects)
            self._batches.append(_Numbered(self._objects, codes))

    def add_blanks(self, n_rows: int) -> None:
        """Add rows that have no cell."""
        self.add(np.full(n_rows, None))

    def _add_strings(self, chunk: Any) -> None:
        if hasattr(chunk, "dictionary"):
            codes = self._strings.number(*utf8(from_arrow(chunk.dictionary)))
            self._batches.append(_Numbered(self._strings, codes[from_arrow(chunk.indices)]))
            return
        for start in range(0, len(chunk), _ROWS_PER_CALL):
            codes = self._strings.number(*utf8(chunk[start : start + _ROWS_PER_CALL]))
            self._batches.append(_Numbered(self._strings, codes))

    def finish(self) -> Factors:
        """All the cells that were added. The numbering is then empty again."""
        batches = self._batches
        self._start()
        tables = {id(batch.table): batch.table for batch in batches}
        distinct = {key: _values_of(table) for key, table in tables.items()}
        if len(tables) == 1:
            codes = [batch.codes for batch in batches]
            (values,) = distinct.values()
            return Factors(values, codes[0] if len(codes) == 1 else np.concatenate(codes))

        merged: dict[Any, int] = {}
        new_codes = {
            key: number_values(values.tolist(), merged) for key, values in distinct.items()
        }
        codes = [new_codes[id(batch.table)][batch.codes] for batch in batches]
        return Factors(_values_of(merged), np.concatenate([np.zeros(0, np.int32), *codes]))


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
