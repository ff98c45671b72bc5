"""Intervals for one model's metrics on one test set, whose users are taken as the sample."""

import math
from typing import NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s

_LEVEL = 0.95
# With fewer, one outlying user would make an interval far wider, and it would cover no better.
_FEWEST_DEGREES_OF_FREEDOM = 2
# An interval that reaches this many times its mean says nothing, and a wider one could overflow.
_LARGEST_FACTOR = 1000


class Interval(NamedTuple):
    """The ends of a 95% confidence interval."""

    low: float
    high: float


def t_quantile(degrees_of_freedom: float, level: float = _LEVEL) -> float:
    """How many standard errors a two-sided interval reaches on each side."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + level) / 2))


class Spread(NamedTuple):
    """An estimate of the variance of a mean, and the degrees of freedom that it rests on."""

    variance: float
    degrees_of_freedom: float

    def margin(self, level: float = _LEVEL) -> float:
        """How far a two-sided t interval reaches on each side of the mean."""
        return t_quantile(self.degrees_of_freedom, level) * math.sqrt(self.variance)

    def plus(self, other: Self) -> Self:
        """The spread from two independent sources, by Welch and Satterthwaite's rule."""
        variance = self.variance + other.variance
        if variance == 0:
            return self
        terms = [
            (each.variance / variance) ** 2 / each.degrees_of_freedom for each in (self, other)
        ]
        return type(self)(variance, 1 / sum(terms))


def jackknife_spread(shifts: Float64s) -> Spread:
    """The spread of a mean, from how far it moves as each of two or more users is left out.

    A few heavy or badly predicted users can make up most of the variance. It is then uncertain
    itself, so the degrees of freedom are Satterthwaite's.
    """
    n_users = len(shifts)
    squares = shifts**2
    total = float(squares.sum())
    if total == 0:
        return Spread(0.0, n_users - 1)
    satterthwaite = 1 / float(np.sum((squares / total) ** 2))
    degrees_of_freedom = min(max(satterthwaite, _FEWEST_DEGREES_OF_FREEDOM), n_users - 1)
    return Spread(total * (n_users - 1) / n_users, degrees_of_freedom)


def share_interval(by_user: Float64s) -> Interval | None:
    """An interval for the mean of values from 0 to 1, or None for a single value.

    Most users score 0, so the plain t interval is too short above, and has no width if all do.
    This is Wilson's interval, with the number of users raised as far as the values vary less than
    zeros and ones would.
    """
    n_users = len(by_user)
    if n_users < 2:
        return None
    mean = float(by_user.mean())
    variance = float(by_user.var())
    # The few values that are not 0 say little of the spread, so one more is assumed to be 1.
    n_effective = n_users * (n_users * mean * (1 - mean) + 1) / (n_users * variance + 1)
    pull = t_quantile(n_users - 1) ** 2 / n_effective
    centre = (mean + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    # Rounding must not put an end beyond the mean, or outside 0 to 1.
    low = float(np.clip(centre - margin, 0, mean))
    high = float(np.clip(centre + margin, mean, 1))
    return Interval(low, high)


def error_interval(errors: Float64s, users: Int32s) -> Interval | None:
    """An interval for the mean of the rows' errors, or None if they all belong to one user.

    One user's errors are alike, so the spread is that of a jackknife over users. Errors are skewed,
    so the interval is symmetric on a log scale.
    """
    n_rows_by_user = np.bincount(users)
    has_rows = n_rows_by_user > 0
    n_users = int(np.count_nonzero(has_rows))
    if n_users < 2:
        return None
    mean = float(errors.mean())
    if mean == 0:
        return Interval(0.0, 0.0)
    n_rows = n_rows_by_user[has_rows]
    sums = np.bincount(users, weights=errors)[has_rows]
    # The share by which the mean falls when each user is left out.
    shifts = (sums / mean - n_rows) / (len(errors) - n_rows)
    return log_interval(mean, mean * jackknife_spread(shifts).margin())


def log_interval(mean: float, margin: float) -> Interval:
    """An interval for a positive mean, which is symmetric on a log scale.

    A margin that is small beside the mean reaches about that far on both sides.
    """
    factor = math.exp(min(margin / mean, math.log(_LARGEST_FACTOR)))
    return Interval(mean / factor, mean * factor)
