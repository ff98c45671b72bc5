"""Asks a model from outside fastrev for its predictions, and checks what comes back."""

import sys
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s, Strings
from fastrev._utils.display import as_frame
from fastrev.errors import DataError


def pair_frame(users: Strings, items: Strings) -> Any:
    """What `predict` is given: a new pandas frame that holds the users and the items alone."""
    return as_frame({"user": users, "item": items})


def in_row_order(answer: Any) -> Any:
    """`predict`'s answer, put back in the order of `pair_frame` if its index holds those rows.

    pandas reorders rows when it sorts or groups them, and each keeps its label.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(answer, pandas.Series | pandas.DataFrame):
        return answer
    labels = answer.index.to_numpy()
    if labels.dtype.kind in "iu" and np.array_equal(np.sort(labels), np.arange(len(labels))):
        return answer.sort_index()
    return answer


def as_predictions(values: Any, n_rows: int, source: str) -> Float64s:
    """One number for each row, as a new array, which may hold NaN. See `checked_predictions`."""
    advice = f"Give one number for each of the {n_rows:,} rows, in their order."
    try:
        array = np.asarray(values)
        is_numeric = array.ndim > 0 and array.dtype.kind in "biufO"
        predictions = array.astype(np.float64) if is_numeric else None
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{source}: these are not numbers ({error}). {advice}") from None
    if predictions is None:
        found = f"an array of {array.dtype}" if array.ndim else repr(values)[:60]
        raise DataError(f"{source}: found {found} in place of predictions. {advice}")
    if predictions.ndim == 2 and predictions.shape[1] == 1:
        predictions = predictions[:, 0]
    if predictions.ndim != 1:
        raise DataError(f"{source}: the predictions have the shape {predictions.shape}. {advice}")
    if len(predictions) != n_rows:
        raise DataError(f"{source}: the length is {len(predictions):,}. {advice}")
    return predictions


def checked_predictions(values: Any, n_rows: int, source: str) -> Float64s:
    """One finite number for each row, as a new array, or else a DataError.

    Parameters
    ----------
    values : array-like of shape (n_rows,) or (n_rows, 1)
        The predictions. They are taken by position, whatever index they have.
    n_rows : int
        The number of rows that they are for.
    source : str
        Where they came from, such as "Mine.predict". The error's message opens with it.
    """
    predictions = as_predictions(values, n_rows, source)
    is_finite = np.isfinite(predictions)
    if not is_finite.all():
        raise DataError(
            f"{source}: {np.count_nonzero(~is_finite):,} of {n_rows:,} predictions are NaN or "
            f"infinite (first: row {np.argmin(is_finite) + 1:,}). Every row needs a number, such "
            "as the mean rating if its user or item is unknown."
        )
    return predictions
