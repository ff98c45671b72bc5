"""Reads SNAP's format, in which a review is a block of lines such as `review/score: 4.0`."""

import codecs
import re
from collections.abc import Iterator

from fastrev.io.formats.dicts import NumberedRecord, dict_source
from fastrev.io.formats.lines import LONGEST_RECORD, Block, numbered_lines, too_long_error
from fastrev.io.records import BrokenRows, RecordSource

SNAP_ENCODING = "latin-1"
# What UTF-8's byte order mark becomes in that encoding.
_MISREAD_MARK = codecs.BOM_UTF8.decode(SNAP_ENCODING)
_FIELD = re.compile(r"(?P<key>(?:product|review|beer|wine|user)/\w+):(?P<value>.*)")


def starts_like_snap(head: bytes) -> bool:
    """Whether a file with these first bytes begins with a field, after any blank lines."""
    text = head.decode(SNAP_ENCODING).lstrip(_MISREAD_MARK + " \r\n")
    return _FIELD.match(text) is not None


def is_snap_line(line: str) -> bool:
    """Whether this line is a field."""
    return _FIELD.match(line.removeprefix(_MISREAD_MARK)) is not None


def snap_source(blocks: Iterator[Block], broken: BrokenRows) -> RecordSource:
    """The records of a file in SNAP's format, with their keys as the columns."""
    return dict_source(_records(blocks, broken))


def _records(blocks: Iterator[Block], broken: BrokenRows) -> Iterator[NumberedRecord]:
    """A field opens a new record if it follows a blank line, or if its key has been seen already.

    A line that has no key continues the value before it.
    """
    fields: dict[str, list[str]] = {}  # the lines of each value of the current record
    value_lines: list[str] | None = None
    first_line = 0
    n_characters = 0
    follows_a_blank = False
    for number, line in numbered_lines(blocks):
        line = line.strip()
        if not line:
            follows_a_blank = True
            continue
        field = _FIELD.match(line.removeprefix(_MISREAD_MARK))
        if field:
            key, value = field.groups()
            if fields and (follows_a_blank or key in fields):
                yield first_line, _joined(fields)
                fields = {}
            if not fields:
                first_line = number
                n_characters = 0
            value_lines = [value.strip()]
            fields[key] = value_lines
        elif value_lines is None:
            broken.add("outside any record", number)
        else:
            value_lines.append(line)
        follows_a_blank = False
        n_characters += len(line)
        if n_characters > LONGEST_RECORD:
            raise too_long_error(first_line)
    if fields:
        yield first_line, _joined(fields)


def _joined(fields: dict[str, list[str]]) -> dict[str, str]:
    return {key: " ".join(lines) for key, lines in fields.items()}
