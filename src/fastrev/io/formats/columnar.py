"""Data frames, Parquet files and workbooks."""

import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from fastrev.data.times import as_times
from fastrev.data.values import as_column
from fastrev.errors import DataError
from fastrev.io.formats.rows import HEADER_WITHIN, header_score, row_table
from fastrev.io.records import ROWS_PER_BATCH, SAMPLE_ROWS, Batch, Reading, Table, is_blank


def _plain(column: Any, name: str) -> np.ndarray:
    values = as_column(column, f"Column {name!r}")
    return as_times(values) if values.dtype.kind == "M" else values


def frame_table(frame: Any, header: list[str]) -> Table:
    def read(names: list[str]) -> Iterator[Batch]:
        columns = [_plain(frame[name], name) for name in names]
        if len(sizes := set(map(len, columns))) > 1:
            raise DataError(f"The columns differ in length: {sorted(sizes)}.")
        for start in range(0, len(columns[0]), ROWS_PER_BATCH):
            batch = [column[start : start + ROWS_PER_BATCH].tolist() for column in columns]
            yield Batch(range(start + 1, start + 1 + len(batch[0])), batch)

    unique = [name for name in header if header.count(name) == 1]
    blank = {n for n in unique if all(map(is_blank, np.asarray(frame[n][:SAMPLE_ROWS], object)))}
    return Table(header, read, "row", blank)


def parquet_table(stream: IO[bytes]) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(
        stream if isinstance(stream, io.BufferedReader) else io.BytesIO(stream.read())
    )

    def read(names: list[str]) -> Iterator[Batch]:
        start = 1
        for batch in file.iter_batches(ROWS_PER_BATCH, columns=list(set(names)), use_threads=False):
            columns = [
                # NumPy is faster, but would turn integer ids into floats beside a null.
                column.to_pylist()
                if pa.types.is_nested(column.type)
                or (column.null_count and pa.types.is_integer(column.type))
                else _plain(column, name).tolist()
                for name, column in ((name, batch[name]) for name in names)
            ]
            yield Batch(range(start, start + len(batch)), columns)
            start += len(batch)

    return Table(file.schema_arrow.names, read, "row")


def workbook_table(stream: IO[bytes], reading: Reading) -> Table:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
    if reading.sheet is not None and reading.sheet not in book.sheet_names:
        raise DataError(f"There is no sheet {reading.sheet!r}. The sheets are: {book.sheet_names}.")
    sheets = {}
    for name in book.sheet_names if reading.sheet is None else [reading.sheet]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        sheets[name] = list(enumerate(sheet.to_python(), 1 + (sheet.start or (0, 0))[0]))
    scores = {
        name: max((header_score(cells, reading) for _, cells in rows[:HEADER_WITHIN]), default=0)
        for name, rows in sheets.items()
    }
    if len(fitting := [name for name in sheets if scores[name] >= len(reading.required)]) > 1:
        raise DataError(
            f"Sheets {fitting} could each hold the reviews. Choose with sheet=NAME (--sheet NAME)."
        )
    best = max(sheets, key=lambda name: (scores[name], len(sheets[name])))
    return row_table(iter(sheets[best]), reading, "row")
