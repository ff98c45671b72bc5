"""Tells when ratings to fold in are on another scale than the model's."""

import math

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.core.tasks import RatingScale
from fastrev.errors import DataError

_USUAL_TOPS = 1, 5, 10, 20
# Fewer training rows may not have reached the ends of their scale.
_ROWS_THAT_SHOW_A_SCALE = 100
# How many low ratings could still be honest ones: a few, or more where the scales are close.
_FEW = 3
_MANY = 50


def _width(scale: RatingScale) -> float:
    """Training ratings that are all equal say nothing of how wide their scale is."""
    return scale.high - scale.low or math.inf


def _is_far_outside(scale: RatingScale, ratings: Float64s) -> bool:
    """Any scale may run down to zero, though no training row did."""
    is_far_above = ratings.max() > scale.high + _width(scale)
    is_far_below = ratings.min() < min(scale.low - _width(scale), 0)
    return bool(is_far_above or is_far_below)


def _is_often_outside(scale: RatingScale, ratings: Float64s) -> bool:
    """Like ratings out of 10, or of 0 and 1, beside five stars."""
    margin = _width(scale) / 10
    n_above = np.count_nonzero(ratings > scale.high + margin)
    n_below = np.count_nonzero(ratings < scale.low - margin)
    return bool(n_above > len(ratings) / 10 or n_below >= max(_FEW, len(ratings) / 10))


def _fits_a_smaller_scale(scale: RatingScale, ratings: Float64s) -> bool:
    """Like five stars beside ratings out of 100."""
    top = next((top for top in _USUAL_TOPS if ratings.max() <= top), math.inf)
    low_is_usual = top >= scale.mean or scale.deviation > scale.mean  # as with counts
    if low_is_usual or (ratings == scale.low).all():
        return False
    if 10 * top <= scale.high:
        return len(ratings) >= _FEW or ratings.max() < scale.low
    return 2 * top <= scale.high and len(ratings) >= _MANY


def require_same_scale(scale: RatingScale, n_training_rows: int, ratings: Float64s) -> None:
    """Raise a DataError if the ratings are most likely on another scale."""
    if (
        _is_far_outside(scale, ratings)
        or (n_training_rows >= _ROWS_THAT_SHOW_A_SCALE and _is_often_outside(scale, ratings))
        or _fits_a_smaller_scale(scale, ratings)
    ):
        raise DataError(
            f"These ratings run from {ratings.min():g} to {ratings.max():g}, and the model's from "
            f"{scale.low:g} to {scale.high:g}. Put them on the model's scale or, if they are on "
            "it, pass check_scale=False (--no-check-scale)."
        )
