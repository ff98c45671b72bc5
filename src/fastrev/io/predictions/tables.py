"""Reads a table of predictions in any format, down to a bare column of numbers."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s
from fastrev.data.columns import ID_ROLES
from fastrev.data.kinds import NUMERIC, kind_of_cell
from fastrev.data.reading import columns_taken, quoted, some_of
from fastrev.data.reviews import Reviews, Step
from fastrev.data.text.texts import TextBuilder
from fastrev.errors import DataError
from fastrev.io.assemble import assemble
from fastrev.io.bad_rows import report_broken_rows
from fastrev.io.collector import Collector
from fastrev.io.formats.detect import open_part
from fastrev.io.layouts import BY_NAME
from fastrev.io.mapping import ColumnMapping
from fastrev.io.number_cells import NumberCollector
from fastrev.io.options import ReadOptions
from fastrev.io.parts import Part
from fastrev.io.predictions.columns import Columns, choices_that_fit, find_columns
from fastrev.io.predictions.numbers import parsed_predictions
from fastrev.io.records import ReadContext, RecordBatch, RecordSource, Wanted

# The column that stands in for the ids of a table that has none. No header can hold this name.
_NO_IDS = " "
# How programs and spreadsheets write a number that they do not have.
_NO_NUMBER = re.compile(r"nan|n/?a|null|none|[-+]?inf|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)
FORMAT_OPTIONS = "encoding", "sheet", "quoting"
_OPTIONS_USED = *FORMAT_OPTIONS, "unrated", "on_bad_rows", "allow_outliers"


class FileTable(NamedTuple):
    """A table of predictions as it was read.

    Attributes
    ----------
    rows : Reviews
        Every row's ids and true rating. Without ids, all rows have one user and one item.
    usable : ndarray of bool
        The rows that are not broken.
    predictions : dict of str to ndarray
        Each column of predictions, for the usable rows.
    columns : Columns
        Which column was taken for what.
    is_bare : bool
        Whether it is one column of numbers with no header.
    collector : Collector
        Knows where each row was.
    context : ReadContext
        Holds the warnings that are yet to be given.
    """

    rows: Reviews
    usable: Bools
    predictions: dict[str, Float64s]
    columns: Columns
    is_bare: bool
    collector: Collector
    context: ReadContext

    @property
    def has_ids(self) -> bool:
        """Whether the table has a user and an item in each row."""
        return "user" in self.columns.roles

    def place(self, row: int) -> str:
        """Where one of the usable rows is, as in "line 7"."""
        return _place(self.collector, int(np.flatnonzero(self.usable)[row]))

    def reading(self) -> str:
        """Says which columns were taken."""
        columns = self.columns
        taken = f"Read predictions from {some_of(list(map(quoted, columns.predictions)))}"
        taken += f", with {columns_taken(columns.roles)}." if columns.roles else "."
        if columns.unused:
            taken += f" Not used: {some_of(list(map(quoted, columns.unused)))}."
        return taken


def read_table(
    part: Part, reading: Mapping[str, Any], predictions: Sequence[str], *, is_alone: bool
) -> FileTable:
    """Read every row.

    Parameters
    ----------
    part : Part
        The file.
    reading : mapping
        Keywords of `fastrev.read`.
    predictions : sequence of str
        The columns of predictions, if the caller has named any.
    is_alone : bool
        False if there is a test file too, whose columns `reading` may name instead.
    """
    used = {name: reading[name] for name in _OPTIONS_USED if name in reading}
    choices = {role: reading.get(role) for role in (*ID_ROLES, "rating")}
    context = ReadContext(ReadOptions(choices=choices, required=ID_ROLES, **used))
    with contextlib.ExitStack() as cleanup:
        collector = Collector(cleanup.enter_context(TextBuilder()))
        with open_part(part, context) as records:
            is_bare = _is_a_bare_column(records)
        context = ReadContext(context.options, previous_header=["prediction"] if is_bare else None)
        records = cleanup.enter_context(open_part(part, context))
        if not records.header:
            raise DataError("It is empty: it has no predictions.")
        if not is_alone:
            choices = choices_that_fit(records, choices)
        of_ids = {role: choices[role] for role in ID_ROLES}
        context.options = dataclasses.replace(context.options, choices=of_ids)
        columns = find_columns(records, context, choices["rating"], predictions)

        collector.start_part(part.name, records.unit)
        roles = dict.fromkeys(ID_ROLES, _NO_IDS) | columns.roles
        mapping = ColumnMapping(BY_NAME, roles, helpers={}, drop_rules=[], blank_means={})
        cells = _collect(records, columns, mapping, collector)
        step: Step = {"step": "read", "layout": "predictions", "columns": columns.roles}
        rows, usable = assemble(collector, [mapping], context, step)
        place = functools.partial(_place, collector)
        values = {
            column: parsed_predictions(collected.finish(), usable, column, place)
            for column, collected in cells.items()
        }
    if not columns.roles:  # A row that was skipped would shift all the later ones.
        context.options = dataclasses.replace(context.options, on_bad_rows="error")
    report_broken_rows(int(usable.sum()), collector, columns.roles, context)
    if not usable.any():
        raise DataError(f"{part.name}: It is empty: it has no predictions.")
    return FileTable(rows, usable, values, columns, is_bare, collector, context)


def _is_a_bare_column(records: RecordSource) -> bool:
    """Whether the one name that was taken for the header is the first number of a column."""
    if len(records.header) != 1 or not records.header_is_a_row:
        return False
    name = records.header[0]
    return kind_of_cell(name) in NUMERIC or _NO_NUMBER.fullmatch(name) is not None


def _collect(
    records: RecordSource, columns: Columns, mapping: ColumnMapping, collector: Collector
) -> dict[str, NumberCollector]:
    """Give the collector the ids and the true ratings, and gather each column of predictions."""
    cells = {column: NumberCollector(of_times=False) for column in columns.predictions}
    wanted = Wanted(list(dict.fromkeys([*columns.roles.values(), *columns.predictions])))
    with contextlib.closing(records.batches(lambda: wanted)) as batches:
        for batch in batches:
            if not len(batch.positions):
                continue
            no_ids = {_NO_IDS: np.zeros(len(batch.positions), np.int64)}
            collector.add(RecordBatch(batch.positions, batch.columns | no_ids), mapping)
            for column, collected in cells.items():
                collected.add(batch.columns[column])
    collector.end()
    return cells


def _place(collector: Collector, row: int) -> str:
    return f"{collector.parts[0].unit} {collector.locate(row).position:,}"
