"""Reads a whole JSON document, and tells one from a file that has a record on each line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fastrev.errors import DataError
from fastrev.io.formats.dicts import NumberedRecord, dict_source
from fastrev.io.formats.json_loose import (
    NOT_AN_OBJECT,
    parse_loosely,
    refuse_deep_nesting,
    too_deep_error,
)
from fastrev.io.formats.lines import Block
from fastrev.io.records import BrokenRows, RecordSource

LONGEST_DOCUMENT = 1 << 29
# Whether a file has a record a line is judged from this many lines.
_LINES_SEARCHED = 20
# A document's nesting is checked in this many characters. Past them, Python's own limit holds.
_CHARACTERS_CHECKED_FOR_NESTING = 100_000
# \x1a is the end-of-file mark of DOS.
_BETWEEN_VALUES = re.compile(r"[\s,\x1a]+")


def is_json_line(first_line: str) -> bool:
    """Whether a file that begins with this line is JSON, and not, say, a title in brackets."""
    start = first_line.replace(" ", "")
    return start == "[" or start.startswith(("{", "[{", "[]", "[["))


def has_a_record_a_line(top_lines: list[str]) -> bool:
    """Whether JSON that begins with these lines, none of them blank, has a record on each."""
    lines = top_lines[:_LINES_SEARCHED]
    if lines[0].lstrip().startswith("["):
        return False
    first_is_closed = lines[0].rstrip().endswith("}")
    if len(lines) == 1:
        return first_is_closed and _is_one_record(parse_loosely(lines[0], "Line 1"))
    return first_is_closed or any(map(_is_a_whole_object, lines))


def _is_a_whole_object(line: str) -> bool:
    return line.startswith("{") and line.rstrip(" \t,").endswith("}")


def _is_one_record(document: Any) -> bool:
    """Whether a file's only line is a record itself, rather than a wrapper around the records.

    A record has several plain values, and no list of objects with enough fields to be reviews.
    """
    if not isinstance(document, dict):
        return False
    values = document.values()
    if any(_is_list_of_objects(value) and len(value[0]) > 2 for value in values):
        return False
    plain_values = [value for value in values if not isinstance(value, dict | list)]
    return len(plain_values) > 1


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)


def document_source(blocks: Iterator[Block], broken: BrokenRows) -> RecordSource:
    """The records of a document."""
    return dict_source(_document_records(blocks, broken), unit="record")


def _document_records(blocks: Iterator[Block], broken: BrokenRows) -> Iterator[NumberedRecord]:
    values = _parse_values(_whole_text(blocks))
    # Pretty-printed records may follow one another with no list around them.
    rows = _document_rows(values[0]) if len(values) == 1 else values
    for number, row in enumerate(rows, 1):
        if isinstance(row, dict):
            yield number, row
        else:
            broken.add(NOT_AN_OBJECT, number)


def _whole_text(blocks: Iterator[Block]) -> str:
    pieces = []
    n_characters = 0
    for block in blocks:
        pieces.append(block.data.decode())
        n_characters += len(pieces[-1])
        if n_characters > LONGEST_DOCUMENT:
            limit = f"{LONGEST_DOCUMENT:,} characters"
            raise DataError(f"A JSON document is limited to {limit}. Write one record a line.")
    return "".join(pieces).strip()


def _parse_values(text: str) -> list[Any]:
    """All the JSON values that follow one another in the text."""
    refuse_deep_nesting(text[:_CHARACTERS_CHECKED_FOR_NESTING], "The document")
    decoder = json.JSONDecoder(strict=False)
    values = []
    offset = 0
    try:
        while offset < len(text):
            value, offset = decoder.raw_decode(text, offset)
            values.append(value)
            gap = _BETWEEN_VALUES.match(text, offset)
            if gap:
                offset = gap.end()
    except RecursionError:
        raise too_deep_error("The document") from None
    except ValueError as error:
        raise DataError(f"The JSON is cut off or damaged: {error}.") from None
    return values


def _document_rows(document: Any) -> list[Any]:
    """The rows of a list, of objects wrapped around one list, or of an object of columns."""
    while isinstance(document, dict):
        nested = [value for value in document.values() if isinstance(value, dict | list) and value]
        record_lists = list(filter(_is_list_of_objects, nested))
        if len(record_lists) == 1:
            document = record_lists[0]
        elif len(nested) == 1:
            document = nested[0]
        else:
            is_all_columns = not record_lists and len(nested) == len(document)
            lengths = set(map(len, nested))
            if is_all_columns and len(lengths) == 1:
                return _rows_of_columns(document)
            break
    if not isinstance(document, list):
        raise DataError("The JSON document does not hold exactly one list of records.")
    return document


def _rows_of_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Each column is a list, or an object from row labels to values, as pandas writes it."""
    columns = [
        column.values() if isinstance(column, dict) else column for column in document.values()
    ]
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
