"""Reads files that list users or items: a table's column, or one id a line."""

import re
import warnings
from collections.abc import Callable
from typing import Any

from fastrev.data.cells import as_list
from fastrev.data.column_names import KNOWN_NAMES, simplify
from fastrev.data.columns import ID_ROLES, Choice
from fastrev.data.id_spellings import canonical_id
from fastrev.data.reading import quoted
from fastrev.errors import DataError, DataWarning
from fastrev.io.doubts import column_doubts
from fastrev.io.mapping import Mapper
from fastrev.io.options import ReadOptions
from fastrev.io.parts import Need
from fastrev.io.records import ReadContext, RecordSource, Wanted
from fastrev.io.sources import open_parts

_HEADER_WORDS = KNOWN_NAMES | {"id", "ids", "code", "codes", "name", "names", "number"}


def read_ids(
    source: Any,
    role: str,
    is_known: Callable[[str], bool],
    *,
    may_be_empty: bool = False,
    report: Callable[[str], object] = lambda _: None,
    **options: Any,
) -> list[str]:
    """Read the ids that a file lists, in order.

    Parameters
    ----------
    source : str, path or list of those
        As for `fastrev.read`.
    role : {"user", "item"}
        What the ids stand for.
    is_known : callable
        Tells whether the model knows an id. That settles whether a first line is an id or a header.
    may_be_empty : bool, default False
        Whether a file that lists no id is accepted.
    report : callable, optional
        Is given a sentence for each file, which says where its ids were found.
    **options
        `encoding`, `sheet`, and the column's name under the key `role`, as for `fastrev.read`.
    """
    choice = options.get(role)
    read_options = ReadOptions(
        choices={role: choice},
        required=[role],
        encoding=options.get("encoding"),
        sheet=options.get("sheet"),
    )
    context = ReadContext(read_options)
    cells = []
    for part, opener in open_parts(source, context):
        if part.need is Need.SPARE:
            continue
        context.previous_header = None  # Each list has a first line of its own.
        with opener as records:
            if records.header:
                listed, where = _listed_cells(records, part.name, role, choice, is_known)
                report(f"Read {len(listed):,} {role} ids from {where} of {part.name}.")
                cells += listed

    if context.broken.first:
        location, problem = context.broken.first
        line = location.position
        raise DataError(f"{source} is no list of {role} ids: line {line:,} has {problem}.")
    ids = [listed for listed in map(canonical_id, cells) if listed]
    if not ids and not may_be_empty:
        raise DataError(f"{source} is no list of {role} ids: it is empty.")
    return ids


def _listed_cells(
    records: RecordSource, name: str, role: str, choice: Choice, is_known: Callable[[str], bool]
) -> tuple[list[Any], str]:
    """The cells of one file that hold ids, and what a message calls their place."""
    is_a_table = len(records.header) > 1 or choice
    if is_a_table:
        column = _column_of_a_table(records, name, role, choice)
        return _column_cells(records, column), f"column {quoted(column)}"

    first_line = records.header[0]
    cells = _column_cells(records, first_line)
    under_a_header = f"column {quoted(first_line)}"
    if not records.header_is_a_row:
        return cells, under_a_header
    _refuse_two_columns([first_line, *map(canonical_id, cells)], role, is_known)
    if _first_line_is_an_id(first_line, name, role, is_known):
        return [first_line, *cells], "every line"
    return cells, under_a_header


def _column_of_a_table(records: RecordSource, name: str, role: str, choice: Choice) -> str:
    """The column that the role would have among reviews."""
    choices = {"user": None, "item": None, role: choice}
    required = [role] if records.has_header or choice else ID_ROLES
    options = ReadOptions(choices={side: choices[side] for side in required}, required=required)
    context = ReadContext(options)
    mapping = Mapper(records, context, may_lack_ratings=True, is_movielens=False).current()
    for doubt in [*context.doubts, *column_doubts(records, mapping, options)]:
        warnings.warn(f"{name}: {doubt}", DataWarning, stacklevel=4)
    return mapping.columns[role]


def _column_cells(records: RecordSource, column: str) -> list[Any]:
    batches = records.batches(lambda: Wanted([column]))
    return [cell for batch in batches for cell in as_list(batch.columns[column])]


def _refuse_two_columns(lines: list[str], role: str, is_known: Callable[[str], bool]) -> None:
    """Raise a `DataError` if what was read as a list is really a table with unknown column names.

    An id may hold a comma, so only the model's knowledge of the ids can tell the two apart.
    """
    for separator in ",;|":
        is_in_every_line = all(separator in line for line in lines)
        if is_in_every_line and not any(map(is_known, lines)):
            raise DataError(
                f"No column of {lines[0][:60]!r} looks like the {role}. Name it with --{role} NAME."
            )


def _first_line_is_an_id(line: str, name: str, role: str, is_known: Callable[[str], bool]) -> bool:
    """Tell an id from a header, and warn if it is only a guess that the line is a header."""
    if is_known(line):
        return True
    if simplify(line) in KNOWN_NAMES:
        return False
    if _looks_like_a_header(line):
        warnings.warn(
            f"{name}: The first line, {line!r}, is no {role} of this model, so it was taken as a "
            f"header. If it is a new {role}, put a line that says {role} above it.",
            DataWarning,
            stacklevel=4,  # the line that called read_ids
        )
        return False
    return True


def _looks_like_a_header(line: str) -> bool:
    if re.search(r"[\d@]", line):  # Digits and e-mail addresses are typical of ids.
        return False
    words = re.findall(r"[a-z]+", line.casefold())
    return any(word in _HEADER_WORDS for word in words)
