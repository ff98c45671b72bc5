"""Ties TopicMF's item factors to topic factors of their own, through anchors.

Users have no anchors. On real reviews theirs gain nothing, and a user's few reviews repeat that
user's own ratings so closely that the topics seem to predict them.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import one_blas_thread
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDE_NAMES, USERS, Training
from fastrev.models.factorization.anchors import AnchorScale
from fastrev.models.factorization.factors import FACTOR_PENALTY, Factors
from fastrev.models.factorization.sgd import RatingSGD

# MF's penalty lies inside the noise edge, where anchors of full length would also amplify noise.
_SHARE_OF_LENGTH = 0.7
# Later, the topic factors begin to fit single reviews' praise and blame, and so their ratings.
_EPOCHS_FOR_SCALE = 4

FIRST_TOPIC_FACTOR = 0.15
"""Where a topic factor starts. At zero, the magnitude would have no gradient."""


class Anchors(NamedTuple):
    """The topic factors g, and how they give the anchors of the items' factors.

    Attributes
    ----------
    topic_factors : Factors
        g, which stands in for gamma in theta. Its biases are unused.
    centre : ndarray of shape (n_topics,)
        The mean of the items' `relative_magnitudes`.
    scale : float
        What multiplies the centred magnitudes.
    """

    topic_factors: Factors
    centre: Float32s
    scale: float

    def of_items(self, first: int = 0) -> Float32s:
        """The items' anchors, from this row on."""
        magnitudes = relative_magnitudes(self.topic_factors.factors(ITEMS)[first:])
        anchors: Float32s = self.scale * (magnitudes - self.centre)
        return anchors

    def grown(self, sizes: tuple[int, int]) -> Self:
        """A copy with rows added. A new user favours no topic, and a new item is the average."""
        n_users, n_items = map(len, self.topic_factors.rows)
        grown = self.topic_factors.grown(sizes)
        grown.factors(USERS)[n_users:] = FIRST_TOPIC_FACTOR
        grown.factors(ITEMS)[n_items:] = FIRST_TOPIC_FACTOR + self.centre - self.centre.min()
        return self._replace(topic_factors=grown)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "user_topic_factors": self.topic_factors.factors(USERS),
            "item_topic_factors": self.topic_factors.factors(ITEMS),
            "anchor_centre": self.centre,
            "anchor_scale": self.scale,
        }

    @classmethod
    def restored(cls, stored: ArrayReader, factors: Factors) -> Self:
        """Read back the anchors of these factors."""
        n_topics = factors.n_factors
        sizes = len(factors.rows[USERS]), len(factors.rows[ITEMS])
        topic_factors = Factors.zeros(sizes, n_topics)
        for side, name in enumerate(SIDE_NAMES):
            table = stored.array(f"{name}_topic_factors", np.float32, sizes[side], n_topics)
            topic_factors.factors(side)[:] = table
        centre = stored.array("anchor_centre", np.float32, n_topics)
        return cls(topic_factors, centre, stored.number("anchor_scale"))


def relative_magnitudes(topic_factors: Float32s) -> Float32s:
    """abs(g), less each row's mean."""
    magnitudes: Float32s = np.abs(topic_factors)
    magnitudes -= magnitudes.mean(axis=1, keepdims=True)
    return magnitudes


class AnchoredSGD:
    """Runs epochs of MF whose penalty draws the items' factors to their anchors, and not to zero.

    Attributes
    ----------
    topic_factors : Factors
        g, which the caller trains in place.
    """

    def __init__(self, training: Training, sgd: RatingSGD, text_weight: float) -> None:
        self._n_ratings = training.grid.counts[ITEMS]
        self._sgd = sgd
        self._length = _SHARE_OF_LENGTH * math.sqrt(text_weight)
        self._anchor_scale = AnchorScale(training, ITEMS, sgd.ridge)
        self._scale = 0.0
        self.topic_factors = Factors.zeros(training.sizes, sgd.weights.n_factors)

    def anchors(self, epoch: int) -> Anchors:
        """The anchors for the present topic factors."""
        magnitudes = relative_magnitudes(self.topic_factors.factors(ITEMS))
        with one_blas_thread():
            centre = self._anchor_scale.centre(magnitudes)
            if epoch < _EPOCHS_FOR_SCALE:
                self._scale = self._length * self._anchor_scale.of(magnitudes - centre)
        return Anchors(self.topic_factors, centre, self._scale)

    def run_epoch(self, epoch: int, n_epochs: int, anchors: Anchors) -> tuple[float, Factors]:
        """Visit every rating once.

        The kernel's penalty shrinks a row by exp(-decay) in an epoch. Adding tanh(decay / 2) of the
        anchor before and after it makes the anchor the one point that stays where it is.
        """
        weights = self._sgd.weights
        penalty_rate = self._sgd.rate(epoch, n_epochs) * self._sgd.penalty_scale
        decay = self._n_ratings * np.log1p(penalty_rate * weights.rows[ITEMS][:, FACTOR_PENALTY])
        pull = np.tanh(decay / 2, dtype=np.float32)[:, None] * anchors.of_items()
        weights.factors(ITEMS)[:] += pull
        mse, _ = self._sgd.run_epoch(epoch, n_epochs)
        weights.factors(ITEMS)[:] += pull
        return mse, weights
