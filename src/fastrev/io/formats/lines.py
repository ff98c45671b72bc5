"""Decodes a stream of bytes into blocks of whole lines."""

import codecs
import io
from collections.abc import Generator, Iterator
from itertools import chain, islice, repeat
from typing import IO, Any, NamedTuple

import numpy as np

from fastrev._utils.ahead import made_ahead
from fastrev._utils.arrays import Int64s
from fastrev.errors import DataError

LONGEST_RECORD = 4 << 20
BYTE_ORDER_MARK = "\ufeff"
NEWLINE = ord("\n")
# Small blocks let the threads start early. The later ones are larger, which costs less in all.
CHARACTERS_PER_BLOCK = 1 << 19
_N_SMALL_BLOCKS = 16
# Python parses a file of fewer bytes than this in less time than Arrow takes to load.
SMALLEST_FILE_FOR_ARROW = 1 << 16
_USUAL_ENCODINGS = ("utf-8", "cp1252", "utf-16")


class Block(NamedTuple):
    """Consecutive whole lines."""

    first_line: int
    """The number of the first of them, counted from 1."""
    data: bytes
    """The lines in UTF-8. Each ends in a newline."""

    def lines(self, most: int = -1) -> list[str]:
        """The lines without their ends, or only the first `most` of them."""
        if most < 0:
            return self.data.decode().split("\n")[:-1]
        return [line[:-1].decode() for line in islice(io.BytesIO(self.data), most)]

    def after(self, n_lines: int) -> "Block":
        """The block without its first lines."""
        if not n_lines:
            return self
        return Block(self.first_line + n_lines, self.data.split(b"\n", n_lines)[-1])

    def cut_at(self, line_numbers: Int64s) -> Iterator["Block"]:
        """The block in pieces, of which the later ones start at these lines."""
        line_ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == NEWLINE)
        cuts = (line_ends[line_numbers - self.first_line - 1] + 1).tolist()
        first_lines = [self.first_line, *line_numbers.tolist()]
        for first_line, start, stop in zip(first_lines, [0, *cuts], [*cuts, None], strict=True):
            yield Block(first_line, self.data[start:stop])

    def without_marks(self) -> "Block":
        """The block without the byte order marks that joining files leaves before a line."""
        mark = codecs.BOM_UTF8
        if mark[:1] not in self.data:  # One byte is much faster to look for than three.
            return self
        return Block(self.first_line, self.data.removeprefix(mark).replace(b"\n" + mark, b"\n"))

    def is_a_small_file(self) -> bool:
        """Whether this, if it is a file's first block, is too little to be worth loading Arrow."""
        return len(self.data) < SMALLEST_FILE_FOR_ARROW


def arrow_input(data: bytes) -> Any:
    """A copy of the bytes, for Arrow to parse.

    Arrow's threads may be the last to let go of their input. If Python owned it and were already
    shutting down, that would abort the process.
    """
    import pyarrow as pa

    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return pa.BufferReader(buffer)


def read_blocks(stream: IO[bytes], encoding: str) -> Generator[Block, None, None]:
    """The decoded text, a block at a time, with every kind of line end turned into a newline."""
    with io.TextIOWrapper(stream, encoding) as text:
        try:
            yield from made_ahead(_blocks(text))
        except UnicodeError as error:
            raise _wrong_encoding_error(encoding, error) from None


def _blocks(text: IO[str]) -> Iterator[Block]:
    first_line = 1
    sizes = chain(repeat(CHARACTERS_PER_BLOCK, _N_SMALL_BLOCKS), repeat(4 * CHARACTERS_PER_BLOCK))
    while characters := text.read(next(sizes)):
        # A block is shorter than the limit, so only its last line can pass it.
        n_unfinished = len(characters) - 1 - characters.rfind("\n")
        if n_unfinished:
            rest = text.readline(LONGEST_RECORD + 1).removesuffix("\n")
            if n_unfinished + len(rest) > LONGEST_RECORD:
                raise too_long_error(first_line + characters.count("\n"))
            characters += f"{rest}\n"
        if first_line == 1:
            characters = characters.removeprefix(BYTE_ORDER_MARK)
        data = characters.encode()
        yield Block(first_line, data)
        first_line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE))


def numbered_lines(blocks: Iterator[Block]) -> Iterator[tuple[int, str]]:
    """Each line of the blocks, with its number."""
    for block in blocks:
        yield from enumerate(block.lines(), block.first_line)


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
