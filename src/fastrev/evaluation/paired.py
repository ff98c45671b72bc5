"""Intervals and tests for a metric, or for two models' difference in it, under any protocol.

A *run* is one fit of each model on one split. What varies by chance depends on the protocol: the
split if there are several, and always the users who happen to be in the data.
"""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s
from fastrev.evaluation.coldness import FEWEST_USERS
from fastrev.evaluation.intervals import Spread, jackknife_spread, log_interval

Key = TypeVar("Key")


class Difference(NamedTuple):
    """The mean difference between two models' metrics on the same splits, and its interval.

    Attributes
    ----------
    mean : float
        The mean over the runs.
    low : float or None
        The lower end of the confidence interval. None if there is nothing to show a spread, as
        for the coverage of the catalogue on a single split.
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


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A mean, from which an interval at any level and a p-value follow.

    Attributes
    ----------
    mean : float
        The mean over the runs.
    spreads : tuple of Spread
        Each way in which its variance was estimated. The most cautious one counts.
    is_skewed : bool
        True for a metric itself, which cannot be negative, and so gets an interval that is
        symmetric on a log scale. False for a difference.
    """

    mean: float
    spreads: tuple[Spread, ...] = ()
    is_skewed: bool = False

    def interval(self, level: float = 0.95) -> Difference:
        """Give the mean with its two-sided t interval.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        Difference
            Its ends are None if nothing shows a spread.
        """
        if not self.spreads or (self.is_skewed and self.mean == 0):
            return Difference(self.mean, low=None, high=None)
        margin = max(spread.margin(level) for spread in self.spreads)
        if self.is_skewed:
            return Difference(self.mean, *log_interval(self.mean, margin))
        return Difference(self.mean, low=self.mean - margin, high=self.mean + margin)

    @property
    def p_value(self) -> float | None:
        """The two-sided p-value against a mean of zero, or None if nothing shows a spread.

        A difference's is below 0.05 exactly when the 95% interval leaves out zero.
        """
        return max(map(self._p_value, self.spreads), default=None)

    def _p_value(self, spread: Spread) -> float:
        from scipy.special import stdtr

        if spread.variance == 0:
            return float(self.mean == 0)
        t = abs(self.mean) / math.sqrt(spread.variance)
        return 2 * float(stdtr(spread.degrees_of_freedom, -t))


class Sample(NamedTuple):
    """A metric in one run, and the values that it is the mean of.

    Attributes
    ----------
    mean : float
        The metric.
    values : ndarray or None
        A value for each test row or each user. None for a metric that is no such mean.
    users : ndarray or None
        The code of the user that each value belongs to. A user has one code in every run.
    """

    mean: float
    values: Float64s | None = None
    users: Int32s | None = None

    def minus(self, other: Self) -> Self:
        """The paired difference from another model's sample in the same run."""
        if self.values is None or other.values is None:
            return type(self)(self.mean - other.mean)
        return type(self)(self.mean - other.mean, self.values - other.values, self.users)


class Design(NamedTuple):
    """How the runs of an experiment are related.

    Attributes
    ----------
    split_of_run : tuple of int
        The number of each run's split. Runs with one number differ only in the models' seeds.
    test_to_train : float
        The number of test rows over the number of training rows.
    """

    split_of_run: tuple[int, ...]
    test_to_train: float

    @property
    def n_splits(self) -> int:
        """The number of distinct splits."""
        return len(set(self.split_of_run))

    def estimate(self, samples: Sequence[Sample]) -> Estimate:
        """The mean of a sample for each run.

        Several splits do not show the whole spread: they all have the same users, and a few can
        agree by chance. So the users are resampled too, and the wider interval counts.
        """
        return self._estimate([sample.mean for sample in samples], over_users(samples))

    def pooled_estimate(self, values: Sequence[Float64s], users: Sequence[Int32s]) -> Estimate:
        """The mean of all the runs' values together, for a slice that some runs have little of."""
        all_values = np.concatenate(values)
        mean = float(all_values.mean())
        # These average to the pooled mean, and vary as much as the runs make it vary.
        usual_size = len(all_values) / len(values)
        run_means = [mean + float(np.sum(each - mean)) / usual_size for each in values]
        all_users = np.concatenate(users)
        if np.count_nonzero(np.bincount(all_users)) < FEWEST_USERS:
            return Estimate(mean)
        return self._estimate(run_means, over_users([Sample(mean, all_values, all_users)]))

    def _estimate(self, run_means: Sequence[float], of_users: Spread | None) -> Estimate:
        mean = statistics.fmean(run_means)
        if self.n_splits > 1:
            by_split = defaultdict(list)
            for split, run_mean in zip(self.split_of_run, run_means, strict=True):
                by_split[split].append(run_mean)
            split_means = [statistics.fmean(each) for each in by_split.values()]
            of_splits = over_splits(split_means, self.test_to_train)
            return Estimate(mean, (of_splits,) if of_users is None else (of_splits, of_users))
        if of_users is None:
            return Estimate(mean)  # the seeds alone would pass one test set off as all of them
        if len(run_means) == 1:
            return Estimate(mean, (of_users,))
        of_seeds = over_splits(run_means, test_to_train=0)
        return Estimate(mean, (of_users.plus(of_seeds),))


def over_splits(means: Sequence[float], test_to_train: float) -> Spread:
    """The spread of the mean over two or more splits that share rows.

    Splits of one data set are not independent, so the variance of the mean of n values is not
    taken as variance / n, but as:

        (1 / n + test rows / training rows) * variance

    References
    ----------
    Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.
    """
    n_splits = len(means)
    return Spread((1 / n_splits + test_to_train) * statistics.variance(means), n_splits - 1)


def over_users(samples: Sequence[Sample]) -> Spread | None:
    """The spread of the mean over the runs, from a jackknife that leaves out one user at a time.

    A user is left out of every run at once, with all of their rows. None if the samples have no
    values, or one of them has a single user.
    """
    shifts = []
    codes = []
    for mean, values, users in samples:
        if values is None or users is None:
            return None
        sizes = np.bincount(users)
        present = np.flatnonzero(sizes)
        if len(present) < 2:
            return None
        excess = np.bincount(users, weights=values - mean)[present]
        shifts.append(excess / (len(values) - sizes[present]))
        codes.append(present)

    all_codes = np.concatenate(codes)
    shift_of_user = np.bincount(all_codes, weights=np.concatenate(shifts)) / len(samples)
    return jackknife_spread(shift_of_user[np.bincount(all_codes) > 0])


def paired_difference(
    differences: Sequence[float], test_to_train: float, level: float = 0.95
) -> Difference:
    """The interval over splits alone, from one model's error less another's on each of them."""
    design = Design(tuple(range(len(differences))), test_to_train)
    return design.estimate([Sample(each) for each in differences]).interval(level)


def paired_t_test(differences: Sequence[float]) -> float | None:
    """The two-sided p-value that treats the splits as independent; None if they show no spread."""
    if len(set(differences)) < 2:
        return None
    spread = over_splits(differences, test_to_train=0)
    return Estimate(statistics.fmean(differences), (spread,)).p_value


def holm(p_values: Mapping[Key, float | None]) -> dict[Key, float | None]:
    """Correct a family of p-values for their number, by Holm's method. None is no test.

    The chance that any true null hypothesis then has a value below alpha is at most alpha.
    """
    tested = {key: p for key, p in p_values.items() if p is not None}
    corrected: dict[Key, float | None] = dict.fromkeys(p_values)
    largest = 0.0
    for n_smaller, key in enumerate(sorted(tested, key=tested.__getitem__)):
        largest = max(largest, (len(tested) - n_smaller) * tested[key])
        corrected[key] = min(largest, 1.0)
    return corrected
