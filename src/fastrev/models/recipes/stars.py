"""Ratings on five stars, the scale for which the papers chose their rates and initial values."""

import math
from typing import NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.core.tasks import RatingPrediction, RatingScale
from fastrev.core.training import Training

_FEWEST_STARS = 1.0
_MOST_STARS = 5.0
# Predicting no stars at all has a squared error of at most 25.
_DIVERGED_MSE = 100.0


class JudgedInStars(RatingPrediction):
    """A sound fit may start from a fixed number of stars, which can be many deviations off."""

    def has_diverged(self, training_loss: float, n_rows: int) -> bool:
        """Whether `Stars.loss_of` has marked the epoch as failed."""
        return not math.isfinite(training_loss)


class Stars(NamedTuple):
    """The training ratings in stars. A fit's weights give scores: stars = mean + deviation * score.

    Ratings of up to five stars are taken as they are. Any other scale, such as 1 to 10 or 0 and 1,
    is mapped linearly onto 1 to 5.

    Attributes
    ----------
    ratings : ndarray of shape (n_rows,)
        Each training row's rating, in stars.
    mean, deviation : float
        What turns a standardised score into stars. The deviation is never zero.
    """

    ratings: Float64s
    mean: float
    deviation: float

    @classmethod
    def of(cls, training: Training) -> Self:
        """The stars of a fit's rows."""
        ratings = np.asarray(training.reviews.ratings, np.float64)
        scale = RatingScale.of((training.given or training.reviews).ratings)
        if scale.low >= 0 and _FEWEST_STARS < scale.high <= _MOST_STARS:
            return cls(ratings, scale.mean, scale.deviation or 1.0)
        stars_per_point = (_MOST_STARS - _FEWEST_STARS) / ((scale.high - scale.low) or 1.0)
        return cls(
            ratings=_FEWEST_STARS + stars_per_point * (ratings - scale.low),
            mean=_FEWEST_STARS + stars_per_point * (scale.mean - scale.low),
            deviation=stars_per_point * scale.deviation or 1.0,
        )

    def loss_of(self, mse: float) -> float:
        """An epoch's MSE in stars as one of scores, or infinity if the fit has diverged."""
        return mse / self.deviation**2 if mse < _DIVERGED_MSE else math.inf
