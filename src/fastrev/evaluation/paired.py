"""An interval and a test for the mean of paired differences over repeated random splits."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Float64s, Strings
from fastrev.data.ids import IdColumn
from fastrev.evaluation.intervals import t_quantile


class Difference(NamedTuple):
    """The mean difference between two models' metrics on the same splits, and its interval.

    Attributes
    ----------
    mean : float
        The mean over the splits.
    low : float or None
        The lower end of the confidence interval. None if there is nothing to show a spread, as
        for an error on a single split.
    high : float or None
        The upper end, or None likewise.
    """

    mean: float
    low: float | None
    high: float | None

    @property
    def sign(self) -> int:
        """1 if the whole interval lies above zero, -1 if below, and otherwise 0."""
        if self.low is not None and self.low > 0:
            return 1
        if self.high is not None and self.high < 0:
            return -1
        return 0


def paired_difference(
    differences: Sequence[float], test_to_train: float, level: float = 0.95
) -> Difference:
    """A t interval, widened because the splits share rows.

    Splits of one data set are not independent, so the variance of the mean of n differences is
    not taken as variance / n, but as:

        (1 / n + test rows / training rows) * variance

    Parameters
    ----------
    differences : sequence of float
        For each split, one model's error less the other's.
    test_to_train : float
        The number of test rows over the number of training rows. 0 gives Student's interval.
    level : float, default 0.95
        The confidence level.

    References
    ----------
    Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.
    """
    n_splits = len(differences)
    mean = statistics.fmean(differences)
    if n_splits < 2:
        return Difference(mean, low=None, high=None)
    standard_error = math.sqrt((1 / n_splits + test_to_train) * statistics.variance(differences))
    margin = t_quantile(n_splits - 1, level) * standard_error
    return Difference(mean, low=mean - margin, high=mean + margin)


def paired_difference_by_user(
    differences: Sequence[Float64s], users: Sequence[Strings], test_to_train: float
) -> Difference:
    """The wider of two 95% intervals: that over the splits, and one over the users.

    A few splits can agree by chance, and the first interval is then too short. The second takes
    the users as the sample, each with all of their splits, so it needs only one split. It does not
    see how the fits vary, and so is too short by itself if there are several.

    Parameters
    ----------
    differences : sequence of ndarray
        For each split, each user's value under one model less that under the other.
    users : sequence of ndarray
        For each split, the ids of those users.
    test_to_train : float
        The number of test rows over the number of training rows.
    """
    over_splits = paired_difference([float(each.mean()) for each in differences], test_to_train)
    column = IdColumn.of(np.concatenate(users), "user")
    n_users = len(column.names)
    if n_users < 2:
        return over_splits

    # How far each user moves the mean over the splits.
    shifts = [(each - each.mean()) / (len(each) * len(differences)) for each in differences]
    shift_by_user = np.bincount(column.codes, weights=np.concatenate(shifts))
    variance = float(np.sum(shift_by_user**2)) * n_users / (n_users - 1)
    margin = t_quantile(n_users - 1) * math.sqrt(variance)
    mean = over_splits.mean
    if over_splits.high is not None:
        margin = max(margin, over_splits.high - mean)
    return Difference(mean, low=mean - margin, high=mean + margin)


def paired_t_test(differences: Sequence[float]) -> float | None:
    """The two-sided p-value that treats the splits as independent; None if they show no spread."""
    from scipy.special import stdtr

    n_splits = len(differences)
    if n_splits < 2:
        return None
    deviation = statistics.stdev(differences)
    if deviation == 0:
        return None
    t = abs(statistics.fmean(differences)) * math.sqrt(n_splits) / deviation
    return 2 * float(stdtr(n_splits - 1, -t))
