"""JSON lines, Python-literal lines and whole JSON documents."""

import ast
import dataclasses
import json
import re
import warnings
from collections.abc import Iterator
from itertools import chain, compress
from typing import Any

import orjson

from fastrev._kernels.common.codes import pick_fields
from fastrev.errors import DataError
from fastrev.io.parts import line_blocks
from fastrev.io.records import ROWS_PER_BATCH, Batch, BrokenRows, Table, in_batches, record_table

DEEPEST_NESTING = 100
LONGEST_DOCUMENT = 1 << 29
_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[\[\]{}()]""")


def _refuse_deep_nesting(text: str, where: str) -> None:
    if sum(map(text.count, "[{(")) <= DEEPEST_NESTING:
        return
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if depth > DEEPEST_NESTING:
            raise DataError(f"{where} is nested past the limit of {DEEPEST_NESTING} levels.")


def _parse_loosely(text: str, where: str) -> Any:
    """What strict JSON refuses: NaN, lone surrogates, raw tabs, and Python literals. Else None."""
    _refuse_deep_nesting(text, where)
    try:
        return json.loads(text, strict=False)
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes in the text
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _record(line: str, number: int, broken: BrokenRows) -> dict[str, Any] | None:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        if not (line := line.strip("\ufeff\x1a\x1e\t ,")):
            return None
        record = _parse_loosely(line, f"Line {number:,}")
    if type(record) is not dict:
        broken.add("not a JSON object", number)
        return None
    return record


def _line_batch(first: int, lines: list[str], names: list[str], broken: BrokenRows) -> Batch:
    columns, refused = pick_fields(lines, names, orjson.loads)
    places = list(range(first, first + len(lines)))
    for at in refused:
        record = _record(lines[at], first + at, broken)
        places[at] *= record is not None
        for name, column in zip(names, columns, strict=True):
            column[at] = record.get(name) if record else None
    if refused:
        columns = [list(compress(column, places)) for column in columns]
    return Batch(list(filter(None, places)), columns)


def _lines_table(blocks: Iterator[str], broken: BrokenRows) -> Table:
    """The first lines are parsed whole to find the columns, and the rest for those wanted."""
    remaining = line_blocks(blocks)
    opening: list[tuple[int, dict[str, Any]]] = []
    while len(opening) < ROWS_PER_BATCH and (block := next(remaining, None)):
        records = ((n, _record(line, n, broken)) for n, line in enumerate(block[1], block[0]))
        opening += [(number, record) for number, record in records if record is not None]
    table = record_table(in_batches(opening))

    def read(names: list[str]) -> Iterator[Batch]:
        yield from table.batches(names)
        yield from (_line_batch(*block, names, broken) for block in remaining)

    return dataclasses.replace(table, batches=read)


def _document_rows(document: Any) -> list[Any]:
    """The rows of a list, of an object around one list, or of an object of columns."""
    while isinstance(document, dict):
        inner = [value for value in document.values() if isinstance(value, dict | list) and value]
        lists = [v for v in inner if isinstance(v, list) and isinstance(v[0], dict)]
        if len(lists) == 1 or len(inner) == 1:
            document = (lists or inner)[0]
        elif not lists and len(inner) == len(document) and len(set(map(len, inner))) == 1:
            columns = [v.values() if isinstance(v, dict) else v for v in inner]
            return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
        else:
            break
    if not isinstance(document, list):
        raise DataError("The JSON document does not hold exactly one list of records.")
    return document


def _document_records(blocks: Iterator[str], broken: BrokenRows) -> Iterator[tuple[int, Any]]:
    pieces, size = [], 0
    for block in blocks:
        pieces.append(block)
        if (size := size + len(block)) > LONGEST_DOCUMENT:
            limit = f"{LONGEST_DOCUMENT:,} characters"
            raise DataError(f"A JSON document is limited to {limit}. Write one record a line.")
    text = "".join(pieces).strip()
    _refuse_deep_nesting(text[:100_000], "The document")
    # Pretty-printed records may follow one another with no list around them.
    decoder, values, at = json.JSONDecoder(strict=False), [], 0
    gap = re.compile(r"[\s,\x1a]*")
    try:
        while at < len(text):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
            at += len(match[0]) if (match := gap.match(text, at)) else 0
    except RecursionError:
        raise DataError(
            f"The document is nested past the limit of {DEEPEST_NESTING} levels."
        ) from None
    except ValueError as error:
        raise DataError(f"The JSON is cut off or damaged: {error}.") from None
    for number, row in enumerate(_document_rows(values[0]) if len(values) == 1 else values, 1):
        if isinstance(row, dict):
            yield number, row
        else:
            broken.add("not a JSON object", number)


def _has_a_record_a_line(start: str) -> bool:
    lines = [line for line in start.split("\n", 20)[:20] if line.strip()]
    if lines[0].lstrip().startswith("["):
        return False
    if len(lines) > 1:
        return any(line[0] == "{" and line.rstrip(" \t,")[-1] == "}" for line in lines) or (
            lines[0].rstrip().endswith("}")
        )
    # A lone line is one record if it has several plain values, and else a wrapper around them.
    record = _parse_loosely(lines[0], "Line 1") if lines[0].rstrip().endswith("}") else None
    values = list(record.values()) if isinstance(record, dict) else []
    wraps = any(
        isinstance(v, list) and v and isinstance(v[0], dict) and len(v[0]) > 2 for v in values
    )
    return not wraps and sum(not isinstance(value, dict | list) for value in values) > 1


def json_table(start: str, blocks: Iterator[str], broken: BrokenRows) -> Table:
    blocks = chain([start], blocks)
    if _has_a_record_a_line(start):
        return _lines_table(blocks, broken)
    return record_table(in_batches(_document_records(blocks, broken)), "record")
