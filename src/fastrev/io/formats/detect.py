"""Tells a file's format from its first bytes, whatever its name, and opens it with that parser."""

import contextlib
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, cast

from fastrev._utils.files import shows_damage
from fastrev.errors import DataError, FastrevError
from fastrev.io.formats.delimited import delimited_source
from fastrev.io.formats.json_records import is_json_line, json_source
from fastrev.io.formats.lines import text_blocks
from fastrev.io.formats.parquet import PARQUET_SIGNATURE, parquet_source
from fastrev.io.formats.snap import SNAP_ENCODING, is_snap_line, snap_source, starts_like_snap
from fastrev.io.formats.votes import is_vote_line, votes_source
from fastrev.io.formats.workbook import WORKBOOK_SIGNATURES, workbook_source
from fastrev.io.parts import Part
from fastrev.io.records import ReadContext, RecordSource

_HEAD_BYTES = 512
_FIRST_LINE_CHARACTERS = 10_000
_COMMENTS_ABOVE_JSON = re.compile(r"\A(?:\s*+(?://|#).*+)++(?=\s*+[{\[])")


@contextlib.contextmanager
def open_part(part: Part, context: ReadContext) -> Iterator[RecordSource]:
    """Open a file of any format.

    Whatever goes wrong with the file inside the block becomes a `DataError` that names it.
    """
    try:
        with part.open() as stream, contextlib.ExitStack() as cleanup:
            yield _source(stream, context, cleanup)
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


def _source(stream: IO[bytes], context: ReadContext, cleanup: contextlib.ExitStack) -> RecordSource:
    head = cast(io.BufferedReader, stream).peek(_HEAD_BYTES)[:_HEAD_BYTES]
    if head.startswith(PARQUET_SIGNATURE):
        return parquet_source(stream)
    if head.startswith(WORKBOOK_SIGNATURES):
        return workbook_source(stream, context)
    usual_encoding = SNAP_ENCODING if starts_like_snap(head) else "utf-8"
    blocks = text_blocks(stream, context.encoding or usual_encoding)
    cleanup.callback(blocks.close)
    return _text_source(blocks, context)


def _text_source(blocks: Iterator[str], context: ReadContext) -> RecordSource:
    """Choose the parser for a text file by its first line."""
    first_block = _COMMENTS_ABOVE_JSON.sub(_blank_lines, next(blocks, ""))
    first_line = first_block.lstrip()[:_FIRST_LINE_CHARACTERS].partition("\n")[0]
    if "\0" in first_line:
        raise DataError(
            "This is not text in UTF-8. If it is a tar archive, unpack it; if it is UTF-16, "
            "pass encoding='utf-16-le' (--encoding utf-16-le)."
        )
    all_blocks = chain([first_block], blocks)
    if is_snap_line(first_line):
        return snap_source(all_blocks, context.broken)
    if is_json_line(first_line):
        return json_source(first_block, all_blocks, context.broken)
    if is_vote_line(first_line):
        return votes_source(all_blocks, context.broken)
    return delimited_source(first_block, all_blocks, context)


def _blank_lines(comments: re.Match[str]) -> str:
    """As many blank lines as the comments take, so that the later lines keep their numbers."""
    return "\n" * comments[0].count("\n")
