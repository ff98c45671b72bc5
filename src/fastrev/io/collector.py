"""Gathers batches of raw cells, from one part or from several, into whole columns."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.common.codes import number_values
from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s
from fastrev.data.ids import IdColumn
from fastrev.data.text.texts import TextBuilder, text_digests
from fastrev.io.layouts import ColumnMapping, DropRule
from fastrev.io.records import Location, RecordSource, is_blank

# The role of a text column that the caller left out. Only its hashes are kept, to find the twins.
LEFT_OUT_TEXT = "left-out text"

# Two values of `NumberCells.codes`. The higher ones stand for cells that are spelled out.
PLAIN_NUMBER = -1
BLANK = 0


class IdCollector:
    """Gathers a column of ids, and keeps each distinct value only once."""

    def __init__(self) -> None:
        self._code_of_value: dict[Any, int] = {}
        self._codes: list[Int32s] = [np.zeros(0, np.int32)]

    def add(self, cells: list[Any]) -> None:
        """Add a batch of cells."""
        self._codes.append(number_values(cells, self._code_of_value))

    def finish(self) -> IdColumn:
        """The whole column. A row whose id is missing has the empty string."""
        distinct = list(self._code_of_value)
        self._code_of_value.clear()  # frees its memory before the column is built
        return IdColumn.from_distinct(distinct, np.concatenate(self._codes))


class NumberCells(NamedTuple):
    """A column of ratings or times, in which cells such as "4 stars" have yet to be parsed."""

    numbers: Float64s
    """Each row's number, or NaN if its cell is not a plain number."""
    codes: Int32s
    """Each row's position in `spellings`, or `PLAIN_NUMBER`."""
    spellings: list[Any]
    """The distinct cells that are not plain numbers. Position `BLANK` holds None."""


class NumberCollector:
    """Gathers a column of ratings or times.

    Cells that are not plain numbers are kept by their distinct spellings, so that each spelling
    needs to be parsed only once.
    """

    def __init__(self) -> None:
        self._code_of_spelling: dict[Any, int] = {None: BLANK}
        self._numbers: list[Float64s] = [np.zeros(0)]
        self._codes: list[Int32s] = [np.zeros(0, np.int32)]

    def add(self, cells: list[Any]) -> None:
        """Add a batch of cells."""
        try:
            numbers = np.fromiter(map(float, cells), np.float64)
        except (TypeError, ValueError, OverflowError):
            self._add_mixed(cells)
        else:
            self._numbers.append(numbers)
            self._codes.append(np.full(len(cells), PLAIN_NUMBER, np.int32))

    def _add_mixed(self, cells: list[Any]) -> None:
        """Add a batch that is not all plain numbers, looking at each distinct cell once."""
        distinct: dict[Any, int] = {}
        positions = number_values(cells, distinct)
        numbers, codes = zip(*map(self._number_and_code, distinct), strict=True)
        self._numbers.append(np.array(numbers, np.float64)[positions])
        self._codes.append(np.array(codes, np.int32)[positions])

    def _number_and_code(self, cell: Any) -> tuple[float, int]:
        try:
            return float(cell), PLAIN_NUMBER
        except (TypeError, ValueError, OverflowError):
            if is_blank(cell):
                return np.nan, BLANK
            next_code = len(self._code_of_spelling)
            return np.nan, self._code_of_spelling.setdefault(cell, next_code)

    def finish(self) -> NumberCells:
        """The whole column."""
        return NumberCells(
            numbers=np.concatenate(self._numbers),
            codes=np.concatenate(self._codes),
            spellings=list(self._code_of_spelling),
        )


def _sentences(cell: Any) -> Any:
    """The sentences of a list of `[flag, sentence]` pairs. Any other cell stays as it is."""
    if isinstance(cell, list):
        return [part[-1] if isinstance(part, list) and part else part for part in cell]
    return cell


def _without_spoiler_flags(texts: list[Any]) -> list[Any]:
    """Goodreads' spoiler files hold each review as a list of `[flag, sentence]` pairs."""
    cell_types = set(map(type, texts))
    if list not in cell_types:
        return texts
    return list(map(_sentences, texts))


def _dropped_by(rule: DropRule, cells: list[Any]) -> Bools:
    """Mark the cells that a rule drops, testing each distinct cell once."""
    distinct: dict[Any, int] = {}
    positions = number_values(cells, distinct)
    is_dropped: Bools = np.array([rule.drops(cell) for cell in distinct], bool)
    return is_dropped[positions]


@dataclasses.dataclass
class CollectedPart:
    """One file or frame that rows were collected from."""

    name: str
    unit: str
    """What a message calls a position in it: "line", "row" or "record"."""
    n_rows: int = 0


class Collector:
    """Gathers the rows of all the parts of a source, and remembers where each came from.

    For each part, call `start_part` and then, unless it is empty, `add`.

    Attributes
    ----------
    roles : set of str
        The roles, such as "time", for which any part had a column.
    dropped : Counter
        How many rows the layouts' rules left out, by reason.
    left_out_digests : list of ndarray
        For each batch, the hashes of a text column that the caller left out, or else zeros.
    """

    def __init__(self, texts: TextBuilder) -> None:
        self.users = IdCollector()
        self.items = IdCollector()
        self.ratings = NumberCollector()
        self.times = NumberCollector()
        self.texts = texts
        self.left_out_digests: list[Int64s] = [np.zeros(0, np.int64)]
        self.roles: set[str] = set()
        self.dropped: Counter[str] = Counter()
        self.parts: list[CollectedPart] = []
        self._positions: list[Int64s] = [np.zeros(0, np.int64)]

    def start_part(self, name: str, unit: str) -> None:
        """Count the rows that follow as coming from a new part."""
        self.parts.append(CollectedPart(name, unit))

    def add(self, records: RecordSource, mapping: ColumnMapping) -> None:
        """Read all the rows of the current part, apart from those that its layout drops."""
        column_of_role = dict(mapping.columns)
        if mapping.left_out_text:
            column_of_role[LEFT_OUT_TEXT] = mapping.left_out_text
        self.roles.update(column_of_role)
        names = [*column_of_role.values(), *(rule.column for rule in mapping.drop_rules)]
        # A column may have a role and a rule, or two roles, but it is read only once.
        names = list(dict.fromkeys(names))

        for positions, columns in records.batches(names):
            cells_by_name = dict(zip(names, columns, strict=True))
            keep = self._apply_drop_rules(mapping.drop_rules, cells_by_name, len(positions))
            cells_by_role = {role: cells_by_name[name] for role, name in column_of_role.items()}
            if not keep.all():
                rows = np.flatnonzero(keep).tolist()
                positions = [positions[row] for row in rows]
                for role, cells in cells_by_role.items():
                    cells_by_role[role] = [cells[row] for row in rows]
            if len(positions):
                self._add_batch(positions, cells_by_role)

    def locate(self, row: int) -> Location:
        """Where one of the collected rows was read."""
        part_ends = np.cumsum([part.n_rows for part in self.parts])
        part = np.searchsorted(part_ends, row, side="right")
        position = np.concatenate(self._positions)[row]
        return Location(int(part), int(position))

    def _apply_drop_rules(
        self, rules: list[DropRule], cells_by_name: dict[str, list[Any]], n_rows: int
    ) -> Bools:
        """Mark the rows of a batch that stay. A dropped row counts for the first rule it meets."""
        keep = np.ones(n_rows, bool)
        for rule in rules:
            dropped = keep & _dropped_by(rule, cells_by_name[rule.column])
            if dropped.any():
                self.dropped[rule.reason] += int(dropped.sum())
                keep &= ~dropped
        return keep

    def _add_batch(self, positions: Sequence[int], cells: dict[str, list[Any]]) -> None:
        """Add rows, given their cells by role. Another part may have a role that this one lacks."""
        n_rows = len(positions)
        self._positions.append(np.array(positions, np.int64))
        self.parts[-1].n_rows += n_rows
        self.users.add(cells["user"])
        self.items.add(cells["item"])
        self.ratings.add(cells.get("rating") or [0.0] * n_rows)
        self.times.add(cells.get("time") or [np.nan] * n_rows)
        self.texts.add(_without_spoiler_flags(cells.get("text") or [""] * n_rows))
        if LEFT_OUT_TEXT in cells:
            digests = text_digests(_without_spoiler_flags(cells[LEFT_OUT_TEXT]))
        else:
            # This view takes no memory, which matters because most reads never use these zeros.
            digests = np.broadcast_to(np.int64(0), n_rows)
        self.left_out_digests.append(digests)
