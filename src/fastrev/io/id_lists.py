"""Files that list users or items: a table's column, or one id a line."""

import re
import warnings
from collections.abc import Callable
from typing import Any

from fastrev.data.columns import KNOWN_NAMES, choose_columns, simplify
from fastrev.data.ids import canonical_id
from fastrev.errors import DataError, DataWarning
from fastrev.io.read import open_tables
from fastrev.io.records import Reading

_HEADER_WORDS = KNOWN_NAMES | {"id", "ids", "code", "codes", "name", "names", "number"}


def _looks_like_a_header(line: str) -> bool:
    words = re.findall(r"[a-z]+", line.casefold())
    return not re.search(r"[\d@]", line) and not _HEADER_WORDS.isdisjoint(words)


def _first_line_is_an_id(line: str, role: str, name: str, is_known: Callable[[str], bool]) -> bool:
    if is_known(line):
        return True
    if simplify(line) in KNOWN_NAMES:
        return False
    if _looks_like_a_header(line):
        warnings.warn(
            f"{name}: The first line, {line!r}, is no {role} of this model, so it was taken as a "
            f"header. If it is a new {role}, put a line that says {role} above it.",
            DataWarning,
            stacklevel=3,
        )
        return False
    return True


def _refuse_two_columns(lines: list[str], role: str, is_known: Callable[[str], bool]) -> None:
    """An id may hold a comma, so only the model can tell such a list from an unnamed table."""
    for separator in ",;|":
        if all(separator in line for line in lines) and not any(map(is_known, lines)):
            raise DataError(
                f"No column of {lines[0][:60]!r} looks like the {role}. Name it with --{role} NAME."
            )


def read_ids(source: Any, role: str, is_known: Callable[[str], bool], **options: Any) -> list[str]:
    """The "user" or "item" ids in a file. `is_known` tells a first line that is an id.

    `options` are `encoding`, `sheet` and the role's column, as for `fastrev.read`.
    """
    choices = {role: options.get(role)}
    reading = Reading(choices, [role], options.get("encoding"), options.get("sheet"))
    values = []
    for name, opening in open_tables(source, reading):
        reading.header = None  # each list has a first line of its own
        with opening as table:
            if not table.header:
                continue
            is_a_table = len(table.header) > 1 or choices[role]
            column = choose_columns(table.header, choices)[role] if is_a_table else table.header[0]
            found = [value for batch in table.batches([column]) for value in batch.columns[0]]
            if not (is_a_table or table.has_named_columns):
                _refuse_two_columns([column, *map(canonical_id, found)], role, is_known)
                if _first_line_is_an_id(column, role, name, is_known):
                    values.append(column)
            values += found
    if reading.broken.first:
        _, line, problem = reading.broken.first
        raise DataError(f"{source} is no list of {role} ids: line {line:,} has {problem}.")
    if not (ids := list(filter(None, map(canonical_id, values)))):
        raise DataError(f"{source} is no list of {role} ids: it is empty.")
    return ids
