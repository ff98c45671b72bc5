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
from fastrev.io.formats.foreign import refuse_foreign_format
from fastrev.io.formats.json_documents import document_source, has_a_record_a_line, is_json_line
from fastrev.io.formats.json_lines import json_lines_source
from fastrev.io.formats.lines import Block, read_blocks
from fastrev.io.formats.parquet import PARQUET_SIGNATURE, parquet_source
from fastrev.io.formats.snap import SNAP_ENCODING, is_snap_line, snap_source, starts_like_snap
from fastrev.io.formats.votes import is_vote_line, votes_source
from fastrev.io.formats.workbook import WORKBOOK_SIGNATURES, workbook_source
from fastrev.io.parts import Part
from fastrev.io.records import ReadContext, RecordSource

_HEAD_BYTES = 512
_FIRST_LINE_CHARACTERS = 10_000
_LINES_SEARCHED = 100
_BLANK_LINES = re.compile(rb"(?:[ \t]*+\n)*+")
_COMMENTS_ABOVE_JSON = re.compile(rb"(?:[ \t]*+(?:(?://|#).*+)?\n)*+(?=\s*+[{\[])")


@contextlib.contextmanager
def open_part(part: Part, context: ReadContext) -> Iterator[RecordSource]:
    """Open a file of any format.

    Whatever goes wrong with the file inside the block becomes a `DataError` that names it.
    """
    try:
        with part.open() as stream, contextlib.ExitStack() as cleanup:
            yield _source(stream, context, cleanup)
    except DataError as error:
        raise type(error)(f"{part.name}: {error}") from None
    except (FastrevError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"{part.name}: {error.strerror}.") from error
        if shows_damage(error) or isinstance(error, UnicodeError):
            raise DataError(f"{part.name}: The file is cut off or damaged ({error}).") from error
        raise


def _source(stream: IO[bytes], context: ReadContext, cleanup: contextlib.ExitStack) -> RecordSource:
    head = cast(io.BufferedReader, stream).peek(_HEAD_BYTES)[:_HEAD_BYTES]
    if head.startswith(PARQUET_SIGNATURE):
        return parquet_source(stream, cleanup.enter_context)
    if head.startswith(WORKBOOK_SIGNATURES):
        return workbook_source(stream, context)
    refuse_foreign_format(head)
    usual_encoding = SNAP_ENCODING if starts_like_snap(head) else "utf-8"
    blocks = read_blocks(stream, context.options.encoding or usual_encoding)
    cleanup.callback(blocks.close)
    return _text_source(blocks, context)


def _text_source(blocks: Iterator[Block], context: ReadContext) -> RecordSource:
    """Choose the parser for a text file by its first line."""
    first_block = next((block for block in blocks if not block.data.isspace()), Block(1, b""))
    first_block = _without_start(first_block, _BLANK_LINES)
    uncommented = _without_start(first_block, _COMMENTS_ABOVE_JSON)
    top_lines = [line for line in uncommented.lines(_LINES_SEARCHED) if line.strip()]
    first_line = top_lines[0].lstrip()[:_FIRST_LINE_CHARACTERS] if top_lines else ""
    if "\0" in first_line:
        raise DataError(
            "This is not text in UTF-8. If it is a tar archive, unpack it; if it is UTF-16, "
            "pass encoding='utf-16-le' (--encoding utf-16-le)."
        )
    if is_json_line(first_line):
        if has_a_record_a_line(top_lines):
            return json_lines_source(uncommented, blocks, context.broken)
        return document_source(chain([uncommented], blocks), context.broken)
    if is_snap_line(first_line):
        return snap_source(chain([first_block], blocks), context.broken)
    if is_vote_line(first_line):
        return votes_source(chain([first_block], blocks), context.broken)
    return delimited_source(first_block, blocks, context)


def _without_start(block: Block, lines: re.Pattern[bytes]) -> Block:
    """The block without the lines that the pattern matches at its start."""
    match = lines.match(block.data)
    if match is None or not match.end():
        return block
    return Block(block.first_line + match[0].count(b"\n"), block.data[match.end() :])
