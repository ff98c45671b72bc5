"""From a file of predictions, and perhaps a test file, to a prediction for each test row."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.common.pairs import find_pairs
from fastrev._utils.arrays import Float64s
from fastrev.core.checks import require_ratings
from fastrev.data.reading import some_of
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, DataWarning
from fastrev.evaluation.matching import PredictionTable
from fastrev.io.bad_rows import report_outliers
from fastrev.io.parts import Need, Part, find_parts
from fastrev.io.predictions.numbers import stored_array
from fastrev.io.predictions.row_order import in_row_order
from fastrev.io.predictions.tables import FORMAT_OPTIONS, FileTable, read_table
from fastrev.io.read import read
from fastrev.io.unrated import unrated_marker


class Predicted(NamedTuple):
    """Test rows with their predictions.

    Attributes
    ----------
    test : Reviews
        The rows and their true ratings.
    predictions : dict of str to ndarray
        Each column of predictions, with one value for each of those rows.
    reading : str
        Says how the files were read.
    has_ids : bool
        False if the rows came without users and items, and so all have the same.
    """

    test: Reviews
    predictions: dict[str, Float64s]
    reading: str
    has_ids: bool = True


def read_beside(
    source: str, files: Sequence[str], reading: Mapping[str, Any], columns: Sequence[str] = ()
) -> Predicted:
    """Read a test set, and match a file of predictions to its rows.

    Parameters
    ----------
    source : str
        The file of predictions.
    files : sequence of str
        The test set, as `fastrev.read` takes it.
    reading : mapping
        Keywords of `fastrev.read`. They describe the test set, and apply to the predictions too
        where they fit.
    columns : sequence of str
        The columns of predictions, if the caller has named any.
    """
    part = _only_part(source)
    array = stored_array(part)
    if array is not None:
        table = PredictionTable(part.name, {"prediction": array})
        notes = ["Read predictions from an array."]
        is_bare = False
    else:
        found = _table_beside(part, reading, columns)
        _warn(found.context.doubts)
        rows = found.rows.take(found.usable)
        table = PredictionTable(
            part.name,
            found.predictions,
            pairs=(rows.user_column, rows.item_column) if found.has_ids else None,
            ratings=rows.ratings if rows.has_ratings else None,
            place=found.place,
        )
        notes = [found.reading()]
        is_bare = found.is_bare

    test = read(files, **reading)
    require_ratings(test, "test set", "Scoring predictions")
    if table.pairs is None:
        predictions, note = in_row_order(table, test, files, reading, is_bare=is_bare)
        notes.append(note)
    else:
        predictions = table.matched_to(test)
    return Predicted(test, predictions, "\n".join([" ".join(notes), test.reading]))


def _table_beside(part: Part, reading: Mapping[str, Any], columns: Sequence[str]) -> FileTable:
    """`fastrev predict` writes UTF-8 whatever it has read, so the format options come second."""
    plain = {name: value for name, value in reading.items() if name not in FORMAT_OPTIONS}
    try:
        return read_table(part, plain, columns, is_alone=False)
    except DataError:
        if len(plain) == len(reading):
            raise
    return read_table(part, reading, columns, is_alone=False)


def read_alone(source: str, reading: Mapping[str, Any], columns: Sequence[str] = ()) -> Predicted:
    """Read a file that has both the true ratings and the predictions. See `read_beside`."""
    part = _only_part(source)
    found = (
        None
        if stored_array(part) is not None
        else read_table(part, reading, columns, is_alone=True)
    )
    if found is None or not found.rows.has_ratings:
        raise DataError(
            f"{part.name} does not seem to have both true ratings and predictions. Give the test "
            "file after it, or name the two columns with --rating and --prediction."
        )
    context = found.context
    rows = found.rows
    usable = found.usable
    marker = unrated_marker(rows.ratings[usable], context)
    if marker is not None:
        usable = usable & (rows.ratings != marker)
    if usable.any() and not context.options.allow_outliers:
        rows, usable = report_outliers(rows, usable, found.collector, context)
    test = rows.take(usable)

    if not found.has_ids:
        context.doubt(
            f"{part.name} has no columns that look like the user and the item, so there are no "
            "intervals. If it has them, name them with --user NAME and --item NAME."
        )
    elif n_repeats := _n_repeats(test):
        context.doubt(
            f"{part.name}: {n_repeats:,} of {len(test):,} rows repeat a user-item pair. Every row "
            "was scored, so those pairs count more than once."
        )
    _warn(context.doubts)
    is_kept = usable[found.usable]
    kept = {column: values[is_kept] for column, values in found.predictions.items()}
    predictions = PredictionTable(part.name, kept).matched_to(test)
    return Predicted(test, predictions, found.reading(), found.has_ids)


def _only_part(source: str) -> Part:
    parts = [part for part in find_parts(source) if part.need is not Need.SPARE]
    if len(parts) > 1:
        names = some_of([part.file_name for part in parts])
        raise DataError(f"{source} stands for several files of predictions: {names}. Name one.")
    if not os.path.isfile(parts[0].path):
        raise DataError(f"{source} is a pipe or a device. Save the predictions in a file first.")
    return parts[0]


def _n_repeats(rows: Reviews) -> int:
    pairs = rows.user_column.codes, rows.item_column.codes
    return int(np.count_nonzero(find_pairs(pairs, pairs) != np.arange(len(rows))))


def _warn(doubts: Sequence[str]) -> None:
    for doubt in doubts:
        warnings.warn(doubt, DataWarning, stacklevel=3)
