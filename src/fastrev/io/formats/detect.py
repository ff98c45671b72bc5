"""Tells a file's format from its first bytes, whatever its name."""

import contextlib
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, cast

from fastrev._utils.files import shows_damage
from fastrev.errors import DataError, FastrevError
from fastrev.io.formats.columnar import parquet_table, workbook_table
from fastrev.io.formats.delimited import delimited_table
from fastrev.io.formats.json_records import json_table
from fastrev.io.formats.plain_records import SNAP_FIELD, VOTE, snap_records, vote_records
from fastrev.io.parts import Part, text_blocks
from fastrev.io.records import Reading, Table, in_batches, record_table

# Comment lines above JSON are blanked, which keeps the line numbers.
_REMARKS = re.compile(r"\A(?:\s*+(?://|#).*+)++(?=\s*+[{\[])")
_WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def _table(stream: IO[bytes], reading: Reading, opened: contextlib.ExitStack) -> Table:
    head = cast(io.BufferedReader, stream).peek(512)[:512]
    if head.startswith(b"PAR1"):
        return parquet_table(stream)
    if head.startswith(_WORKBOOK_SIGNATURES):
        return workbook_table(stream, reading)
    is_snap = SNAP_FIELD.match(head.decode("latin-1").lstrip("ï»¿ \r\n"))
    blocks = text_blocks(stream, reading.encoding or ("latin-1" if is_snap else "utf-8"))
    opened.callback(blocks.close)
    start = _REMARKS.sub(lambda lines: "\n" * lines[0].count("\n"), next(blocks, ""))
    opening = start.lstrip()[:10_000].partition("\n")[0]
    if "\0" in opening:
        raise DataError(
            "This is not text in UTF-8. If it is a tar archive, unpack it; if it is UTF-16, "
            "pass encoding='utf-16-le' (--encoding utf-16-le)."
        )
    if SNAP_FIELD.match(opening.removeprefix("ï»¿")):
        return record_table(in_batches(snap_records(chain([start], blocks), reading.broken)))
    if opening.startswith("{") or opening.replace(" ", "")[:2] in ("[", "[{", "[]", "[["):
        return json_table(start, blocks, reading.broken)
    if VOTE.fullmatch(opening):
        return record_table(in_batches(vote_records(chain([start], blocks), reading.broken)))
    return delimited_table(start, blocks, reading)


@contextlib.contextmanager
def open_table(part: Part, reading: Reading) -> Iterator[Table]:
    """Whatever goes wrong with the file inside the block is a DataError that names it."""
    try:
        with part.open() as stream, contextlib.ExitStack() as opened:
            yield _table(stream, reading, opened)
    except DataError as error:
        raise DataError(f"{part.name}: {error}") from None
    except (FastrevError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"{part.name}: {error.strerror}.") from error
        if shows_damage(error):
            raise DataError(f"{part.name}: The file is cut off or damaged ({error}).") from error
        raise
