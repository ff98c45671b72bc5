"""Reads Parquet files."""

import functools
import io
import os
from collections.abc import Callable, Generator
from typing import IO, Any

from fastrev._utils.ahead import made_ahead
from fastrev.data.cells import as_list, from_arrow
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.io.formats.lines import arrow_input
from fastrev.io.records import RecordBatch, RecordSource, Wanted

PARQUET_SIGNATURE = b"PAR1"
_ROWS_PER_BATCH = 1 << 15
_ROWS_PER_BATCH_OF_LISTS = 1 << 11  # since one cell may hold thousands of numbers
# A column is read this many bytes at a time, and not a whole row group at once.
_BUFFER_BYTES = 1 << 20


def parquet_source(stream: IO[bytes], close_later: Callable[[Any], Any]) -> RecordSource:
    """The rows of a Parquet file. `close_later` takes a context that must last while it is read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Parquet is read out of order, so a stream that is not a plain file is first read into memory.
    is_plain = isinstance(stream, io.BufferedReader) and os.path.isfile(stream.name)
    source = pa.OSFile(stream.name) if is_plain else arrow_input(stream.read())
    file = pq.ParquetFile(close_later(source), buffer_size=_BUFFER_BYTES, pre_buffer=False)
    header = file.schema_arrow.names

    @functools.cache
    def sample(name: str) -> list[Any]:
        if header.count(name) > 1:
            return []
        batch = next(file.iter_batches(SAMPLE_ROWS, columns=[name], use_threads=False), None)
        return [] if batch is None else as_list(from_arrow(batch[name]))

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        names = wanted().columns
        first_row = 1
        has_lists = any(pa.types.is_nested(f.type) for f in file.schema_arrow if f.name in names)
        n_rows = _ROWS_PER_BATCH_OF_LISTS if has_lists else _ROWS_PER_BATCH
        batches = file.iter_batches(n_rows, columns=names, use_threads=False)
        for batch in made_ahead(batches):
            positions = range(first_row, first_row + len(batch))
            yield RecordBatch(positions, {name: from_arrow(batch[name]) for name in names})
            first_row += len(batch)

    return RecordSource(header, sample, read, unit="row")
