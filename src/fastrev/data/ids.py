"""User and item ids. An id is a string: 196, 196.0 and "196" are one id, and "007" is not 7."""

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
    if type(value) is str:
        return value.strip()
    if isinstance(value, str | bytes):
        return as_text(value).strip()
    if is_missing(value):
        return ""
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        largest_exact_integer = 2 ** (np.finfo(type(value)).nmant + 1)
        if abs(value) > largest_exact_integer:
            raise DataError(
                f"The id {value} is a float too large to hold all its digits. "
                "Load the ids as strings or integers."
            )
        return str(int(value))
    return str(value)


def _strings(names: list[str] | dict[object, int]) -> Strings:
    return np.fromiter(names, object, len(names))


@dataclasses.dataclass(frozen=True, eq=False)
class IdColumn:
    """A column of user ids or item ids, in which row `n` has the id `names[codes[n]]`.

    Attributes
    ----------
    names : ndarray of str, shape (n_names,)
        The distinct ids. Subsets of a column share this array, so some ids may be in no row.
    codes : ndarray of int32, shape (n_rows,)
        Each row's position in `names`.
    """

    names: Strings
    codes: Int32s

    @classmethod
    def of(cls, values: Any, side: str) -> Self:
        """Check and encode a caller's ids. `side` is "user" or "item", for the error messages."""
        column = as_column(values, f"{side} ids")
        if column.dtype.kind in "iuf":
            distinct, positions = np.unique(column, return_inverse=True)
            ids = cls.from_distinct(distinct, positions)
        else:
            code_of_value: dict[object, int] = {}
            codes = number_values(column.tolist(), code_of_value)
            ids = cls.from_distinct(code_of_value, codes)
        missing = ids.missing()
        if missing.any():
            found = describe_rows(missing, column, f"{side} ids are missing or not single values")
            raise DataError(f"{found}. Correct or remove those rows.")
        return ids

    @classmethod
    def from_distinct(cls, distinct: Iterable[object], codes: NDArray[Any]) -> Self:
        """Encode ids, given their distinct raw values and each row's position among those.

        Values that are spellings of one id, such as 196 and "196", are merged.
        """
        values = list(distinct)
        names = [value.strip() if type(value) is str else canonical_id(value) for value in values]
        is_unchanged = all(map(operator.is_, names, values))
        if is_unchanged:
            return cls(_strings(names), codes.astype(np.int32, copy=False))
        code_of_name: dict[object, int] = {}
        merged_codes = number_values(names, code_of_name)
        return cls(_strings(code_of_name), merged_codes[codes])

    def missing(self) -> Bools:
        """Mark the rows that have no id."""
        is_blank: Bools = self.names == ""
        return is_blank[self.codes]

    def take(self, rows: Any) -> Self:
        """The rows chosen by a mask, a slice or positions."""
        return type(self)(self.names, self.codes[rows])

    def used(self) -> Int32s:
        """The codes that occur, in order of first appearance."""
        return first_seen(self.codes, len(self.names))

    def raw(self) -> Strings:
        """Each row's id as a string."""
        return self.names[self.codes]


class IdIndex:
    """Maps each id to its row in a model's tables of parameters.

    Attributes
    ----------
    ids : ndarray of str
        The id of each row.
    """

    def __init__(self, ids: Strings) -> None:
        self.ids = ids

    @classmethod
    def build(cls, column: IdColumn) -> tuple[Self, Int32s]:
        """Index the ids that occur in a column. Return the index, and each entry's row in it.

        The order of the ids depends on these entries alone. It is shuffled, so that a sorted file
        still gives even blocks of work.
        """
        used = np.random.default_rng(0).permutation(column.used())
        row_of_code = np.empty(len(column.names), np.int32)
        row_of_code[used] = np.arange(len(used))
        return cls(column.names[used]), row_of_code.take(column.codes)

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def _row_of_id(self) -> dict[str, int]:
        return dict(zip(self.ids.tolist(), range(len(self.ids)), strict=True))

    def row(self, raw_id: object) -> int:
        """The row of one id, or `UNKNOWN`."""
        return self._row_of_id.get(canonical_id(raw_id), UNKNOWN)

    def rows(self, column: IdColumn) -> Int32s:
        """The row of each entry of a column, or `UNKNOWN`. Each distinct id is looked up once."""
        used = column.used()
        look_up = self._row_of_id.get
        row_of_code = np.empty(len(column.names), np.int32)
        row_of_code[used] = [look_up(name, UNKNOWN) for name in column.names[used].tolist()]
        return row_of_code.take(column.codes)

    def rows_beside(self, column: IdColumn, indexed: IdColumn, rows: Int32s) -> Int32s:
        """The same as `rows(column)`, but faster if `column` and `indexed` are parts of one table.

        Such parts share their codes, so no id needs to be looked up.

        Parameters
        ----------
        column : IdColumn
            The ids whose rows are wanted, such as those of the validation set.
        indexed : IdColumn
            The column that this index was built from.
        rows : ndarray of int32
            The rows that `build` returned for `indexed`.
        """
        if column.names is not indexed.names:
            return self.rows(column)
        row_of_code = np.full(len(column.names), UNKNOWN, np.int32)
        row_of_code[indexed.codes] = rows
        return row_of_code.take(column.codes)

    def extended(self, column: IdColumn) -> Self:
        """A new index, with the column's unknown ids added at the end."""
        unknown = column.take(self.rows(column) == UNKNOWN)
        new_ids = unknown.names[unknown.used()]
        return type(self)(np.concatenate([self.ids, new_ids]))
