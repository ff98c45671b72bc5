"""Gathers the reviews' vectors into one table, and notes those that are missing or unusable."""

import enum
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Bytes, Float32s
from fastrev._utils.growing import GrowingArray
from fastrev.data.cells import Cells
from fastrev.data.vectors import NO_VECTOR, VectorColumn
from fastrev.io.vector_cells import ParsedVectors, parse_vectors

_CELLS_PER_STEP = 2048


class Status(enum.IntEnum):
    """What was found in the place of one row's vector."""

    USABLE = 0
    MISSING = 1  # nothing, or only NaN
    NOT_NUMBERS = 2
    OTHER_LENGTH = 3


class CollectedVectors(NamedTuple):
    """A whole column, and each row's `Status`. The column is None if no vector is usable."""

    column: VectorColumn | None
    statuses: Bytes


class VectorCollector:
    """Gathers vectors. Their width is the most common length among the first that have any."""

    def __init__(self) -> None:
        self._width = 0
        self._numbers = GrowingArray(np.float32)
        self._statuses = GrowingArray(np.uint8)

    def add(self, cells: Cells) -> None:
        """Add a batch of cells."""
        for start in range(0, len(cells), _CELLS_PER_STEP):
            self._add_parsed(parse_vectors(cells[start : start + _CELLS_PER_STEP]))

    def add_table(self, table: Float32s) -> None:
        """Add the rows of a two-dimensional array."""
        self._add_parsed(ParsedVectors(table.ravel(), np.full(len(table), table.shape[1])))

    def add_blanks(self, n_rows: int) -> None:
        """Add rows that have no vector."""
        self._statuses.extend(np.full(n_rows, Status.MISSING))

    def finish(self) -> CollectedVectors:
        """The whole column, in which a row without a usable vector has zeros."""
        statuses = self._statuses.finish()
        is_usable = statuses == Status.USABLE
        if not is_usable.any():
            return CollectedVectors(None, statuses)
        table = self._numbers.finish().reshape(-1, self._width)
        rows = np.where(is_usable, np.cumsum(is_usable) - 1, NO_VECTOR)
        return CollectedVectors(VectorColumn(table, rows), statuses)

    def _add_parsed(self, parsed: ParsedVectors) -> None:
        numbers, lengths = parsed
        is_filled = lengths > 0
        starts = (np.cumsum(lengths) - lengths)[is_filled]
        statuses = np.full(len(lengths), Status.MISSING)
        statuses[is_filled] = np.select(
            [
                np.logical_and.reduceat(np.isfinite(numbers), starts),
                np.logical_and.reduceat(np.isnan(numbers), starts),
            ],
            [Status.USABLE, Status.MISSING],
            default=Status.NOT_NUMBERS,
        )
        is_numbers = statuses == Status.USABLE
        if not self._width and is_numbers.any():
            self._width = int(np.bincount(lengths[is_numbers]).argmax())
        statuses[is_numbers & (lengths != self._width)] = Status.OTHER_LENGTH
        self._numbers.extend(numbers[np.repeat(statuses == Status.USABLE, lengths)])
        self._statuses.extend(statuses)
