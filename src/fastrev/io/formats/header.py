"""Finds the header among rows of cells. It may be under a title, in a comment, or missing."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastrev.data.column_names import KNOWN_NAMES, LONGEST_NAME, ROLES, simplify, suggests
from fastrev.data.columns import is_named, position_of
from fastrev.data.id_spellings import canonical_id
from fastrev.data.kinds import NUMERIC, Kind, is_blank, kind_of_cell
from fastrev.io.layouts import SIGNATURE_NAMES
from fastrev.io.options import ReadOptions
from fastrev.io.records import ReadContext

NumberedRow = tuple[int, list[Any]]
"""A line or row number, and the cells there."""

# The header is looked for among this many rows, and must name this many wanted columns.
HEADER_WITHIN = 30
FEWEST_HEADER_NAMES = 2
COMMENT_MARKS = ("#", "%", "//")
_SPACED_COMMENT = re.compile(r"(?:#+|%+|//)(?:\s|$)")
_FEWEST_CELLS_OF_A_RATING = 3


class Header(NamedTuple):
    """The names of a table's columns, and how they were found."""

    names: list[str]
    n_rows_taken: int = 0
    """How many of the first rows are the header, titles and comments, and so are not data."""
    is_missing: bool = False
    """Whether the table has no header, so that `names` are only the columns' positions."""
    is_borrowed: bool = False
    """Whether the table has no header, and goes on from the part that had this one."""


def without_trailing_blanks(cells: list[Any]) -> list[Any]:
    """The cells up to the last one that is filled."""
    size = len(cells)
    while size and is_blank(cells[size - 1]):
        size -= 1
    return cells[:size]


def as_names(cells: list[Any]) -> list[str]:
    """A row's cells as the names of columns."""
    return [canonical_id(cell) for cell in cells]


def has_a_number(cells: Sequence[Any]) -> bool:
    """Whether any cell is a number or a date, as in nearly every row of data and in no header."""
    return any(kind_of_cell(cell) in (*NUMERIC, Kind.DATE) for cell in cells)


def header_score(cells: Sequence[Any], options: ReadOptions) -> int:
    """How many of the cells name a column that is wanted, or that marks a known layout."""
    chosen_names = {
        simplify(str(choice))
        for choice in options.choices.values()
        if is_named(choice) and position_of(choice) is None
    }
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) < LONGEST_NAME]
    names = set(map(simplify, texts))
    n_known = len(names & KNOWN_NAMES | names & SIGNATURE_NAMES | names & chosen_names)
    if n_known >= FEWEST_HEADER_NAMES or len(cells) < FEWEST_HEADER_NAMES or has_a_number(cells):
        return n_known
    n_suggested = sum(any(suggests(text, role) for text in texts) for role in ROLES)
    return max(n_known, n_suggested)


def find_header(sample: list[NumberedRow], context: ReadContext) -> Header:
    """The header of a table that begins with these rows, none of which is blank."""
    if not sample:
        return Header(names=[])
    rows = [without_trailing_blanks(cells) for _, cells in sample]
    usual_width = Counter(map(len, rows)).most_common(1)[0][0]
    header = _named_header(rows, usual_width, context.options)
    if header is None:
        header = _unnamed_header(rows, usual_width, context)
    if not header.is_missing:
        context.previous_header = header.names

    n_rows_taken = header.n_rows_taken
    while usual_width > 1 and n_rows_taken < len(rows) and _is_a_comment(rows[n_rows_taken]):
        n_rows_taken += 1
    return header._replace(n_rows_taken=n_rows_taken)


def _named_header(rows: list[list[Any]], usual_width: int, options: ReadOptions) -> Header | None:
    """The row that names the most wanted columns, if any names enough."""
    best_score = FEWEST_HEADER_NAMES - 1
    header = None
    for index, cells in enumerate(rows[:HEADER_WITHIN]):
        if _is_a_comment(cells):
            cells = _names_in_a_comment(cells, usual_width)
        score = header_score(cells, options)
        if score > best_score:
            best_score = score
            header = Header(as_names(cells), n_rows_taken=index + 1)
        elif header and len(cells) == usual_width and has_a_number(cells):
            break  # The data has begun.
    return header


def _is_a_comment(cells: list[Any]) -> bool:
    """An id may begin with "#" too, but then its row has other cells, and a number among them."""
    first = cells[0]
    if not isinstance(first, str) or not first.startswith(COMMENT_MARKS):
        return False
    if len(cells) == 1 or first in COMMENT_MARKS:
        return True
    return _SPACED_COMMENT.match(first) is not None and not has_a_number(cells)


def _names_in_a_comment(cells: list[Any], width: int) -> list[Any]:
    """The comment cut into one name for each column, at whatever separates them there."""
    if len(cells) >= width and cells[0] not in COMMENT_MARKS:
        return cells
    text = " ".join(map(str, cells)).lstrip("#%/ ")
    for names in (re.split(r"[|,;\t]|::", text), text.split(), cells[1:], cells):
        if len(names) == width:
            return names
    return []


def _unnamed_header(rows: list[list[Any]], usual_width: int, context: ReadContext) -> Header:
    """Under any titles, the first row is either a header of unknown names or already data."""
    fewest_cells = min(usual_width, _FEWEST_CELLS_OF_A_RATING)
    n_titles = 0
    for cells in rows[:-1] if usual_width > 1 else []:
        if len(cells) >= fewest_cells and not _is_a_comment(cells):
            break
        n_titles += 1
    if not all(map(_is_a_comment, rows[:n_titles])):
        context.assume(f"the table starts under {n_titles:,} line(s) of title")

    first, *others = rows[n_titles:]
    first_as_header = Header(as_names(first), n_rows_taken=n_titles + 1)
    is_above_numbers = (
        usual_width > 1 and not has_a_number(first) and any(map(has_a_number, others[:1]))
    )
    if is_above_numbers or _numbers_the_columns(first, context.options):
        return first_as_header
    if context.previous_header and first_as_header.names != context.previous_header:
        return Header(context.previous_header, n_rows_taken=n_titles, is_borrowed=True)
    if usual_width == 1 or not _is_data(first, others, context.options):
        return first_as_header
    # A last column such as the text may be empty in most rows, and a few rows may be broken.
    widths = sorted(map(len, rows[n_titles:]))
    width = max(usual_width, widths[-1 - len(widths) // 50])
    if width == _FEWEST_CELLS_OF_A_RATING and width + 1 in widths:
        width += 1
    positions = [str(position) for position in range(1, width + 1)]
    return Header(positions, n_rows_taken=n_titles, is_missing=True)


def _numbers_the_columns(first: list[Any], options: ReadOptions) -> bool:
    """Whether the row is the header 0, 1, 2 that pandas gives to columns without names."""
    names = as_names(first)
    has_an_index = names[0] == ""
    numbers = names[1:] if has_an_index else names
    if numbers != [str(number) for number in range(len(numbers))]:
        return False
    # Three such numbers could also be a user, an item and a rating.
    zero_is_named = 0 in map(position_of, options.choices.values())
    return has_an_index or zero_is_named or len(numbers) > _FEWEST_CELLS_OF_A_RATING


def _is_data(first: list[Any], others: list[list[Any]], options: ReadOptions) -> bool:
    """Whether a first row that names no known column is a row like the others."""
    if has_a_number(first) or any(map(position_of, options.choices.values())):
        return True
    return any(cell == other for cells in others for cell, other in zip(first, cells, strict=False))
