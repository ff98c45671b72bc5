"""Gathers a column of ratings or times, in which most cells are plain numbers and some are not."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s
from fastrev._utils.growing import GrowingArray
from fastrev.data.cells import Cells, chosen_rows, from_arrow, in_arrow
from fastrev.data.kinds import is_blank
from fastrev.data.numbering import Numbering
from fastrev.data.times import as_times

BLANK = 0
"""The place of None, which stands for every blank cell, in `NumberCells.spellings`."""
_PLAIN = -1
# A cast that fails takes long, so it is tried on this many cells first.
_CELLS_PROBED = 8


class NumberCells(NamedTuple):
    """A column in which cells such as "4 stars" have yet to be parsed."""

    numbers: Float64s
    """Each row's number, or NaN if its cell is not a plain number."""
    spelled_rows: Int64s
    """The rows whose cells are blank or spelled out."""
    codes: Int32s
    """The place in `spellings` of each of those rows' cells."""
    spellings: list[Any]
    """The distinct cells of those rows, so that each needs to be parsed only once."""
    dates: list[tuple[slice, Float64s]]
    """Rows that were typed or written as dates beyond doubt, and their seconds since 1970."""

    def cell(self, row: int) -> str:
        """One row's cell, as a message shows it."""
        places = np.flatnonzero(self.spelled_rows == row)
        cell = self.spellings[self.codes[places[0]]] if len(places) else float(self.numbers[row])
        return repr(cell)[:60]


class NumberCollector:
    """Gathers batches of cells into `NumberCells`. `of_times` says whether they may be dates."""

    def __init__(self, *, of_times: bool) -> None:
        self._of_times = of_times
        self._n_rows = 0
        self._numbers = GrowingArray(np.float64)
        self._blank_rows = [np.zeros(0, np.int64)]
        self._dates: list[tuple[slice, Float64s]] = []
        # The cells and the rows of the batches that have any cell spelled out.
        self._mixed_cells = Numbering()
        self._mixed_rows = [np.zeros(0, np.int64)]

    def add_blanks(self, n_rows: int) -> None:
        """Add rows that have no cell."""
        self.add(np.full(n_rows, None))

    def add(self, cells: Cells) -> None:
        """Add a batch of cells."""
        if in_arrow(cells) and hasattr(cells.type, "value_type"):  # Unused categories do not count.
            cells = from_arrow(cells.cast(cells.type.value_type))
        numbers = self._of_strings(cells) if in_arrow(cells) else self._of_array(cells)
        if numbers is None:
            numbers = np.broadcast_to(np.nan, len(cells))
            self._mixed_cells.add(cells)
            self._mixed_rows.append(self._n_rows + np.arange(len(cells)))
        self._numbers.extend(numbers)
        self._n_rows += len(cells)

    def finish(self) -> NumberCells:
        """The whole column, for which each distinct cell of the mixed batches is looked at once."""
        numbers = self._numbers.finish()
        distinct, positions = self._mixed_cells.finish()
        number_of_cell = np.full(len(distinct), np.nan)
        code_of_cell = np.full(len(distinct), _PLAIN, np.int32)
        spellings: list[Any] = [None]
        for index, cell in enumerate(distinct):
            if (number := _plain_number(cell)) is not None:
                number_of_cell[index] = number
            elif is_blank(cell):
                code_of_cell[index] = BLANK
            else:
                code_of_cell[index] = len(spellings)
                spellings.append(cell)

        mixed_rows = np.concatenate(self._mixed_rows)
        numbers[mixed_rows] = number_of_cell[positions]
        codes = code_of_cell[positions]
        is_spelled = codes != _PLAIN
        blank_rows = np.concatenate(self._blank_rows)
        return NumberCells(
            numbers=numbers,
            spelled_rows=np.r_[mixed_rows[is_spelled], blank_rows],
            codes=np.r_[codes[is_spelled], np.full(len(blank_rows), BLANK, np.int32)],
            spellings=spellings,
            dates=self._dates,
        )

    def _of_array(self, cells: Cells) -> Float64s | None:
        """The numbers of a NumPy array, or None if it has any cell that is spelled out."""
        if cells.dtype.kind == "M" and self._of_times:
            self._dates.append((slice(self._n_rows, self._n_rows + len(cells)), as_times(cells)))
            return np.full(len(cells), np.nan)
        if cells.dtype.kind not in "biufO":
            return None
        try:
            numbers: Float64s = cells.astype(np.float64, copy=False)
        except (TypeError, ValueError, OverflowError):
            return None
        if cells.dtype == object:
            rows = np.flatnonzero(np.isnan(numbers))
            is_none = np.array([cell is None for cell in cells[rows]], bool)
            self._blank_rows.append(self._n_rows + rows[is_none])
        return numbers

    def _of_strings(self, cells: Cells) -> Float64s | None:
        """The numbers of Arrow's strings, or None unless the filled ones have one plain form."""
        import pyarrow as pa

        is_filled = _are_filled(cells)
        filled = cells if is_filled is None else chosen_rows(cells, is_filled)
        for kind in self._plain_types():
            try:
                filled[:_CELLS_PROBED].cast(kind)
                values = from_arrow(filled.cast(kind))
            except pa.ArrowInvalid:
                continue
            if is_filled is None:
                return self._of_array(values)
            missing = np.array("NaT" if values.dtype.kind == "M" else np.nan, values.dtype)
            spread = np.full(len(cells), missing)
            spread[is_filled] = values
            self._blank_rows.append(self._n_rows + np.flatnonzero(~is_filled))
            return self._of_array(spread)
        return None

    def _plain_types(self) -> Iterator[Any]:
        import pyarrow as pa

        yield pa.float64()
        if self._of_times:
            yield pa.timestamp("us")
            yield pa.timestamp("us", "UTC")


def _plain_number(cell: Any) -> float | None:
    try:
        return None if isinstance(cell, np.datetime64) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _are_filled(cells: Cells) -> Bools | None:
    """Mark Arrow's strings that are not empty, or give None if that is all of them."""
    import pyarrow.compute as pc

    lengths = from_arrow(pc.binary_length(cells))
    is_filled: Bools = lengths > 0
    return None if is_filled.all() else is_filled
