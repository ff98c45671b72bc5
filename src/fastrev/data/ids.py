"""User and item ids. An id is a string: 196, 196.0 and "196" are one id, "007" is not 7."""

import dataclasses
import functools
import numbers
import operator
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.codes import first_seen, number_values
from fastrev._utils.arrays import Bools, Int32s, Strings
from fastrev.data.values import as_column, as_text, describe_rows, is_missing
from fastrev.errors import DataError

UNKNOWN = -1
"""The row of an id that a model does not know."""


def canonical_id(value: object) -> str:
    """The id as a string, which is empty if the id is missing."""
    if isinstance(value, str | bytes):
        return as_text(value).strip()
    if is_missing(value):
        return ""
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        if abs(value) > 2 ** (np.finfo(type(value)).nmant + 1):
            raise DataError(
                f"The id {value} is a float too large to hold all its digits. "
                "Load the ids as strings or integers."
            )
        return str(int(value))
    return str(value)


@dataclasses.dataclass(frozen=True, eq=False)
class IdColumn:
    """Row n has the id `names[codes[n]]`. Subsets share `names`, so some may be unused."""

    names: Strings
    codes: Int32s

    @classmethod
    def of(cls, values: Any, side: str) -> Self:
        column = as_column(values, f"{side} ids")
        if column.dtype.kind in "iuf":
            ids = cls.merged(*np.unique(column, return_inverse=True))
        else:
            numbering: dict[object, int] = {}
            codes = number_values(column.tolist(), numbering)
            ids = cls.merged(numbering, codes)
        if (missing := ids.missing()).any():
            found = describe_rows(missing, column, f"{side} ids are missing or not single values")
            raise DataError(f"{found}. Correct or remove those rows.")
        return ids

    @classmethod
    def merged(cls, distinct: Iterable[object], codes: NDArray[Any]) -> Self:
        """From distinct raw values and each row's place among them; spellings of one id merge."""
        values = list(distinct)
        names = [v.strip() if type(v) is str else canonical_id(v) for v in values]
        if all(map(operator.is_, names, values)):
            return cls(np.fromiter(names, object, len(names)), codes.astype(np.int32, copy=False))
        numbering: dict[object, int] = {}
        merged = number_values(names, numbering)
        return cls(np.fromiter(numbering, object, len(numbering)), merged[codes])

    def missing(self) -> Bools:
        blank: Bools = self.names == ""
        return blank[self.codes]

    def take(self, rows: Any) -> Self:
        return type(self)(self.names, self.codes[rows])

    def used(self) -> Int32s:
        """The codes that occur, in order of first appearance."""
        return first_seen(self.codes, len(self.names))

    def raw(self) -> Strings:
        return self.names[self.codes]


class IdIndex:
    """The row of a model's tables that belongs to each id."""

    def __init__(self, ids: Strings) -> None:
        self.ids = ids

    @classmethod
    def build(cls, column: IdColumn) -> tuple[Self, Int32s]:
        """Index the ids that occur; also return each entry's row.

        The order depends on these entries alone. It is scrambled, so that a sorted file still
        gives even blocks of work.
        """
        used = np.random.default_rng(0).permutation(column.used())
        row_of = np.empty(len(column.names), np.int32)
        row_of[used] = np.arange(len(used))
        return cls(column.names[used]), row_of.take(column.codes)

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.ids.tolist(), range(len(self.ids)), strict=True))

    def row(self, raw_id: object) -> int:
        """The id's row, or -1 if it is unknown."""
        return self._rows.get(canonical_id(raw_id), -1)

    def extended(self, column: IdColumn) -> Self:
        """With the column's unknown ids added at the end."""
        unknown = column.take(self.rows(column) < 0)
        return type(self)(np.concatenate([self.ids, unknown.names[unknown.used()]]))

    def rows_beside(self, column: IdColumn, indexed: IdColumn, rows: Int32s) -> Int32s:
        """`rows(column)`, with no look-up if it is a part of the table that was indexed."""
        if column.names is not indexed.names:
            return self.rows(column)
        row_of = np.full(len(column.names), -1, np.int32)
        row_of[indexed.codes] = rows
        return row_of.take(column.codes)

    def rows(self, column: IdColumn) -> Int32s:
        """Each entry's row, or -1 where its id is unknown."""
        used, find = column.used(), self._rows.get
        row_of = np.empty(len(column.names), np.int32)
        row_of[used] = [find(name, -1) for name in column.names[used].tolist()]
        return row_of.take(column.codes)
