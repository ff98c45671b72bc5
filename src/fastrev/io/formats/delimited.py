"""Reads delimited text: CSV, TSV, and the like with semicolons, bars or double colons."""

import dataclasses
import functools
import importlib.util
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from fastrev._utils.spreadsheet import unguarded
from fastrev.io.formats.lines import LONGEST_RECORD, first_lines, numbered_lines, too_long_error
from fastrev.io.formats.rows import (
    FEWEST_HEADER_NAMES,
    HEADER_WITHIN,
    NumberedRow,
    header_score,
    row_source,
)
from fastrev.io.layouts import recognise
from fastrev.io.records import BrokenRows, ReadContext, RecordBatch, RecordSource

# Of separators that fit equally well, the earliest is taken. "::" is MovieLens's.
_SEPARATORS = ("\t", ";", "|", "::", ",")
# The separator is chosen from no more than this much of the file.
_LINES_SEARCHED = 1000
_CHARACTERS_SEARCHED_PER_LINE = 100_000
# The columns by which the output of `fastrev predict` and `fastrev recommend` is recognised.
_OWN_OUTPUT_COLUMNS = ({"user", "item", "prediction"}, {"rank", "item", "score"})


class _Evidence(NamedTuple):
    """How well a separator splits a line into a header. An earlier field outweighs a later one."""

    n_known_names: int
    """How many wanted columns the line names, or zero if they are too few for a header."""
    recurs_in_first_line: bool
    splits_the_header: bool


class _HeaderGuess(NamedTuple):
    """One of a file's first lines, split at one of the separators."""

    separator: str
    cells: list[str]
    evidence: _Evidence


def delimited_source(first_block: str, blocks: Iterator[str], context: ReadContext) -> RecordSource:
    """The rows of delimited text. `blocks` is the whole text, which starts with `first_block`."""
    top_lines = first_lines(first_block, _LINES_SEARCHED)[:HEADER_WITHIN]
    if not top_lines:
        return row_source(iter(()), context)
    top_lines = [line[:_CHARACTERS_SEARCHED_PER_LINE] for line in top_lines]
    guess = max(_header_guesses(top_lines, context), key=lambda guess: guess.evidence)
    header = guess.cells
    if not guess.evidence.n_known_names and context.previous_header:
        header = context.previous_header

    if not _uses_quotes(guess.separator, header):
        return row_source(_unquoted_rows(blocks, guess.separator), context)
    source = row_source(_csv_rows(blocks, guess.separator, context.broken), context)
    is_own_output = any(columns.issubset(source.header) for columns in _OWN_OUTPUT_COLUMNS)
    return _without_formula_guards(source) if is_own_output else source


def _header_guesses(top_lines: list[str], context: ReadContext) -> Iterator[_HeaderGuess]:
    """Try every separator on every line that could be the header."""
    fewest_names = min(FEWEST_HEADER_NAMES, len(context.required))
    for separator in _SEPARATORS:
        recurs_in_first_line = top_lines[0].count(separator) > 1
        for line in top_lines:
            cells = line.split(separator)
            score = header_score(cells, context)
            if score < fewest_names:
                score = 0
            evidence = _Evidence(
                n_known_names=score,
                recurs_in_first_line=recurs_in_first_line,
                splits_the_header=score > 0 and len(cells) > 1,
            )
            yield _HeaderGuess(separator, cells, evidence)


def _uses_quotes(separator: str, header: list[str]) -> bool:
    """Whether quotation marks enclose cells, as in CSV, or are ordinary characters."""
    if separator == "::":
        return False
    if separator != "\t" or any(cell.startswith('"') for cell in header):
        return True
    is_recbole = ":token" in "".join(header)
    return recognise(header).quoted and not is_recbole


def _unquoted_rows(blocks: Iterator[str], separator: str) -> Iterator[NumberedRow]:
    for number, line in numbered_lines(blocks):
        yield number, line.split(separator)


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


def _csv_rows(blocks: Iterator[str], separator: str, broken: BrokenRows) -> Iterator[NumberedRow]:
    """Each row with the line on which it starts. After a broken row, reading goes on."""
    lines = (line + "\n" for _, line in numbered_lines(blocks))
    csv = _private_csv()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row_start = 1
    while True:
        try:
            for cells in reader:
                yield row_start, cells
                row_start = reader.line_num + 1
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long_error(row_start) from None
            # An unclosed quote takes the lines after it along, so each of them counts.
            next_start = reader.line_num + 1
            broken.add("unbalanced quotes", row_start, count=next_start - row_start)
            row_start = next_start


def _without_formula_guards(source: RecordSource) -> RecordSource:
    """Take off the apostrophes that fastrev writes before text that looks like a formula."""

    def read(names: list[str]) -> Iterator[RecordBatch]:
        for batch in source.batches(names):
            columns = [list(map(unguarded, column)) for column in batch.columns]
            yield RecordBatch(batch.positions, columns)

    return dataclasses.replace(source, batches=read)
