"""What every format is reduced to: named columns, read in batches, and a log of broken rows."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from fastrev.data.columns import Choice
from fastrev.data.values import is_missing
from fastrev.errors import SettingError

ROWS_PER_BATCH = 8192
# This many rows at the top of a source are looked at to judge its columns.
SAMPLE_ROWS = 1000

NumberedRecord = tuple[int, dict[str, Any]]
"""A record's position in its source, and its values by column name."""


class RecordBatch(NamedTuple):
    """Some consecutive rows of a source."""

    positions: Sequence[int]
    """Each row's line, row or record number in its source, counted from 1."""
    columns: list[list[Any]]
    """The cells of each column that was asked for, as the parser gave them."""


@dataclasses.dataclass
class RecordSource:
    """An open file or frame, whose columns are known and whose rows have yet to be read."""

    header: list[str]
    """The names of the columns. There are none if the source is empty."""
    batches: Callable[[list[str]], Iterator[RecordBatch]]
    """Reads the rows, for the columns named. It can be called only once."""
    unit: str = "line"
    """What a message calls a position in this source: "line", "row" or "record"."""
    blank_columns: set[str] = dataclasses.field(default_factory=set)
    """The columns that have no value in the first rows."""
    assumption: str | None = None
    """What had to be assumed to name the columns, if the source has no header."""
    has_named_columns: bool = True
    """False where the header is only the first row, which may be data."""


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

    def add(self, reason: str, position: int, count: int = 1) -> None:
        """Log `count` rows of the part that is being parsed, the first of them at `position`."""
        location = Location(self.current_part, position)
        self.add_example(reason, BrokenRow(location, reason), count)

    def add_example(self, reason: str, example: BrokenRow, count: int) -> None:
        """Log `count` rows from any of the parts. `example` is the first of them."""
        self.counts[reason] += count
        if self.first is None or example < self.first:
            self.first = example


@dataclasses.dataclass
class ReadContext:
    """What the caller asked for, and what the parts that have been read so far have shown."""

    choices: Mapping[str, Choice]
    """The roles to look for, such as "user", each with what the caller said about its column."""
    required: Sequence[str]
    """The roles that must have a column."""
    encoding: str | None = None
    sheet: str | None = None
    broken: BrokenRows = dataclasses.field(default_factory=BrokenRows)
    previous_header: list[str] | None = None
    """The last part's header, for a later part that was cut from the same file and has none."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise SettingError(f"There is no encoding {self.encoding!r}.") from None


def is_blank(value: object) -> bool:
    """Whether a cell is missing, or holds nothing but white space."""
    if isinstance(value, str):
        return not value.strip()
    return is_missing(value)


def dict_source(records: Iterable[NumberedRecord], unit: str = "line") -> RecordSource:
    """A source of records that are dicts. Its columns are the keys found in the first batch."""
    remaining = iter(records)
    first_batch = list(islice(remaining, ROWS_PER_BATCH))
    all_keys = chain.from_iterable(record for _, record in first_batch)
    header = list(dict.fromkeys(all_keys))
    filled_columns: set[str] = set()
    for _, record in first_batch[:SAMPLE_ROWS]:
        filled_columns.update(key for key, value in record.items() if not is_blank(value))

    def read(names: list[str]) -> Iterator[RecordBatch]:
        batch = first_batch
        while batch:
            positions = [position for position, _ in batch]
            columns = [[record.get(name) for _, record in batch] for name in names]
            yield RecordBatch(positions, columns)
            batch = list(islice(remaining, ROWS_PER_BATCH))

    return RecordSource(header, read, unit=unit, blank_columns=set(header) - filled_columns)
