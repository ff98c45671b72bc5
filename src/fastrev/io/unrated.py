"""Finds the rating that only marks a row as not rated, such as -1 beside ratings of 1 to 10."""

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.io.bad_rows import TOLERATED_SHARE
from fastrev.io.records import ReadContext

# A scale that stops below this may well have -1 or 0 as one of its few values.
_LOWEST_TOP_OF_A_SCALE = 4
# Surveys and Jester mark a missing answer with one of these, far off any scale up to this size.
_FAR_MARKERS = (99, 999, 9999, -99, -999, -9999)
_LARGEST_SCALE_BESIDE_THEM = 20


def unrated_marker(ratings: Float64s, context: ReadContext) -> float | None:
    """The rating whose rows are to be dropped. A merely suspicious one stays, with a warning."""
    given = context.options.unrated
    if given is not None:
        return None if given is False else given
    lowest = ratings.min()
    highest = ratings.max()
    for marker in {lowest, highest} & {-1, 0, *_FAR_MARKERS}:
        others = ratings[ratings != marker]
        n_marked = len(ratings) - len(others)
        if not len(others) or not _is_suspicious(marker, n_marked, others):
            continue
        found = (
            f"{n_marked:,} of {len(ratings):,} ratings are {marker:g}, beside others of "
            f"{others.min():g} to {others.max():g}."
        )
        remedy = (
            f"Say that it means 'not rated' with unrated={marker:g} (--unrated={marker:g}), or "
            "that it is a rating with unrated=False (--unrated '')."
        )
        # No scale runs -1, 1, 2 and on, but many start at 0.
        if marker == -1 and others.min() >= 1:
            context.assume("the rating -1 means 'not rated'")
            context.doubt(f"{found} Those rows were dropped as unrated. {remedy}")
            return -1
        context.doubt(f"{found} They were kept, but {marker:g} may mark unrated rows. {remedy}")
    return None


def _is_suspicious(marker: float, n_marked: int, others: Float64s) -> bool:
    if marker in _FAR_MARKERS:
        # A few of these are outliers, and are reported as such.
        are_many = n_marked > max(1, TOLERATED_SHARE * (n_marked + len(others)))
        return are_many and np.abs(others).max() <= _LARGEST_SCALE_BESIDE_THEM
    top = others.max()
    if others.min() < 0 or top < _LOWEST_TOP_OF_A_SCALE:
        return False
    if marker == -1:
        return True
    # Counts, such as plays, fall steadily from zero. Ratings rise from their lowest value.
    are_ratings = others.min() >= 0.5 and others.mean() > top / 2
    n_next_lowest = np.count_nonzero(others <= max(1, top / 10))
    return bool(are_ratings and n_marked >= 2 and n_marked > 2 * n_next_lowest)
