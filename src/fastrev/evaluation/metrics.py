"""A fitted model's error on held-out rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev._utils.display import Tabular
from fastrev._version import __version__
from fastrev.core.checks import require_rows
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews, Step


@dataclasses.dataclass(frozen=True)
class Metrics(Tabular):
    """A model's errors on some rows, with a record of where they came from.

    `evaluate` returns this. Every row counts once, whether or not the model had seen its user and
    item.

    Attributes
    ----------
    mse : float
        The mean squared error, in squared rating points.
    mae : float
        The mean absolute error, in rating points.
    rmse : float
        The square root of `mse`.
    n_rows : int
        The number of rows evaluated.
    n_unknown_users : int
        The number of rows whose user the model does not know.
    n_unknown_items : int
        The number of rows whose item the model does not know.
    model : str
        The model's name.
    settings : dict
        The model's settings. `random_state` is the seed that the fit used, even if it was None.
    protocol : tuple of dict
        The steps that made the rows, such as reading, taking a k-core and splitting.
    fingerprint : str
        The fingerprint of the rows evaluated.
    version : str
        The version of fastrev.
    """

    mse: float
    mae: float
    rmse: float
    n_rows: int
    n_unknown_users: int
    n_unknown_items: int
    model: str = dataclasses.field(repr=False)
    settings: dict[str, Any] = dataclasses.field(repr=False)
    protocol: tuple[Step, ...] = dataclasses.field(repr=False)
    fingerprint: str = dataclasses.field(repr=False)
    version: str = dataclasses.field(default=__version__, repr=False)

    def to_columns(self) -> dict[str, list[Any]]:
        """The model's name, the errors and the counts, as a table of one row.

        Returns
        -------
        dict of str to list
            Each column's name, and a list that holds its one value.
        """
        figures = [field.name for field in dataclasses.fields(self) if field.repr]
        return {name: [getattr(self, name)] for name in ["model", *figures]}


def mean_squared(residuals: Float64s) -> float:
    """The MSE, from each row's prediction less its rating."""
    return float(np.mean(residuals**2))


def mean_absolute(residuals: Float64s) -> float:
    """The MAE, from each row's prediction less its rating."""
    return float(np.mean(np.abs(residuals)))


def evaluate(model: Model, test: Reviews, *, unknown: str = "warn") -> Metrics:
    """Measure how well a fitted model predicts some ratings.

    The predictions are those of `model.predict`, so they are clipped to the range of the training
    ratings unless the model has `clip=False`.

    Parameters
    ----------
    model : Model
        A fitted model.
    test : Reviews
        The rows to predict, usually held out from training. Their text is not read.
    unknown : {"warn", "ignore", "error"}, default "warn"
        What to do about users and items that the model does not know, as for `Model.predict`.
        Their rows count like any other.

    Returns
    -------
    Metrics
        The MSE, MAE and RMSE, and the numbers of rows with unknown ids.

    Raises
    ------
    NotFittedError
        If the model has not been fitted.
    DataError
        If `test` is not `Reviews` or is empty, or if it has an unknown id and `unknown` is "error".
    """
    require_rows(test, "test set")
    residuals = model.predict(test, unknown=unknown) - test.ratings
    user_rows, item_rows = model.locate(test)
    mse = mean_squared(residuals)
    return Metrics(
        mse=mse,
        mae=mean_absolute(residuals),
        rmse=math.sqrt(mse),
        n_rows=len(test),
        n_unknown_users=int((user_rows < 0).sum()),
        n_unknown_items=int((item_rows < 0).sum()),
        model=model.name(),
        settings=model.settings() | {"random_state": model.fitted_.seed},
        protocol=test.protocol,
        fingerprint=test.fingerprint,
    )
