"""Reads pandas, Polars and Arrow frames, and dicts of columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrev.data.times import as_times
from fastrev.data.values import as_column
from fastrev.errors import DataError
from fastrev.io.records import ROWS_PER_BATCH, SAMPLE_ROWS, RecordBatch, RecordSource, is_blank


def numpy_column(column: Any, name: str) -> np.ndarray:
    """Any library's column as a NumPy array, with datetimes as seconds since 1970."""
    values = as_column(column, f"Column {name!r}")
    if values.dtype.kind == "M":
        return as_times(values)
    return values


def _looks_blank(column: Any) -> bool:
    sample = np.asarray(column[:SAMPLE_ROWS], object)
    return all(map(is_blank, sample))


def frame_source(frame: Any, header: list[str]) -> RecordSource:
    """The rows of a frame whose columns have these names."""

    def read(names: list[str]) -> Iterator[RecordBatch]:
        columns = [numpy_column(frame[name], name) for name in names]
        lengths = set(map(len, columns))
        if len(lengths) > 1:
            raise DataError(f"The columns differ in length: {sorted(lengths)}.")
        n_rows = len(columns[0])
        for start in range(0, n_rows, ROWS_PER_BATCH):
            stop = min(start + ROWS_PER_BATCH, n_rows)
            cells = [column[start:stop].tolist() for column in columns]
            yield RecordBatch(positions=range(start + 1, stop + 1), columns=cells)

    # A name that occurs twice does not select a single column.
    unique_names = [name for name in header if header.count(name) == 1]
    blank_columns = {name for name in unique_names if _looks_blank(frame[name])}
    return RecordSource(header, read, unit="row", blank_columns=blank_columns)
