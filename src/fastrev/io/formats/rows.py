"""Rows of cells, from delimited text or a worksheet: finds their header and sorts out the rest."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from fastrev.data.columns import KNOWN_NAMES, simplify
from fastrev.data.ids import canonical_id
from fastrev.io.layouts import LAYOUT_NAMES
from fastrev.io.records import ROWS_PER_BATCH, SAMPLE_ROWS, Batch, Reading, Table, is_blank

Row = tuple[int, list[Any]]
"""A line or row number, and its cells."""

HEADER_WITHIN = 30
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_ASIN = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]")
_AMAZON_USER = re.compile(r"A[0-9A-Z]{7,}")


def header_score(cells: Sequence[Any], reading: Reading) -> int:
    """How many of the cells name a column that is wanted. A header has at least two."""
    asked = {simplify(choice) for choice in reading.choices.values() if choice}
    names = {simplify(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200}
    return len(names & (KNOWN_NAMES | LAYOUT_NAMES | asked))


def _filled(cells: list[Any]) -> list[Any]:
    size = len(cells)
    while size and is_blank(cells[size - 1]):
        size -= 1
    return cells[:size]


def _unnamed_header(sample: list[Row]) -> tuple[list[str], str] | None:
    """Names for rows of two ids, a rating and perhaps a time, and the assumption behind them."""
    rows = [list(map(canonical_id, _filled(cells))) for _, cells in sample]
    rated = [row for row in rows if len(row) in (3, 4) and _NUMBER.fullmatch(row[2])]
    if not rated or rated[0] is not rows[0] or len(rated) < 0.9 * len(rows):
        return None
    rest = ["rating", "time"][: max(map(len, rated)) - 2]
    for names in ["user", "item"], ["item", "user"]:
        user = names.index("user")
        fits = [_AMAZON_USER.fullmatch(r[user]) and _ASIN.fullmatch(r[1 - user]) for r in rated]
        if sum(map(bool, fits)) > len(rated) / 2:
            return (
                names + rest,
                f"no header; by the shape of Amazon's ids: {', '.join(names + rest)}",
            )
    return [
        "user",
        "item",
        *rest,
    ], f"no header; in MovieLens's order: user, item, {', '.join(rest)}"


def row_table(rows: Iterator[Row], reading: Reading, unit: str = "line") -> Table:
    sample = list(islice((row for row in rows if _filled(row[1])), SAMPLE_ROWS))
    scores = [header_score(cells, reading) for _, cells in sample[:HEADER_WITHIN]]
    assumption = None
    if not sample:
        header = []
    elif max(scores) < 2 and reading.header:
        header = reading.header
    elif max(scores) < 2 and (unnamed := _unnamed_header(sample)):
        header, assumption = unnamed
    else:
        at = scores.index(max(scores)) if max(scores) > 1 else 0
        header = [canonical_id(cell).lstrip("\ufeff") for cell in _filled(sample[at][1])]
        sample = sample[at + 1 :]
    reading.header = header
    width = len(header)
    filled = {n for _, cells in sample for n, cell in enumerate(cells) if not is_blank(cell)}

    def read(names: list[str]) -> Iterator[Batch]:
        picks = [header.index(name) for name in names]
        key, title = picks[0], header[picks[0]]
        remaining = chain(sample, rows)
        while batch := list(islice(remaining, ROWS_PER_BATCH)):
            kept = []
            for place, cells in batch:
                if len(cells) != width or is_blank(cells[key]) or title in str(cells[key]):
                    cells = _filled(cells)
                    if not cells or [canonical_id(c).lstrip("\ufeff") for c in cells] == header:
                        continue  # an empty row, or the header again where files were joined
                    if len(cells) > width:
                        reading.broken.add("more fields than the header", place)
                        continue
                    cells += [None] * (width - len(cells))
                kept.append((place, cells))
            table = [cells for _, cells in kept]
            columns = [list(map(itemgetter(pick), table)) for pick in picks]
            yield Batch([place for place, _ in kept], columns)

    blank = {name for n, name in enumerate(header) if n not in filled}
    return Table(header, read, unit, blank, assumption, has_named_columns=False)
