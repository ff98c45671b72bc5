"""Cuts delimited lines into cells with Python's csv module, which can say what is wrong where."""

import functools
import importlib.util
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from fastrev.io.formats.dialect import Dialect
from fastrev.io.formats.header import NumberedRow
from fastrev.io.formats.lines import LONGEST_RECORD, too_long_error

UNBALANCED_QUOTES = "unbalanced quotes"


class ParsedLines(NamedTuple):
    """The outcome of parsing some lines."""

    rows: list[NumberedRow]
    """Each row, with the line on which it starts."""
    unbalanced: list[range]
    """The lines of each row whose quotes are wrong. Such a quote takes later lines along."""
    n_lines: int
    """How many of the lines these take. Any others belong to a row whose quote is still open."""


@functools.cache
def _private_csv() -> ModuleType:
    """A second instance of the csv module, whose limit on a field's length can be raised safely.

    The limit of the usual instance holds for the whole process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_RECORD)
    return module


def parse_lines(lines: list[str], first_line: int, dialect: Dialect) -> ParsedLines:
    """Parse lines that begin at the start of a row. After a broken row, parsing goes on."""
    if not dialect.quoted:
        separator = None if dialect.separator == " " else dialect.separator
        rows = [(number, line.split(separator)) for number, line in enumerate(lines, first_line)]
        return ParsedLines(rows, unbalanced=[], n_lines=len(lines))

    has_run_out = False

    def feed() -> Iterator[str]:
        nonlocal has_run_out
        for line in lines:
            yield f"{line}\n".replace("\t", " ") if dialect.separator == " " else f"{line}\n"
        has_run_out = True

    csv = _private_csv()
    reader = csv.reader(feed(), delimiter=dialect.separator, skipinitialspace=True, strict=True)
    rows = []
    unbalanced = []
    row_start = first_line
    while not has_run_out:
        try:
            for cells in reader:
                rows.append((row_start, cells))
                row_start = first_line + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long_error(row_start) from None
            if not has_run_out:
                unbalanced.append(range(row_start, first_line + reader.line_num))
                row_start = first_line + reader.line_num
    return ParsedLines(rows, unbalanced, n_lines=row_start - first_line)
