"""Gathers batches of cells, from one part or from several, into whole columns."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastrev._utils.arrays import Bools, Int64s
from fastrev._utils.growing import GrowingArray
from fastrev._utils.threads import ThreadPool
from fastrev.data.cells import Cells, chosen_rows, in_arrow, object_cells
from fastrev.data.numbering import Numbering, factorize
from fastrev.data.text.texts import TextBuilder, text_digests
from fastrev.io.layouts import DropRule
from fastrev.io.mapping import LEFT_OUT_TEXT, OTHER_ITEM, VECTORS, ColumnMapping
from fastrev.io.number_cells import NumberCollector
from fastrev.io.records import Location, RecordBatch
from fastrev.io.vector_collector import VectorCollector

# The columns of a batch of this many rows are worth a thread each.
_FEWEST_ROWS_FOR_THREADS = 250_000
_BITS_OF_A_POSITION = 40


class _ColumnCollector(Protocol):
    def add(self, cells: Cells) -> None:
        """Add a batch of cells."""

    def add_blanks(self, n_rows: int, /) -> None:
        """Add rows that have no cell."""


class DigestCollector:
    """Gathers only the hashes of a column of texts."""

    def __init__(self) -> None:
        self._digests = GrowingArray(np.int64)

    def add(self, cells: Cells) -> None:
        """Add a batch of cells."""
        self._digests.extend(text_digests(cells))

    def add_blanks(self, n_rows: int) -> None:
        """Add rows that have no text."""
        self._digests.extend(np.zeros(n_rows, np.int64))

    def finish(self) -> Int64s:
        """The whole column."""
        return self._digests.finish()


def _sentences(cell: Any) -> Any:
    """The sentences of a list of `[flag, sentence]` pairs. Any other cell stays as it is."""
    if isinstance(cell, list):
        return [part[-1] if isinstance(part, list) and part else part for part in cell]
    return cell


def _without_spoiler_flags(texts: Cells) -> Cells:
    """Goodreads' spoiler files hold each review as a list of `[flag, sentence]` pairs."""
    if in_arrow(texts) or texts.dtype != object or list not in set(map(type, texts)):
        return texts
    return object_cells(list(map(_sentences, texts)))


def _dropped_by(rule: DropRule, cells: Cells) -> Bools:
    """Mark the cells that a rule drops, testing each distinct cell once."""
    distinct, positions = factorize(cells)
    is_dropped: Bools = np.array([rule.drops(cell) for cell in distinct], bool)
    return is_dropped[positions]


@dataclasses.dataclass
class CollectedPart:
    """One file or frame that rows were collected from."""

    name: str
    unit: str
    """What a message calls a position in it: "line", "row" or "record"."""


class _CollectedBatch(NamedTuple):
    part: int
    positions: range | Int64s


def _sort_keys(batches: Iterable[_CollectedBatch]) -> Int64s:
    """A number for each row, which rises in the order of reading."""
    keys = [(part << _BITS_OF_A_POSITION) + np.asarray(rows, np.int64) for part, rows in batches]
    return np.concatenate([np.zeros(0, np.int64), *keys])


class Collector:
    """Gathers the rows of all the parts of a source, and remembers where each came from.

    For each part, call `start_part` and then `add` for each batch. Call `end` after the last.

    Attributes
    ----------
    n_rows : int
        How many rows have been kept.
    dropped : Counter
        How many rows the layouts' rules left out, by reason.
    """

    def __init__(self, texts: TextBuilder) -> None:
        self.users = Numbering()
        self.items = Numbering()
        self.other_items = Numbering()
        self.ratings = NumberCollector(of_times=False)
        self.times = NumberCollector(of_times=True)
        self.texts = texts
        self.vectors = VectorCollector()
        self.left_out_digests = DigestCollector()
        self.n_rows = 0
        self.dropped: Counter[str] = Counter()
        self.parts: list[CollectedPart] = []
        self._batches: list[_CollectedBatch] = []
        self._dropped_batches: list[_CollectedBatch] = []
        self._columns: dict[str, _ColumnCollector] = {
            "user": self.users,
            "item": self.items,
            "rating": self.ratings,
            "time": self.times,
            "text": self.texts,
            VECTORS: self.vectors,
            OTHER_ITEM: self.other_items,
            LEFT_OUT_TEXT: self.left_out_digests,
        }
        self._n_rows_of_role: dict[str, int] = {}

    def has(self, role: str) -> bool:
        """Whether any part had a column for the role."""
        return role in self._n_rows_of_role

    def start_part(self, name: str, unit: str) -> None:
        """Count the rows that follow as coming from a new part."""
        self.parts.append(CollectedPart(name, unit))

    def add(self, batch: RecordBatch, mapping: ColumnMapping) -> None:
        """Add rows of the current part, apart from those that its layout drops."""
        positions = batch.positions
        keep = self._apply_drop_rules(mapping.drop_rules, batch)
        keeps_all = keep.all()
        if not keeps_all:
            positions = np.asarray(positions, np.int64)
            self._dropped_batches.append(_CollectedBatch(len(self.parts) - 1, positions[~keep]))
            positions = positions[keep]
        if not len(positions):
            return
        column_of_role = mapping.columns | mapping.helpers

        def add_column(role: str) -> None:
            cells = batch.columns[column_of_role[role]]
            if not keeps_all:
                cells = chosen_rows(cells, keep)
            if role in ("text", LEFT_OUT_TEXT):
                cells = _without_spoiler_flags(cells)
            self._fill_up(role)
            self._columns[role].add(cells)
            self._n_rows_of_role[role] += len(positions)

        # Text stays on this thread, where Ctrl-C can reach it.
        texts = [role for role in column_of_role if role in ("text", LEFT_OUT_TEXT)]
        others = [role for role in column_of_role if role not in texts]
        with ThreadPool(2 if len(positions) >= _FEWEST_ROWS_FOR_THREADS else 1) as team:
            team.map(add_column, others)
        for role in texts:
            add_column(role)
        self._batches.append(_CollectedBatch(len(self.parts) - 1, positions))
        self.n_rows += len(positions)

    def end(self) -> None:
        """Fill up the columns that the last parts lacked."""
        for role in self._n_rows_of_role:
            self._fill_up(role)

    def locate(self, row: int) -> Location:
        """Where one of the collected rows was read."""
        for part, positions in self._batches:
            if row < len(positions):
                return Location(part, int(positions[row]))
            row -= len(positions)
        raise IndexError(row)

    def rows_in_source(self, unparsed: Sequence[Location]) -> Int64s:
        """Each collected row's place, from 0, among itself, the dropped rows and these others."""
        others = [_CollectedBatch(part, range(line, line + 1)) for part, line in unparsed]
        left_out = np.sort(_sort_keys([*self._dropped_batches, *others]))
        return np.arange(self.n_rows) + np.searchsorted(left_out, _sort_keys(self._batches))

    def _fill_up(self, role: str) -> None:
        """Give the role a blank for each earlier row that had no column for it."""
        n_missing = self.n_rows - self._n_rows_of_role.get(role, 0)
        if n_missing:
            self._columns[role].add_blanks(n_missing)
        self._n_rows_of_role[role] = self.n_rows

    def _apply_drop_rules(self, rules: list[DropRule], batch: RecordBatch) -> Bools:
        """Mark the rows of a batch that stay. A dropped row counts for the first rule it meets."""
        keep = np.ones(len(batch.positions), bool)
        for rule in rules if len(keep) else []:
            dropped = keep & _dropped_by(rule, batch.columns[rule.column])
            if dropped.any():
                self.dropped[rule.reason] += int(dropped.sum())
                keep &= ~dropped
        return keep
