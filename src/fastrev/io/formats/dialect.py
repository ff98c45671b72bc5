"""Tells from the first lines of delimited text what separates its cells and what encloses them."""

import re
from typing import NamedTuple

from fastrev.data.kinds import NUMERIC, kind_of_cell
from fastrev.io.formats.header import (
    COMMENT_MARKS,
    FEWEST_HEADER_NAMES,
    HEADER_WITHIN,
    has_a_number,
    header_score,
)
from fastrev.io.layouts import recognise
from fastrev.io.options import ReadOptions
from fastrev.io.records import ReadContext

# Of separators that fit equally well, the earliest is taken. "::" is MovieLens's.
_SEPARATORS = ("\t", ";", "|", "::", ",")
_CHARACTERS_SEARCHED_PER_LINE = 10_000
_QUOTED = re.compile(r'"[^"]*+"')


class Dialect(NamedTuple):
    """How the lines of one file are cut into cells."""

    separator: str
    """A space stands for any run of spaces and tabs."""
    quoted: bool
    """Whether quotation marks enclose cells, as in CSV, or are ordinary characters."""
    quoting_is_known: bool
    """Whether that is more than a guess, because the caller or the header has said so."""


class _HeaderGuess(NamedTuple):
    """One of a file's first lines, split at one of the separators."""

    separator: str
    cells: list[str]


def find_dialect(top_lines: list[str], context: ReadContext) -> Dialect:
    """The dialect of a file that begins with these lines."""
    lines = [line[:_CHARACTERS_SEARCHED_PER_LINE] for line in top_lines if line.strip()]
    uncommented = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines
    guess = _header_guess(lines, uncommented, context.options)
    if guess:
        separator = guess.separator
        header = guess.cells
    else:
        separator = _separator_of_data(uncommented, context.options)
        header = context.previous_header or "".join(uncommented[:1]).split(separator)

    if separator == "::":
        return Dialect(separator, quoted=False, quoting_is_known=True)
    if context.options.quoting is not None:
        return Dialect(separator, context.options.quoting, quoting_is_known=True)
    if any(cell.startswith('"') for cell in header):
        return Dialect(separator, quoted=True, quoting_is_known=True)
    is_recbole = ":token" in "".join(header)
    if separator == "\t" and (is_recbole or not recognise(header).quoted):
        return Dialect(separator, quoted=False, quoting_is_known=True)
    return Dialect(separator, quoted=True, quoting_is_known=False)


def _header_guess(
    lines: list[str], uncommented: list[str], options: ReadOptions
) -> _HeaderGuess | None:
    """The line and the separator that give the most names of columns, if any give enough."""
    best = None
    fewest_names = min(FEWEST_HEADER_NAMES, len(options.required))
    # A comment may name the columns with another separator than the rows have.
    used = [mark for mark in _SEPARATORS if any(mark in line for line in uncommented)]
    for line in lines[:HEADER_WITHIN]:
        for separator in filter(line.__contains__, used):
            cells = line.split(separator)
            score = header_score(cells, options)
            if score >= fewest_names:
                best = _HeaderGuess(separator, cells)
                fewest_names = score + 1
            elif best and len(cells) == len(best.cells) and has_a_number(cells):
                return best  # The data has begun.
    return best


def _separator_of_data(lines: list[str], options: ReadOptions) -> str:
    """The first separator that most lines have, or a tab if the lines seem to be single cells."""
    unquoted = [_QUOTED.sub("", line) for line in lines]
    # An id in a list may have a comma or a space in it.
    is_a_list = len(options.required) == 1 and not any(options.choices.values())
    is_numbers_between_spaces = 2 * sum(map(_is_spaced_numbers, lines)) > len(lines)
    for fewest in (2,) if is_a_list else (2, 1):
        for separator in _SEPARATORS:
            if 2 * sum(line.count(separator) >= fewest for line in unquoted) > len(lines):
                return separator
        if is_numbers_between_spaces and not is_a_list:  # Some may have decimal commas.
            return " "
    n_spaced = sum(" " in line.strip() for line in unquoted)
    return " " if not is_a_list and 2 * n_spaced > len(lines) else "\t"


def _is_spaced_numbers(line: str) -> bool:
    cells = line.split()
    return len(cells) > 2 and all(kind_of_cell(cell) in NUMERIC for cell in cells)
