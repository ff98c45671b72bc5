"""Matches predictions that have no ids to a test file's rows, some of which reading may drop."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastrev._utils.arrays import Bools, Float64s
from fastrev.data.columns import ID_ROLES
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextBuilder
from fastrev.errors import DataError, DataWarning
from fastrev.evaluation.matching import PredictionTable
from fastrev.io.assemble import assemble
from fastrev.io.collector import Collector
from fastrev.io.options import ReadOptions
from fastrev.io.predictions.tables import FORMAT_OPTIONS
from fastrev.io.records import ReadContext
from fastrev.io.sources import collect


def in_row_order(
    table: PredictionTable,
    test: Reviews,
    files: Sequence[str],
    reading: Mapping[str, Any],
    *,
    is_bare: bool,
) -> tuple[dict[str, Float64s], str]:
    """Each column's prediction for each test row, and a sentence on how they were matched.

    There may be a prediction for each row of the files, or for each row that reading kept.
    `is_bare` says that the table is one column with no header.
    """
    n_in_files = len(test) + sum(test.dropped.values())
    fitting = {len(test), n_in_files}
    # pandas calls a nameless column 0, and only the count tells that from a prediction.
    if is_bare and table.predictions["prediction"][0] == 0 and len(table) - 1 in fitting:
        if len(table) in fitting:
            raise DataError(
                f"{table.name}: Its first line, 0, could be a prediction or the header that "
                "pandas writes. Give it the header 'prediction'."
            )
        table = _rows_of(table, np.arange(len(table)) > 0)

    if len(table) == len(test):
        if test.dropped:
            warnings.warn(
                f"{table.name} was taken to follow the {len(test):,} of the test file's "
                f"{n_in_files:,} rows that fastrev.read keeps, with the latest row of a repeated "
                "pair. If it follows other rows, write each prediction with its user and item.",
                DataWarning,
                stacklevel=2,
            )
        return table.matched_to(test), "They were taken in the order of the test rows."
    if len(table) != n_in_files:
        kept = f", of which reading kept {len(test):,}" if test.dropped else ""
        raise DataError(
            f"{table.name} has {len(table):,} predictions, and the test file has {n_in_files:,} "
            f"rows{kept}. Give one for each row, in order. Empty lines do not count, and a first "
            "line that is no number is the header."
        )

    rows, has_ids = _every_row(files, reading)
    if len(rows) != n_in_files:
        raise DataError(
            "Some lines of the test file could not be split into cells, so the predictions in "
            f"{table.name} cannot be counted off against its rows. Correct those lines."
        )
    rows = rows.take(has_ids)
    with_ids = dataclasses.replace(
        _rows_of(table, has_ids), pairs=(rows.user_column, rows.item_column)
    )
    note = (
        f"They were taken in the order of the test file's rows, without the "
        f"{n_in_files - len(test):,} that reading dropped."
    )
    return with_ids.matched_to(test, expects_extra=True), note


def _every_row(files: Sequence[str], reading: Mapping[str, Any]) -> tuple[Reviews, Bools]:
    """The user and the item of every row of the files, and a mask of the rows that have both."""
    options = ReadOptions(
        choices={role: reading.get(role) for role in ID_ROLES},
        required=ID_ROLES,
        drop_rules=False,
        **{name: reading[name] for name in FORMAT_OPTIONS if name in reading},
    )
    context = ReadContext(options)
    with TextBuilder() as texts:
        collector = Collector(texts)
        findings = collect(files, context, collector)
        return assemble(collector, findings.mappings, context, {"step": "read"})


def _rows_of(table: PredictionTable, is_kept: Bools) -> PredictionTable:
    rows = np.flatnonzero(is_kept)
    return dataclasses.replace(
        table,
        predictions={column: values[rows] for column, values in table.predictions.items()},
        ratings=None if table.ratings is None else table.ratings[rows],
        place=lambda row: table.place(int(rows[row])),
    )
