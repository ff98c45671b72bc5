"""Turns records that are dicts into columns. Any record may bring a key that none had before."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

from fastrev.data.cells import object_cells
from fastrev.data.column_names import ROLES, suggests
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.io.records import (
    ROWS_PER_BATCH,
    RecordBatch,
    RecordSource,
    Wanted,
    compact_positions,
)

NumberedRecord = tuple[int, dict[str, Any]]
"""A record's position in its source, and its values by column name."""

# Past this many, the keys are data and not names. Only one that suggests a role is then kept.
_MOST_KEYS = 1000


class Keys:
    """The keys that have been seen, each with a sample of its values.

    Attributes
    ----------
    header : list of str
        The keys in order of first appearance. The list grows in place.
    """

    def __init__(self) -> None:
        self.header: list[str] = []
        self._samples: dict[str, list[NumberedRecord]] = {}

    def learn(self, records: list[NumberedRecord]) -> None:
        """Add any new keys of these records."""
        known = self._samples.keys()
        for index, (_, record) in enumerate(records):
            if record.keys() <= known:
                continue
            is_first = not self.header
            sample = records[index : index + SAMPLE_ROWS]
            for key in record:
                if key not in known and (is_first or self._is_worth_keeping(key)):
                    self.header.append(key)
                    self._samples[key] = sample

    def _is_worth_keeping(self, key: str) -> bool:
        return len(self.header) < _MOST_KEYS or any(suggests(key, role) for role in ROLES)

    def sample(self, key: str) -> list[Any]:
        """The key's values, from the first record that has it."""
        return [record.get(key) for _, record in self._samples[key]]

    def batch(self, records: list[NumberedRecord], wanted: Callable[[], Wanted]) -> RecordBatch:
        """Learn from the records, and then give the columns that are wanted of them."""
        self.learn(records)
        columns = {
            key: object_cells([record.get(key) for _, record in records])
            for key in wanted().columns
        }
        return RecordBatch(compact_positions([position for position, _ in records]), columns)


def dict_source(records: Iterable[NumberedRecord], unit: str = "line") -> RecordSource:
    """A source of records that are dicts."""
    remaining = iter(records)
    first_batch = list(islice(remaining, ROWS_PER_BATCH))
    keys = Keys()
    keys.learn(first_batch)

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        batch = first_batch
        while batch:
            yield keys.batch(batch, wanted)
            batch = list(islice(remaining, ROWS_PER_BATCH))

    return RecordSource(keys.header, keys.sample, read, unit=unit, header_may_grow=True)
