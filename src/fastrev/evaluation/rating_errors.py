"""The MSE, MAE and RMSE of some predicted ratings, with their intervals."""

import math
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s
from fastrev.evaluation.intervals import Interval, error_interval
from fastrev.evaluation.names import MAE, MSE, RMSE, Metric


class Measured(NamedTuple):
    """A metric's value, and its interval if it has one."""

    value: float
    interval: Interval | None


def mean_squared(residuals: Float64s) -> float:
    """The MSE, from each row's prediction less its rating."""
    return float(np.mean(residuals**2))


def mean_absolute(residuals: Float64s) -> float:
    """The MAE, from each row's prediction less its rating."""
    return float(np.mean(np.abs(residuals)))


def rating_errors(residuals: Float64s, users: Int32s) -> dict[Metric, Measured]:
    """The MSE, MAE and RMSE, from each row's prediction less its rating, and its user."""
    mse = mean_squared(residuals)
    of_mse = error_interval(residuals**2, users)
    of_rmse = Interval(math.sqrt(of_mse.low), math.sqrt(of_mse.high)) if of_mse else None
    return {
        MSE: Measured(mse, of_mse),
        MAE: Measured(mean_absolute(residuals), error_interval(np.abs(residuals), users)),
        RMSE: Measured(math.sqrt(mse), of_rmse),
    }
