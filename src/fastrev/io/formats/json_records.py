"""Reads JSON lines, lines of Python literals, and whole JSON documents."""

import ast
import dataclasses
import json
import re
import warnings
from collections.abc import Iterator
from itertools import compress
from typing import Any

import orjson

from fastrev._kernels.common.codes import pick_fields
from fastrev.errors import DataError
from fastrev.io.formats.lines import BYTE_ORDER_MARK, LineBlock, first_lines, line_blocks
from fastrev.io.records import (
    ROWS_PER_BATCH,
    BrokenRows,
    NumberedRecord,
    RecordBatch,
    RecordSource,
    dict_source,
)

DEEPEST_NESTING = 100
LONGEST_DOCUMENT = 1 << 29
# Whether a file has a record a line is judged from this many lines.
_LINES_SEARCHED = 20
# A document's nesting is checked in this many characters. Past them, Python's own limit holds.
_CHARACTERS_CHECKED_FOR_NESTING = 100_000
_NOT_AN_OBJECT = "not a JSON object"

_OPENING_BRACKETS = "[{("
_CLOSING_BRACKETS = "]})"
# Strings are matched too, so that the brackets inside them are not counted.
_STRING_OR_BRACKET = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?'  # a string in double quotes
    r"|'(?:[^'\\]++|\\.)*+'?"  # a string in single quotes
    r"|[\[\]{}()]"
)
# \x1a is the end-of-file mark of DOS, and \x1e separates the records of a JSON text sequence.
_AROUND_A_LINE = BYTE_ORDER_MARK + "\x1a\x1e\t ,"
_BETWEEN_VALUES = re.compile(r"[\s,\x1a]+")


def is_json_line(first_line: str) -> bool:
    """Whether a file that begins with this line is JSON, and not, say, a title in brackets."""
    start = first_line.replace(" ", "")
    return start == "[" or start.startswith(("{", "[{", "[]", "[["))


def json_source(first_block: str, blocks: Iterator[str], broken: BrokenRows) -> RecordSource:
    """The records of JSON in any form. `blocks` is the whole text, starting with `first_block`."""
    if _has_a_record_a_line(first_block):
        return _lines_source(blocks, broken)
    return dict_source(_document_records(blocks, broken), unit="record")


def _has_a_record_a_line(first_block: str) -> bool:
    lines = first_lines(first_block, _LINES_SEARCHED)
    if lines[0].lstrip().startswith("["):
        return False
    first_is_closed = lines[0].rstrip().endswith("}")
    if len(lines) == 1:
        return first_is_closed and _is_one_record(_parse_loosely(lines[0], "Line 1"))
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


# Parsing what is not strict JSON


def _parse_loosely(text: str, where: str) -> Any:
    """Parse what strict JSON refuses: NaN, lone surrogates, raw tabs, and Python literals.

    Returns None if the text is none of those. `where` is what an error calls the text.
    """
    _refuse_deep_nesting(text, where)
    try:
        return json.loads(text, strict=False)
    except ValueError:
        pass
    try:
        # Python would warn of every unknown escape in a review.
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _refuse_deep_nesting(text: str, where: str) -> None:
    n_opening = sum(map(text.count, _OPENING_BRACKETS))
    if n_opening <= DEEPEST_NESTING:
        return
    depth = 0
    for match in _STRING_OR_BRACKET.finditer(text):
        token = match[0]
        if token in _OPENING_BRACKETS:
            depth += 1
        elif token in _CLOSING_BRACKETS:
            depth -= 1
        if depth > DEEPEST_NESTING:
            raise _too_deep_error(where)


def _too_deep_error(where: str) -> DataError:
    return DataError(f"{where} is nested past the limit of {DEEPEST_NESTING} levels.")


# One record a line


def _lines_source(blocks: Iterator[str], broken: BrokenRows) -> RecordSource:
    """The first records are kept whole, to find the columns. The rest give only those wanted."""
    remaining = line_blocks(blocks)
    first_records: list[NumberedRecord] = []
    for block in remaining:
        for number, line in enumerate(block.lines, block.first_number):
            record = _parse_line(line, number, broken)
            if record is not None:
                first_records.append((number, record))
        if len(first_records) >= ROWS_PER_BATCH:
            break
    beginning = dict_source(first_records)

    def read(names: list[str]) -> Iterator[RecordBatch]:
        yield from beginning.batches(names)
        for block in remaining:
            yield _parse_block(block, names, broken)

    return dataclasses.replace(beginning, batches=read)


def _parse_line(line: str, number: int, broken: BrokenRows) -> dict[str, Any] | None:
    """The line's record. It is None if the line is blank, or if it is broken and was logged."""
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        line = line.strip(_AROUND_A_LINE)
        if not line:
            return None
        record = _parse_loosely(line, f"Line {number:,}")
    if type(record) is not dict:
        broken.add(_NOT_AN_OBJECT, number)
        return None
    return record


def _parse_block(block: LineBlock, names: list[str], broken: BrokenRows) -> RecordBatch:
    """A kernel parses the lines that are strict JSON objects, and the others are parsed here."""
    columns, refused = pick_fields(block.lines, names, orjson.loads)
    positions = range(block.first_number, block.first_number + len(block.lines))
    if not refused:
        return RecordBatch(positions, columns)

    is_record = [True] * len(block.lines)
    for index in refused:
        record = _parse_line(block.lines[index], positions[index], broken)
        if record is None:
            is_record[index] = False
            continue
        for name, column in zip(names, columns, strict=True):
            column[index] = record.get(name)
    return RecordBatch(
        positions=list(compress(positions, is_record)),
        columns=[list(compress(column, is_record)) for column in columns],
    )


# A whole document


def _document_records(blocks: Iterator[str], broken: BrokenRows) -> Iterator[NumberedRecord]:
    values = _parse_values(_whole_text(blocks))
    # Pretty-printed records may follow one another with no list around them.
    rows = _document_rows(values[0]) if len(values) == 1 else values
    for number, row in enumerate(rows, 1):
        if isinstance(row, dict):
            yield number, row
        else:
            broken.add(_NOT_AN_OBJECT, number)


def _whole_text(blocks: Iterator[str]) -> str:
    pieces = []
    n_characters = 0
    for block in blocks:
        pieces.append(block)
        n_characters += len(block)
        if n_characters > LONGEST_DOCUMENT:
            limit = f"{LONGEST_DOCUMENT:,} characters"
            raise DataError(f"A JSON document is limited to {limit}. Write one record a line.")
    return "".join(pieces).strip()


def _parse_values(text: str) -> list[Any]:
    """All the JSON values that follow one another in the text."""
    _refuse_deep_nesting(text[:_CHARACTERS_CHECKED_FOR_NESTING], "The document")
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
        raise _too_deep_error("The document") from None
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
