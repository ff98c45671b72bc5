"""What every format is reduced to: named columns, read in batches, and a log of broken rows."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Int64s
from fastrev.data.cells import Cells
from fastrev.data.columns import Sample
from fastrev.io.options import ReadOptions

# For the formats that Python parses a row at a time.
ROWS_PER_BATCH = 8192


class RecordBatch(NamedTuple):
    """Some consecutive rows of a source."""

    positions: range | Int64s
    """Each row's line, row or record number in its source, counted from 1."""
    columns: dict[str, Cells]
    """The cells of each column that was asked for."""


class Wanted(NamedTuple):
    """The columns to read."""

    columns: list[str]
    is_complete: bool = True
    """False while a role has no column, so that one which appears later would matter."""


@dataclasses.dataclass
class RecordSource:
    """An open file or frame, whose rows have yet to be read."""

    header: list[str]
    """The names of the columns. There are none if the source is empty."""
    sample: Sample
    batches: Callable[[Callable[[], Wanted]], Generator[RecordBatch]]
    """Reads the rows, once. Before each batch it calls its argument for the columns to give."""
    unit: str = "line"
    """What a message calls a position in this source: "line", "row" or "record"."""
    has_header: bool = True
    """False if the columns have no names. `header` then holds their positions, from "1"."""
    header_is_a_row: bool = False
    """Whether the header is only the first row of a table, and so could be data."""
    header_is_borrowed: bool = False
    """Whether the header is the previous part's, since this one has none."""
    header_may_grow: bool = False
    """Whether reading can add to `header`, as it does when a later record has a new key."""
    separator: str | None = None


def compact_positions(positions: Sequence[int] | Int64s) -> range | Int64s:
    """Rising positions as a range if they have no gap, which takes no memory."""
    if len(positions) and positions[-1] - positions[0] == len(positions) - 1:
        return range(positions[0], positions[-1] + 1)
    return np.asarray(positions, np.int64)


class Location(NamedTuple):
    """Where a row was read. Locations sort in the order of reading."""

    part: int
    """Which of the files that are read together, counted from 0."""
    position: int
    """The line, row or record number in that file."""


class BrokenRow(NamedTuple):
    """A row that cannot be used, and what is wrong with it."""

    location: Location
    problem: str


@dataclasses.dataclass
class BrokenRows:
    """A log of the rows that cannot be used: how many there are for each reason, and the first."""

    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    first: BrokenRow | None = None
    current_part: int = 0
    lists_unparsed: bool = False
    """Whether to fill `unparsed`, which only an array with a vector for each row needs."""
    unparsed: list[Location] = dataclasses.field(default_factory=list)
    """Where the rows are that a parser left out."""

    def copy(self) -> "BrokenRows":
        """A log that later entries in this one leave alone."""
        return dataclasses.replace(self, counts=self.counts.copy(), unparsed=self.unparsed.copy())

    def add(self, reason: str, position: int, count: int = 1) -> None:
        """Log `count` rows of the part that is being parsed, the first of them at `position`."""
        location = Location(self.current_part, position)
        if self.lists_unparsed:
            self.unparsed += (location._replace(position=position + n) for n in range(count))
        self.add_example(reason, BrokenRow(location, reason), count)

    def add_example(self, reason: str, example: BrokenRow, count: int) -> None:
        """Log `count` rows from any of the parts. `example` is the first of them."""
        self.counts[reason] += count
        if self.first is None or example < self.first:
            self.first = example


@dataclasses.dataclass
class ReadContext:
    """What the caller asked for, and what the parts that have been read so far have shown."""

    options: ReadOptions
    broken: BrokenRows = dataclasses.field(default_factory=BrokenRows)
    assumed: list[str] = dataclasses.field(default_factory=list)
    """Clauses that can follow "Assumed that". They go into reports, so they hold no id or text."""
    doubts: list[str] = dataclasses.field(default_factory=list)
    """The warnings to give, if the reading ends without an error."""
    previous_header: list[str] | None = None
    """The last part's header, for a later part that was cut from the same file and has none."""

    def assume(self, clause: str) -> None:
        """Note an assumption, once."""
        if clause not in self.assumed:
            self.assumed.append(clause)

    def doubt(self, message: str) -> None:
        """Note a warning, once."""
        if message not in self.doubts:
            self.doubts.append(message)
