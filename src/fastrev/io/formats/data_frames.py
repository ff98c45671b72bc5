"""Reads pandas, Polars and Arrow frames, and dicts of columns."""

import functools
from collections.abc import Callable, Generator
from typing import Any

from fastrev.data.frames import column_cells, first_cells
from fastrev.errors import DataError
from fastrev.io.records import RecordBatch, RecordSource, Wanted


def frame_source(frame: Any, header: list[str]) -> RecordSource:
    """The rows of a frame whose columns have these names."""

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        names = wanted().columns
        columns = {name: column_cells(frame[name], f"Column {name!r}") for name in names}
        lengths = sorted(set(map(len, columns.values())))
        if len(lengths) > 1:
            raise DataError(f"The columns differ in length: {lengths}.")
        yield RecordBatch(range(1, lengths[0] + 1), columns)

    sample = functools.cache(functools.partial(first_cells, frame))
    return RecordSource(header, sample, read, unit="row")
