"""CSV, TSV and their kin."""

import dataclasses
import functools
import importlib.util
from collections.abc import Iterator
from itertools import chain
from types import ModuleType

from fastrev._utils.spreadsheet import unguarded
from fastrev.io.formats.rows import HEADER_WITHIN, Row, header_score, row_table
from fastrev.io.layouts import recognise
from fastrev.io.parts import LONGEST_RECORD, numbered_lines, too_long
from fastrev.io.records import Batch, BrokenRows, Reading, Table

# "::" is MovieLens's.
_SEPARATORS = "\t", ";", "|", "::", ","
# The columns by which the output of `predict` and `recommend` is recognised.
_OWN_COLUMNS = {"user", "item", "prediction"}, {"rank", "item", "score"}


@functools.cache
def _private_csv() -> ModuleType:
    """A second instance of the csv module, since its limit on a field is for the whole process."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_RECORD)
    return module


def _csv_rows(blocks: Iterator[str], separator: str, broken: BrokenRows) -> Iterator[Row]:
    lines = (line + "\n" for _, line in numbered_lines(blocks))
    csv = _private_csv()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    while True:
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(line) from None
            # An unclosed quote takes the lines after it along, so each of them counts.
            broken.add("unbalanced quotes", line, reader.line_num + 1 - line)
            line = reader.line_num + 1


def delimited_table(start: str, blocks: Iterator[str], reading: Reading) -> Table:
    """The separator is the one under which some early line reads best as a header."""
    top = [line[:100_000] for line in start.split("\n", 1000)[:1000] if line.strip()][
        :HEADER_WITHIN
    ]

    if not top:
        return row_table(iter(()), reading)

    def merit(candidate: tuple[str, list[str]]) -> tuple[int, bool, bool]:
        separator, cells = candidate
        score = header_score(cells, reading)
        score = score if score >= min(2, len(reading.required)) else 0
        return score, top[0].count(separator) > 1, score > 0 and len(cells) > 1

    candidates = [(separator, line.split(separator)) for separator in _SEPARATORS for line in top]
    separator, header = max(candidates, key=merit)
    if not merit((separator, header))[0] and reading.header:
        header = reading.header
    blocks = chain([start], blocks)
    if separator == "::" or (separator == "\t" and not _uses_quotes(header)):
        rows: Iterator[Row] = ((n, line.split(separator)) for n, line in numbered_lines(blocks))
        return row_table(rows, reading)
    table = row_table(_csv_rows(blocks, separator, reading.broken), reading)
    is_own_output = any(columns <= set(table.header) for columns in _OWN_COLUMNS)
    return _without_formula_guards(table) if is_own_output else table


def _without_formula_guards(table: Table) -> Table:
    def read(names: list[str]) -> Iterator[Batch]:
        for places, columns in table.batches(names):
            yield Batch(places, [list(map(unguarded, column)) for column in columns])

    return dataclasses.replace(table, batches=read)


def _uses_quotes(header: list[str]) -> bool:
    quoted = any(cell.startswith('"') for cell in header)
    return quoted or (recognise(header).quoted and ":token" not in "".join(header))
