"""Reads Parquet files."""

import io
from collections.abc import Iterator
from typing import IO, Any, cast

from fastrev.io.formats.data_frames import numpy_column
from fastrev.io.records import ROWS_PER_BATCH, RecordBatch, RecordSource

PARQUET_SIGNATURE = b"PAR1"


def _cells(column: Any, name: str) -> list[Any]:
    """An Arrow array as a list of Python values."""
    import pyarrow as pa

    # Going through NumPy is faster, but beside a null it would turn integer ids into floats.
    has_integers_and_nulls = column.null_count and pa.types.is_integer(column.type)
    if has_integers_and_nulls or pa.types.is_nested(column.type):
        return cast(list[Any], column.to_pylist())
    return cast(list[Any], numpy_column(column, name).tolist())


def parquet_source(stream: IO[bytes]) -> RecordSource:
    """The rows of a Parquet file."""
    import pyarrow.parquet as pq

    # Parquet is read out of order, so a stream that is not a plain file is first read into memory.
    if not isinstance(stream, io.BufferedReader):
        stream = io.BytesIO(stream.read())
    file = pq.ParquetFile(stream)

    def read(names: list[str]) -> Iterator[RecordBatch]:
        first_row = 1
        for batch in file.iter_batches(ROWS_PER_BATCH, columns=names, use_threads=False):
            positions = range(first_row, first_row + len(batch))
            yield RecordBatch(positions, [_cells(batch[name], name) for name in names])
            first_row += len(batch)

    return RecordSource(file.schema_arrow.names, read, unit="row")
