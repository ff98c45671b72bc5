"""What a model is fitted for: its targets, its validation metric and its rule for divergence."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Int32s

Predict = Callable[[Int32s, Int32s], Float64s]
"""Takes users and items as rows of a model's tables, and gives predictions in the data's units."""

# Predicting the mean scores 1 on standardised ratings. A sound run never comes near twice that.
_DIVERGED_MSE = 2.0


class RatingScale(NamedTuple):
    """Maps between ratings and the scores that a model learns: rating = mean + deviation * score.

    Attributes
    ----------
    mean, deviation : float
        The mean and the standard deviation of the training ratings.
    low, high : float
        The lowest and the highest training rating, to which predictions are clipped.
    """

    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def of(cls, ratings: Float64s) -> Self:
        """The scale on which these ratings have mean 0 and deviation 1."""
        low = float(ratings.min())
        high = float(ratings.max())
        if low == high:
            return cls(mean=low, deviation=0.0, low=low, high=high)
        return cls(mean=float(ratings.mean()), deviation=float(ratings.std()), low=low, high=high)

    def standardise(self, ratings: Float64s) -> Float32s:
        """The scores of these ratings."""
        scores = ratings - self.mean
        scores /= self.deviation or 1
        return scores.astype(np.float32)

    def to_ratings(self, scores: Float64s, *, clip: bool) -> Float64s:
        """The ratings of these scores, kept within the training range if `clip` is set."""
        ratings = self.deviation * scores
        ratings += self.mean
        return ratings.clip(self.low, self.high, out=ratings) if clip else ratings

    @property
    def factor_unit(self) -> float:
        """Multiplies both sides' factors, to put their product in the ratings' units."""
        return float(self.deviation**0.5)

    def biases_in_ratings(self, biases: Float32s) -> Float64s:
        """A copy of a model's biases in the ratings' units."""
        return biases.astype(np.float64) * self.deviation

    def factors_in_ratings(self, factors: Float32s) -> Float64s:
        """A copy of one side's factors, whose product with the other's is in the ratings' units."""
        return factors.astype(np.float64) * self.factor_unit


class HeldOut(NamedTuple):
    """Validation rows. Users and items are rows of the model's tables, or UNKNOWN."""

    users: Int32s
    items: Int32s
    ratings: Float64s


class Task(Protocol):
    """All that `Model.fit` needs to know of what is being learned."""

    def scale_of(self, ratings: Float64s) -> RatingScale:
        """How the training ratings become the model's targets."""

    def validation_error(self, predict: Predict, held_out: HeldOut) -> float | None:
        """The figure by which the epoch is chosen, if the task has one. Lower is better."""

    def has_diverged(self, training_loss: float, n_rows: int) -> bool:
        """Whether an epoch over `n_rows` rows that ended with this loss has failed."""


@dataclasses.dataclass(frozen=True)
class RatingPrediction:
    """Predicting ratings under the mean squared error.

    Targets are standardised, so that one set of defaults suits every scale of ratings.

    Attributes
    ----------
    largest_sound_error : float
        How many deviations off one training prediction of a sound model can be. Among a few rows
        one such error raises the mean a lot, which must not count as divergence.
    """

    largest_sound_error: float = 0.0

    def scale_of(self, ratings: Float64s) -> RatingScale:
        """The scale that standardises the ratings."""
        return RatingScale.of(ratings)

    def validation_error(self, predict: Predict, held_out: HeldOut) -> float:
        """The mean squared error, in the ratings' units."""
        errors = predict(held_out.users, held_out.items) - held_out.ratings
        return float(np.mean(errors**2))

    def has_diverged(self, training_loss: float, n_rows: int) -> bool:
        """Whether the training MSE is NaN, or about twice that of predicting the mean."""
        return not training_loss < _DIVERGED_MSE + self.largest_sound_error**2 / n_rows


class TopN:
    """Ordering the items for each user, in one pass. Scores are not ratings, and have no error."""

    def scale_of(self, ratings: Float64s) -> RatingScale:
        """The scale that standardises the ratings, which a model may read as evidence."""
        return RatingScale.of(ratings)

    def validation_error(self, predict: Predict, held_out: HeldOut) -> None:
        """None, as there is no epoch to choose."""

    def has_diverged(self, training_loss: float, n_rows: int) -> bool:
        """Never, as there are no epochs."""
        return False
