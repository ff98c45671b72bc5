"""Decodes a stream of bytes into blocks of text, and cuts those into numbered lines."""

import codecs
import io
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, NamedTuple

from fastrev.errors import DataError

LONGEST_RECORD = 4 << 20
BYTE_ORDER_MARK = "\ufeff"
_CHARACTERS_PER_BLOCK = 1 << 21
_USUAL_ENCODINGS = ("utf-8", "cp1252", "utf-16")


class LineBlock(NamedTuple):
    """Consecutive whole lines, without their line ends."""

    first_number: int
    """The line number of the first of them, counted from 1."""
    lines: list[str]


def text_blocks(stream: IO[bytes], encoding: str) -> Generator[str, None, None]:
    """The decoded text, a block at a time, with every kind of line end turned into a newline."""
    # A second thread decompresses and decodes the next block while this one is parsed.
    with io.TextIOWrapper(stream, encoding) as text, ThreadPoolExecutor(1) as thread:
        try:
            block = text.read(_CHARACTERS_PER_BLOCK).removeprefix(BYTE_ORDER_MARK)
            while block:
                next_block = thread.submit(text.read, _CHARACTERS_PER_BLOCK)
                yield block
                block = next_block.result()
        except UnicodeError as error:
            raise _wrong_encoding_error(encoding, error) from None


def line_blocks(blocks: Iterator[str]) -> Iterator[LineBlock]:
    """Cut blocks of text into whole lines, many at a time."""
    number = 1
    unfinished = ""
    for block in blocks:
        lines = block.split("\n")
        lines[0] = unfinished + lines[0]
        # A block is shorter than the limit, so only a line that spans blocks can pass it.
        if len(lines[0]) > LONGEST_RECORD:
            raise too_long_error(number)
        unfinished = lines.pop()
        yield LineBlock(number, lines)
        number += len(lines)
    yield LineBlock(number, [unfinished])


def numbered_lines(blocks: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Cut blocks of text into lines, and give each with its number."""
    for block in line_blocks(blocks):
        yield from enumerate(block.lines, block.first_number)


def first_lines(text: str, n_lines: int) -> list[str]:
    """Those of a text's first `n_lines` lines that are not blank."""
    lines = text.split("\n", maxsplit=n_lines)[:n_lines]
    return [line for line in lines if line.strip()]


def too_long_error(line: int) -> DataError:
    """The error for a record that starts at this line and is longer than `LONGEST_RECORD`."""
    return DataError(
        f"The record at line {line:,} is past the limit of {LONGEST_RECORD:,} characters."
    )


def _wrong_encoding_error(encoding: str, error: UnicodeError) -> DataError:
    tried = codecs.lookup(encoding).name
    untried = [name for name in _USUAL_ENCODINGS if name != tried]
    reason = getattr(error, "reason", error)
    return DataError(
        f"The file is not {encoding} text ({reason}). Save it as UTF-8, or name its encoding, as "
        f"in encoding={untried[0]!r} (--encoding {untried[0]}) or {untried[1]}."
    )
