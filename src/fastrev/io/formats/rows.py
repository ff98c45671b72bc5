"""Turns rows of cells, from delimited text or a worksheet, into named columns.

It finds the header, which may be under a title or be missing, and deals with irregular rows.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from fastrev.data.columns import KNOWN_NAMES, simplify
from fastrev.data.ids import canonical_id
from fastrev.io.formats.lines import BYTE_ORDER_MARK
from fastrev.io.layouts import SIGNATURE_NAMES
from fastrev.io.records import (
    ROWS_PER_BATCH,
    SAMPLE_ROWS,
    BrokenRows,
    ReadContext,
    RecordBatch,
    RecordSource,
    is_blank,
)

NumberedRow = tuple[int, list[Any]]
"""A line or row number, and the cells there."""

# The header is looked for among this many rows, and must name this many wanted columns.
HEADER_WITHIN = 30
FEWEST_HEADER_NAMES = 2
_LONGEST_NAME = 200

# With no header, this share of the rows must look like two ids, a rating and perhaps a time.
_SHARE_OF_RATING_ROWS = 0.9
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_AMAZON_ITEM = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]")
_AMAZON_USER = re.compile(r"A[0-9A-Z]{7,}")


class _Header(NamedTuple):
    """The names of a table's columns, and how they were found."""

    names: list[str]
    n_rows_taken: int = 0
    """How many of the first rows are the header and the titles above it, and so are not data."""
    assumption: str | None = None
    """What was assumed, if the table has no header."""


def header_score(cells: Sequence[Any], context: ReadContext) -> int:
    """How many of the cells name a column that is wanted, or that marks a known layout."""
    chosen_names = {simplify(choice) for choice in context.choices.values() if choice}
    names = {
        simplify(cell) for cell in cells if isinstance(cell, str) and len(cell) < _LONGEST_NAME
    }
    return len(names & (KNOWN_NAMES | SIGNATURE_NAMES | chosen_names))


def row_source(
    rows: Iterator[NumberedRow], context: ReadContext, unit: str = "line"
) -> RecordSource:
    """The records in rows of cells. `unit` is what a message calls one of the rows."""
    filled_rows = ((number, cells) for number, cells in rows if _without_trailing_blanks(cells))
    sample = list(islice(filled_rows, SAMPLE_ROWS))
    header = _find_header(sample, context)
    context.previous_header = header.names
    sample = sample[header.n_rows_taken :]

    def read(names: list[str]) -> Iterator[RecordBatch]:
        indexes = [header.names.index(name) for name in names]
        remaining = chain(sample, rows)
        while batch := list(islice(remaining, ROWS_PER_BATCH)):
            yield _pick_columns(batch, indexes, header.names, context.broken)

    return RecordSource(
        header=header.names,
        batches=read,
        unit=unit,
        blank_columns=_blank_columns(sample, header.names),
        assumption=header.assumption,
        has_named_columns=False,
    )


def _without_trailing_blanks(cells: list[Any]) -> list[Any]:
    size = len(cells)
    while size and is_blank(cells[size - 1]):
        size -= 1
    return cells[:size]


def _as_names(cells: list[Any]) -> list[str]:
    return [canonical_id(cell).lstrip(BYTE_ORDER_MARK) for cell in cells]


def _find_header(sample: list[NumberedRow], context: ReadContext) -> _Header:
    """The row that names the most wanted columns.

    If none names enough, the previous part's header is taken, or else one that is assumed from the
    shape of the rows, or else the first row.
    """
    if not sample:
        return _Header(names=[])
    scores = [header_score(cells, context) for _, cells in sample[:HEADER_WITHIN]]
    if max(scores) >= FEWEST_HEADER_NAMES:
        return _header_at(sample, scores.index(max(scores)))
    if context.previous_header:
        return _Header(context.previous_header)
    return _assumed_header(sample) or _header_at(sample, 0)


def _header_at(sample: list[NumberedRow], index: int) -> _Header:
    _, cells = sample[index]
    names = _as_names(_without_trailing_blanks(cells))
    return _Header(names, n_rows_taken=index + 1)


def _assumed_header(sample: list[NumberedRow]) -> _Header | None:
    """Names for rows of two ids, a rating and perhaps a time, or None if the rows are not such."""
    rows = [list(map(canonical_id, _without_trailing_blanks(cells))) for _, cells in sample]
    rating_rows = list(filter(_is_rating_row, rows))
    if not _is_rating_row(rows[0]) or len(rating_rows) < _SHARE_OF_RATING_ROWS * len(rows):
        return None

    if _has_amazon_ids(rating_rows, user_index=0, item_index=1):
        names = ["user", "item", "rating"]
        reason = "by the shape of Amazon's ids"
    elif _has_amazon_ids(rating_rows, user_index=1, item_index=0):
        names = ["item", "user", "rating"]
        reason = "by the shape of Amazon's ids"
    else:
        names = ["user", "item", "rating"]
        reason = "in MovieLens's order"
    if any(len(row) == 4 for row in rating_rows):
        names.append("time")
    return _Header(names, assumption=f"no header; {reason}: {', '.join(names)}")


def _is_rating_row(row: list[str]) -> bool:
    return len(row) in (3, 4) and _NUMBER.fullmatch(row[2]) is not None


def _has_amazon_ids(rows: list[list[str]], user_index: int, item_index: int) -> bool:
    """Whether most rows have ids of the shapes of Amazon's in these two columns."""
    n_fitting = sum(
        1
        for row in rows
        if _AMAZON_USER.fullmatch(row[user_index]) and _AMAZON_ITEM.fullmatch(row[item_index])
    )
    return n_fitting > len(rows) / 2


def _blank_columns(sample: list[NumberedRow], header: list[str]) -> set[str]:
    filled_indexes = {
        index for _, cells in sample for index, cell in enumerate(cells) if not is_blank(cell)
    }
    return {name for index, name in enumerate(header) if index not in filled_indexes}


def _pick_columns(
    rows: list[NumberedRow], indexes: list[int], header: list[str], broken: BrokenRows
) -> RecordBatch:
    """The cells of the columns at `indexes`, from those of the rows that hold data."""
    width = len(header)
    # Looking at one cell is enough to pass nearly every row as neither empty nor a header.
    probe = indexes[0]
    probe_name = header[probe]
    positions = []
    kept_rows = []
    for position, cells in rows:
        if len(cells) != width or is_blank(cells[probe]) or probe_name in str(cells[probe]):
            cells = _without_trailing_blanks(cells)
            # The header comes again where several files were joined.
            if not cells or _as_names(cells) == header:
                continue
            if len(cells) > width:
                broken.add("more fields than the header", position)
                continue
            cells += [None] * (width - len(cells))
        positions.append(position)
        kept_rows.append(cells)
    columns = [list(map(itemgetter(index), kept_rows)) for index in indexes]
    return RecordBatch(positions, columns)
