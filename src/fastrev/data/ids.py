"""User and item ids, as columns of integer codes and as a model's index."""

import dataclasses
import functools
import operator
import weakref
from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.codes import first_seen, recoded
from fastrev._kernels.common.integer_ids import IntegerIds
from fastrev._kernels.common.names import NameTable
from fastrev._utils.arrays import Bools, Int32s, Strings
from fastrev.data.cells import as_cells, as_integers, object_cells
from fastrev.data.id_spellings import as_integer, canonical_id, is_address, matching_key
from fastrev.data.numbering import Factors, factorize
from fastrev.data.values import as_column, describe_rows
from fastrev.errors import DataError

UNKNOWN = -1
"""The row of an id that a model does not know."""

# For fewer ids than this, a model does not build a table of its integer ids.
_FEWEST_FOR_A_TABLE = 1000


def _canonical_names(values: list[Any]) -> list[str]:
    """`canonical_id` of each value, with one spelling for each e-mail address.

    If every value is canonical already, this gives the very list that it was given.
    """
    try:
        names = list(map(str.strip, values))
    except TypeError:
        return _with_addresses_merged(list(map(canonical_id, values)))
    # One search of all the names spares most columns from a look at each.
    if "." in "".join(names):
        names = _with_addresses_merged(list(map(canonical_id, names)))
    return values if all(map(operator.is_, names, values)) else names


def _with_addresses_merged(names: list[str]) -> list[str]:
    """An address that is spelled in several ways is put in lower case. Others stay as they are."""
    if "@" not in "".join(names):
        return names
    n_spellings = Counter(map(str.lower, set(names)))
    return [
        name.lower() if n_spellings[name.lower()] > 1 and is_address(name) else name
        for name in names
    ]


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
        ids = cls.from_factors(factorize(as_cells(values, f"{side} ids")))
        missing = ids.missing()
        if missing.any():
            column = as_column(values, f"{side} ids")
            found = describe_rows(missing, column, f"{side} ids are missing or not single values")
            raise DataError(f"{found}. Correct or remove those rows.")
        return ids

    @classmethod
    def from_factors(cls, factors: Factors) -> Self:
        """Encode ids, given their distinct raw values and each row's position among those.

        Values that are spellings of one id, such as 196 and "196", are merged.
        """
        distinct, codes = factors
        if distinct.dtype.kind in "iu":
            return cls(object_cells(list(map(str, distinct.tolist()))), codes)
        values = distinct.tolist()
        names = _canonical_names(values)
        if names is values:
            return cls(distinct, codes)
        merged = factorize(object_cells(names))
        return cls(merged.distinct, merged.codes[codes])

    def missing(self) -> Bools:
        """Mark the rows that have no id."""
        is_blank: Bools = self.names == ""
        return is_blank[self.codes] if is_blank.any() else np.zeros(len(self.codes), bool)

    def take(self, rows: Any) -> Self:
        """The rows chosen by a mask, a slice or positions."""
        return type(self)(self.names, self.codes[rows])

    def used(self) -> Int32s:
        """The codes that occur, in order of first appearance."""
        return first_seen(self.codes, len(self.names))

    def raw(self) -> Strings:
        """Each row's id as a string."""
        return self.names[self.codes]


class _IntegerRows(NamedTuple):
    """The rows of those of an index's ids that are integers."""

    table: IntegerIds
    row_of_number: Int32s | None
    """It ends in `UNKNOWN`. It is None if each id's number in the table is its row."""


class _Source(NamedTuple):
    """The table of names from which an index was built. Every part of a split shares it."""

    names: weakref.ref[Strings]
    row_of_code: Int32s


class IdIndex:
    """Maps each id to its row in a model's tables of parameters.

    Attributes
    ----------
    ids : ndarray of str
        The id of each row.
    """

    _source: _Source | None = None

    def __init__(self, ids: Strings) -> None:
        self.ids = ids

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_source"}

    @classmethod
    def build(cls, column: IdColumn) -> tuple[Self, Int32s]:
        """Index the ids that occur in a column. Return the index, and each entry's row in it.

        The order of the ids depends on these entries alone. It is shuffled, so that a sorted file
        still gives even blocks of work.
        """
        used = np.random.default_rng(0).permutation(column.used())
        row_of_code = np.full(len(column.names), UNKNOWN, np.int32)
        row_of_code[used] = np.arange(len(used))
        index = cls(column.names[used])
        index._source = _Source(weakref.ref(column.names), row_of_code)
        return index, recoded(column.codes, row_of_code)

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def _table(self) -> NameTable:
        return NameTable(self.ids.tolist())

    @functools.cached_property
    def _row_of_other_spelling(self) -> dict[str, int]:
        """The rows of the ids that differ from their `matching_key`, such as "Ann@example.com"."""
        rows = self._table.containing(".")
        names = self.ids[rows].tolist()
        keys = map(matching_key, names)
        return {key: row for key, name, row in zip(keys, names, rows, strict=True) if key != name}

    @functools.cached_property
    def _integer_rows(self) -> _IntegerRows:
        own_spellings = dict(zip(self.ids.tolist(), range(len(self)), strict=True))
        row_of_name = self._row_of_other_spelling | own_spellings
        row_of_integer = {as_integer(name): row for name, row in row_of_name.items()}
        row_of_integer.pop(None, None)
        table = IntegerIds()
        table.number(np.fromiter(row_of_integer, np.int64))
        rows = np.array([*row_of_integer.values(), UNKNOWN], np.int32)
        is_in_order = np.array_equal(rows[:-1], np.arange(len(row_of_integer)))
        return _IntegerRows(table, None if is_in_order else rows)

    def row(self, raw_id: object) -> int:
        """The row of one id, or `UNKNOWN`."""
        name = canonical_id(raw_id)
        row = self._table.position(name)
        return self._row_in_another_spelling(name) if row == UNKNOWN else row

    def _row_in_another_spelling(self, name: str) -> int:
        key = name.lower() if is_address(name) else name
        row = self._table.position(key)
        return self._row_of_other_spelling.get(key, UNKNOWN) if row == UNKNOWN else row

    def rows(self, column: IdColumn) -> Int32s:
        """The row of each entry of a column, or `UNKNOWN`. Each distinct id is looked up once."""
        if self._source and self._source.names() is column.names:
            return recoded(column.codes, self._source.row_of_code)
        used = column.used()
        names = column.names[used]
        rows = self._table.positions(names.tolist())
        is_unknown = rows == UNKNOWN
        unknown_names = names[is_unknown].tolist()
        if unknown_names and (self._row_of_other_spelling or "@" in "".join(unknown_names)):
            rows[is_unknown] = list(map(self._row_in_another_spelling, unknown_names))
        row_of_code = np.empty(len(column.names), np.int32)
        row_of_code[used] = rows
        return recoded(column.codes, row_of_code)

    def find(self, ids: Any, side: str) -> Int32s:
        """The row of each id in an `IdColumn`, or in a caller's column of the `side` named."""
        if isinstance(ids, IdColumn):
            return self.rows(ids)
        cells = as_cells(ids, f"{side} ids")
        integers = as_integers(cells) if len(cells) >= _FEWEST_FOR_A_TABLE else None
        if integers is None:
            return self.rows(IdColumn.of(cells, side))
        table, row_of_number = self._integer_rows
        numbers = table.find(integers)
        return numbers if row_of_number is None else row_of_number[numbers]

    def extended(self, column: IdColumn) -> tuple[Self, Int32s]:
        """An index with the column's unknown ids added at the end, and each entry's row in it."""
        rows = self.rows(column)
        is_unknown = rows == UNKNOWN
        if not is_unknown.any():
            return self, rows
        unknown = column.take(is_unknown)
        new_codes = unknown.used()
        row_of_code = np.empty(len(column.names), np.int32)
        row_of_code[new_codes] = len(self) + np.arange(len(new_codes))
        rows[is_unknown] = row_of_code[unknown.codes]
        return type(self)(np.concatenate([self.ids, column.names[new_codes]])), rows
