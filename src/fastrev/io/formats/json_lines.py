"""Reads JSON lines and lines of Python literals.

Arrow parses a block if its records have the keys and types of those that Python parsed last. Any
other block goes to Python, and shows what to expect from then on.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson

from fastrev._utils.arrays import Int64s
from fastrev.data.cells import from_arrow
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.io.formats.dicts import Keys, NumberedRecord, dict_source
from fastrev.io.formats.json_loose import NOT_AN_OBJECT, parse_loosely
from fastrev.io.formats.lines import BYTE_ORDER_MARK, NEWLINE, Block, arrow_input, numbered_lines
from fastrev.io.records import BrokenRows, RecordBatch, RecordSource, Wanted, compact_positions

# \x1a is the end-of-file mark of DOS, and \x1e separates the records of a JSON text sequence.
_AROUND_A_LINE = BYTE_ORDER_MARK + "\x1a\x1e\t ,"
# orjson gives an integer of more than 64 bits as a float, which would lose an id's digits.
_LARGEST_INTEGER = 2.0**63
# Arrow makes a column of each nested key, so deep or wide objects are left to Python.
_DEEPEST_TYPE = 4
_MOST_KEYS = 200


def json_lines_source(
    first_block: Block, later_blocks: Iterator[Block], broken: BrokenRows
) -> RecordSource:
    """The records of a file that has one on each line."""
    blocks = chain([first_block], later_blocks)
    top_lines = enumerate(first_block.lines(SAMPLE_ROWS), first_block.first_line)
    sample = [] if first_block.is_a_small_file() else list(_records(top_lines, BrokenRows()))
    if not sample:
        return dict_source(_records(numbered_lines(blocks), broken))
    keys = Keys()
    keys.learn(sample)

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        parser = _ArrowParser(sample)
        for block in blocks:
            batch = parser.parse(block, wanted(), keys.header)
            if batch is None:
                records = list(_records(numbered_lines(iter([block])), broken))
                batch = keys.batch(records, wanted)
                parser = _ArrowParser(records)
            yield batch

    return RecordSource(keys.header, keys.sample, read, header_may_grow=True)


def _records(lines: Iterable[tuple[int, str]], broken: BrokenRows) -> Iterator[NumberedRecord]:
    """The record on each line. A line that is neither blank nor a record is logged."""
    for number, line in lines:
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            line = line.strip(_AROUND_A_LINE)
            if not line:
                continue
            record = parse_loosely(line, f"Line {number:,}")
        else:
            if type(record) is dict and _has_a_huge_float(record):
                record = parse_loosely(line, f"Line {number:,}")
        if type(record) is dict:
            yield number, record
        else:
            broken.add(NOT_AN_OBJECT, number)


def _has_a_huge_float(record: dict[str, Any]) -> bool:
    for value in record.values():  # noqa: SIM110 (a generator takes twice as long)
        if type(value) is float and abs(value) >= _LARGEST_INTEGER:
            return True
    return False


class _ArrowParser:
    """Parses blocks whose records are like some examples."""

    def __init__(self, examples: list[NumberedRecord]) -> None:
        self._examples = examples
        self._types: dict[str, Any] = {}

    def parse(self, block: Block, wanted: Wanted, header: list[str]) -> RecordBatch | None:
        """The wanted columns, or None if the block is irregular or may have a key that matters."""
        lines = _lines_of_objects(block)
        if lines is None:
            return None
        table = None
        if wanted.is_complete:
            table = self._table(block, wanted.columns, other_keys="ignore")
            if table is None:
                return None
        # A column that has stopped may go on under another key.
        if table is None or any(2 * column.null_count > len(column) for column in table.columns):
            table = self._table(block, header, other_keys="error")
        if table is None or len(table) != len(lines):
            return None
        columns = {key: from_arrow(table[key]) for key in wanted.columns}
        return RecordBatch(compact_positions(lines), columns)

    def _table(self, block: Block, keys: list[str], other_keys: str) -> Any:
        import pyarrow as pa
        import pyarrow.json

        if len(keys) > _MOST_KEYS:
            return None
        for key in keys:
            if key not in self._types:
                self._types[key] = _arrow_type([record.get(key) for _, record in self._examples])
            if self._types[key] is None or not _is_a_plain_key(key):
                return None
        try:
            schema = pa.schema({key: self._types[key] for key in keys})
            return pa.json.read_json(
                arrow_input(block.data),
                pa.json.ReadOptions(use_threads=False, block_size=len(block.data)),
                pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_keys),
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError):
            return None


def _lines_of_objects(block: Block) -> Int64s | None:
    """The numbers of the lines that are not empty, or None unless each is in braces."""
    text = np.frombuffer(block.data, np.uint8)
    ends = np.flatnonzero(text == NEWLINE)
    starts = np.r_[0, ends[:-1] + 1]
    filled = np.flatnonzero(ends > starts)
    opens = text[starts[filled]] == ord("{")
    closes = text[ends[filled] - 1] == ord("}")
    return block.first_line + filled if len(filled) and (opens & closes).all() else None


def _arrow_type(values: list[Any], depth: int = 0) -> Any:
    """The Arrow type that holds all these values unchanged, or None if there is none."""
    import pyarrow as pa

    values = [value for value in values if value is not None]
    types = set(map(type, values))
    if not types:
        return pa.null()
    if types == {str}:
        return pa.large_string()
    if types == {bool}:
        return pa.bool_()
    if types <= {int, float}:
        return pa.float64() if float in types else pa.int64()
    if depth == _DEEPEST_TYPE:
        return None
    if types == {list}:
        inner = _arrow_type(list(chain.from_iterable(values)), depth + 1)
        return None if inner is None else pa.list_(inner)
    keys = set(chain.from_iterable(values)) if types == {dict} else None
    if keys is None or len(keys) > _MOST_KEYS or not all(map(_is_a_plain_key, keys)):
        return None
    fields = {key: _arrow_type([value.get(key) for value in values], depth + 1) for key in keys}
    return None if any(kind is None for kind in fields.values()) else pa.struct(fields)


def _is_a_plain_key(key: object) -> bool:
    return isinstance(key, str) and key.isprintable()
