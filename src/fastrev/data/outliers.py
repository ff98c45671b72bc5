"""Finds ratings that lie far off the scale of the others, such as 55 or 999 among five stars.

A single such rating dominates a squared error. Skewed ratings and long tails are valid, however.
So a rating is an outlier only if the others fill a scale that clearly ends, and a wide gap lies
between that end and the rating.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s

OUTLIER_REMEDY = (
    "Correct or remove them, or skip them with on_bad_rows='skip' (--on-bad-rows skip). If they "
    "are real, read the data with allow_outliers=True (--allow-outliers)."
)
# A gap is wide if it is more than this many times the range of the other ratings.
_GAP_IN_WIDTHS = 3
# At most this share of the ratings can be outliers on each side.
_LARGEST_SHARE = 0.02
# The other ratings must take this many different values to count as a scale.
_FEWEST_LEVELS = 3
# A scale clearly ends if this many ratings are nearer to its end than to its median. A long tail
# thins out, so it would seldom hold as many just before so wide a gap.
_RATINGS_NEAR_AN_END = 20
_SAMPLE_SIZE = 2000


class UsualRange(NamedTuple):
    """The range of the ratings that are not outliers.

    Attributes
    ----------
    low : float
        The lowest rating that is not an outlier.
    high : float
        The highest rating that is not an outlier.
    """

    low: float
    high: float

    def excludes(self, ratings: Float64s) -> Bools:
        """Mark the outliers.

        Parameters
        ----------
        ratings : ndarray of shape (n_rows,)
            The ratings to check.

        Returns
        -------
        ndarray of bool, shape (n_rows,)
            True where a rating lies outside this range.
        """
        return (ratings < self.low) | (ratings > self.high)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def usual_range(ratings: Float64s) -> UsualRange | None:
    """The range of the ratings without their outliers, or None if there are no outliers."""
    if len(ratings) <= _RATINGS_NEAR_AN_END or _is_too_narrow_for_a_gap(ratings):
        return None
    ordered = np.sort(ratings)
    connected = _connected_range(ordered)
    inside = ordered[~connected.excludes(ordered)]
    n_levels = 1 + np.count_nonzero(np.diff(inside))
    if n_levels < _FEWEST_LEVELS:
        return None

    median = inside[len(inside) // 2]
    n_near_low = np.count_nonzero(inside <= (connected.low + median) / 2)
    n_near_high = np.count_nonzero(inside >= (connected.high + median) / 2)
    whole = UsualRange(low=float(ordered[0]), high=float(ordered[-1]))
    usual = UsualRange(
        low=connected.low if n_near_low >= _RATINGS_NEAR_AN_END else whole.low,
        high=connected.high if n_near_high >= _RATINGS_NEAR_AN_END else whole.high,
    )
    return None if usual == whole else usual


def _is_too_narrow_for_a_gap(ratings: Float64s) -> bool:
    """A quick test on a sample, which spares most data sets from being sorted."""
    stride = math.ceil(len(ratings) / _SAMPLE_SIZE)
    middle_width = np.ptp(np.quantile(ratings[::stride], [0.05, 0.95]))
    return bool(np.ptp(ratings) <= (1 + _GAP_IN_WIDTHS) * middle_width)


def _connected_range(ordered: Float64s) -> UsualRange:
    """The middle ratings, and all that can be reached from them without crossing a wide gap."""
    n_outer = max(1, int(_LARGEST_SHARE * len(ordered)))
    reached = UsualRange(low=ordered[n_outer], high=ordered[-1 - n_outer])
    while True:
        widest_gap = _GAP_IN_WIDTHS * (reached.high - reached.low)
        # Any scale may run on to zero, however seldom that end is used.
        floor = min(reached.low - widest_gap, 0)
        ceiling = max(reached.high + widest_gap, 0)
        first = np.searchsorted(ordered, floor, side="left")
        last = np.searchsorted(ordered, ceiling, side="right") - 1
        wider = UsualRange(low=float(ordered[first]), high=float(ordered[last]))
        if wider == reached:
            return wider
        reached = wider
