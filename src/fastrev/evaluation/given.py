"""What `evaluate` takes in place of a model of fastrev's: another library's, or predictions."""

import os
import warnings
from collections.abc import Sized
from typing import Any

from fastrev._utils.arrays import Float64s
from fastrev.core.predictions import checked_predictions, in_row_order, pair_frame
from fastrev.data.frames import frame_header
from fastrev.data.reading import some_of
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, DataWarning, SettingError
from fastrev.evaluation.matching import PredictionTable
from fastrev.evaluation.names import MetricNames
from fastrev.evaluation.scoring import Scoring


def given_scoring(metrics: MetricNames | None, min_rating: float | None) -> Scoring:
    """The metrics that were asked for. Raises a SettingError if any needs lists."""
    scoring = Scoring.chosen(metrics, min_rating, needs_lists=False)
    if scoring.ranking:
        asked = "min_rating is for ranking metrics. " if metrics is None else ""
        raise SettingError(
            f"{asked}{scoring.ranking[0].title} judges each user's list from the whole catalogue, "
            "which predictions of the test rows cannot give. Ask for mse, mae or rmse, or pass a "
            "model of fastrev's."
        )
    return scoring


def given_name(given: Any) -> str:
    """What a result calls it."""
    return type(given).__name__ if _can_predict(given) else "predictions"


def given_predictions(given: Any, test: Reviews) -> Float64s:
    """A finite prediction for each test row, from an object with `predict`, a frame or an array."""
    if isinstance(given, str | os.PathLike | Reviews | type):
        raise DataError(
            f"evaluate takes a fitted model or predictions first, not {repr(given)[:80]}. Open a "
            "model file with fastrev.load, and score a file of predictions with the command "
            "`fastrev evaluate`."
        )
    if _can_predict(given):
        answer = given.predict(pair_frame(test.users, test.items))
        return _checked(in_row_order(answer), test, f"{given_name(given)}.predict")

    given = _with_its_ids_as_columns(given)
    header = frame_header(given)
    if header is not None and len(header) != 1:
        (predictions,) = PredictionTable.of_frame(given, header).matched_to(test).values()
        return predictions
    column = given if header is None else given[header[0]]
    predictions = _checked(column, test, "The predictions")
    by_index = in_row_order(column)
    if by_index is not column and not by_index.index.equals(column.index):
        warnings.warn(
            "The predictions were taken by position, though their index numbers the rows in "
            "another order. Pass .sort_index() if that is the test set's, or else .to_numpy().",
            DataWarning,
            stacklevel=3,
        )
    return predictions


def _can_predict(given: Any) -> bool:
    return callable(getattr(given, "predict", None))  # A frame may have a column of that name.


def _with_its_ids_as_columns(given: Any) -> Any:
    """Make a frame of Surprise's list of predictions, or of pandas' rows indexed by their pair."""
    if isinstance(given, list) and given and hasattr(given[0], "_fields"):
        return dict(zip(given[0]._fields, map(list, zip(*given, strict=True)), strict=True))
    if getattr(getattr(given, "index", None), "nlevels", 1) > 1:
        return given.reset_index()
    return given


def _checked(values: Any, test: Reviews, source: str) -> Float64s:
    if hasattr(values, "detach"):  # NumPy takes no tensor that has a gradient or is on a GPU.
        values = values.detach().cpu().double()
    try:
        return checked_predictions(values, len(test), source)
    except DataError as error:
        n_dropped = sum(test.dropped.values())
        if not n_dropped or not isinstance(values, Sized) or len(values) != len(test) + n_dropped:
            raise
        raise DataError(
            f"{error} Reading dropped {n_dropped:,} rows ({some_of(list(test.dropped))}). "
            "Predict test.to_frame(), or pass a frame of user, item and prediction."
        ) from None
