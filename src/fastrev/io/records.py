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
SAMPLE_ROWS = 1000


class Batch(NamedTuple):
    places: Sequence[int]
    """Each row's line or row number in its source."""
    columns: list[list[Any]]


@dataclasses.dataclass
class Table:
    header: list[str]
    batches: Callable[[list[str]], Iterator[Batch]]
    """Reads the rows, once, for the columns named."""
    unit: str = "line"
    blank: set[str] = dataclasses.field(default_factory=set)
    """Columns with no value in the first rows."""
    assumption: str | None = None
    """What had to be assumed to name the columns."""
    has_named_columns: bool = True
    """False where the header is only the first row, which may be data."""


@dataclasses.dataclass
class BrokenRows:
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    first: tuple[int, int, str] | None = None
    """The part, the place in it, and what is wrong there."""
    part: int = 0

    def add(self, reason: str, place: int, count: int = 1, detail: str = "") -> None:
        self.counts[reason] += count
        found = self.part, place, f"{reason}{detail}"
        self.first = min(self.first or found, found)


@dataclasses.dataclass
class Reading:
    """What the caller asked for, and what the parts read so far have shown."""

    choices: Mapping[str, Choice]
    required: Sequence[str]
    encoding: str | None = None
    sheet: str | None = None
    broken: BrokenRows = dataclasses.field(default_factory=BrokenRows)
    header: list[str] | None = None
    """Of the last part, for a later one that was cut from the same file and has none."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise SettingError(f"There is no encoding {self.encoding!r}.") from None


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


Records = tuple[Sequence[int], list[dict[str, Any]]]


def in_batches(records: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[Records]:
    records = iter(records)
    while batch := list(islice(records, ROWS_PER_BATCH)):
        yield [place for place, _ in batch], [record for _, record in batch]


def record_table(batches: Iterator[Records], unit: str = "line") -> Table:
    """From batches of dicts. The columns are the keys in the first batch's worth of rows."""
    first: list[Records] = []
    sample: list[dict[str, Any]] = []
    while len(sample) < ROWS_PER_BATCH and (batch := next(batches, None)):
        first.append(batch)
        sample += batch[1]
    header = list(dict.fromkeys(chain.from_iterable(sample)))
    filled = {
        key for record in sample[:SAMPLE_ROWS] for key, v in record.items() if not is_blank(v)
    }

    def read(names: list[str]) -> Iterator[Batch]:
        for places, records in chain(first, batches):
            yield Batch(places, [[record.get(name) for record in records] for name in names])

    return Table(header, read, unit, set(header) - filled)
