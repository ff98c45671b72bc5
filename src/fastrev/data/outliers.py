"""Finds ratings that lie far off the scale of the others, such as 55 or 999 among five stars.

One such rating rules a squared error. Skewed ratings and long tails are valid, so a rating is an
outlier only if the others fill a scale that clearly ends, and a wide gap lies between.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s

OUTLIER_REMEDY = (
    "Correct or remove them, or skip them with on_bad_rows='skip' (--on-bad-rows skip). If they "
    "are real, read the data with allow_outliers=True (--allow-outliers)."
)
_GAP_IN_WIDTHS = 3
_LARGEST_SHARE = 0.02
_FEWEST_LEVELS = 3
# A long tail thins out. It would seldom hold this many ratings just before so wide a gap.
_RATINGS_NEAR_AN_END = 20
_SAMPLE_SIZE = 2000


class UsualRange(NamedTuple):
    """The lowest and the highest rating that is no outlier."""

    low: float
    high: float

    def excludes(self, ratings: Float64s) -> Bools:
        """Marks the outliers."""
        return (ratings < self.low) | (ratings > self.high)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def _connected_range(ordered: Float64s) -> UsualRange:
    """The middle ratings, and all that can be reached from them without crossing a wide gap."""
    n_outer = max(1, int(_LARGEST_SHARE * len(ordered)))
    found = UsualRange(ordered[n_outer], ordered[-1 - n_outer])
    while True:
        reach = _GAP_IN_WIDTHS * (found.high - found.low)
        # Any scale may run on to zero, however seldom that end is used.
        first = np.searchsorted(ordered, min(found.low - reach, 0), "left")
        last = np.searchsorted(ordered, max(found.high + reach, 0), "right") - 1
        wider = UsualRange(float(ordered[first]), float(ordered[last]))
        if wider == found:
            return wider
        found = wider


def usual_range(ratings: Float64s) -> UsualRange | None:
    """The range of the ratings without their outliers, or None if there are no outliers."""
    if len(ratings) <= _RATINGS_NEAR_AN_END:
        return None
    sample = ratings[:: math.ceil(len(ratings) / _SAMPLE_SIZE)]
    middle_width = np.ptp(np.quantile(sample, [0.05, 0.95]))
    if np.ptp(ratings) <= (1 + _GAP_IN_WIDTHS) * middle_width:
        return None  # there is no room for a gap, so most data is never sorted
    ordered = np.sort(ratings)
    connected = _connected_range(ordered)
    inside = ordered[~connected.excludes(ordered)]
    if 1 + np.count_nonzero(np.diff(inside)) < _FEWEST_LEVELS:
        return None
    median = inside[len(inside) // 2]
    ends_below = np.count_nonzero(inside <= (connected.low + median) / 2) >= _RATINGS_NEAR_AN_END
    ends_above = np.count_nonzero(inside >= (connected.high + median) / 2) >= _RATINGS_NEAR_AN_END
    usual = UsualRange(
        connected.low if ends_below else float(ordered[0]),
        connected.high if ends_above else float(ordered[-1]),
    )
    return None if usual == (ordered[0], ordered[-1]) else usual
