"""TopicMF with the paper's width and penalty, and LibRec's training."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.settings import FloatRange, Rules
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import SIDES, Training
from fastrev.models.factorization.fold_in import PriorOf
from fastrev.models.recipes.stars import Stars
from fastrev.models.recipes.zhang.in_stars import TrainedInStars
from fastrev.models.recipes.zhang.sgd import PlainSGD
from fastrev.models.topic_mf.model import TopicMF
from fastrev.models.topic_mf.trainer import TopicMFTrainer, phi_multipliers

# The deviation of the first factors and biases, and the largest first weight of a word in a topic.
_FIRST_SCALE = 0.01


class LibRecTrainer(TopicMFTrainer):
    """Starts from small random values, and puts no bound on a step of kappa or on a topic."""

    def __init__(self, *arguments: Any, initial_kappa: float, **settings: Any) -> None:
        super().__init__(*arguments, **settings, anchored=False)
        self._initial_kappa = initial_kappa

    def initialize(self) -> None:
        """Draw the factors, the biases and phi."""
        weights = self._rating_sgd.weights
        for side in SIDES:
            for table in weights.factors(side), weights.biases(side):
                table[:] = _FIRST_SCALE * self._rng.standard_normal(table.shape, np.float32)
        self._phi[:] = self._rng.uniform(0, _FIRST_SCALE, self._phi.shape)
        self._kappa[:] = self._initial_kappa

    def _update_kappa(self, gradient: Float64s, rate: float) -> None:
        """Take all the reviews' steps at once. A kappa stops at zero, as the transform needs."""
        np.maximum(self._kappa - rate * gradient, 0, out=self._kappa)

    def _update_phi(self, word_sums: Float32s, topic_sums: Float32s) -> None:
        self._phi *= phi_multipliers(self._phi, word_sums, topic_sums)


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangTopicMF(PaperRecipe, TrainedInStars, TopicMF, paper="zhang2016"):
    """TopicMF at the K and lambda of Zhang et al., and otherwise as LibRec trains it.

    One set of factors serves the ratings, which are in stars, and the words. Factors and biases
    start with a deviation of 0.01. New ids are folded in from their ratings alone. Without
    validation rows, a tenth of the training rows choose the epoch. See `TopicMF` for the rest.

    Parameters
    ----------
    n_factors : int, default 40
        K.
    transform : {"additive", "multiplicative"}, default "additive"
        How the factors give theta.
    text_weight : float, default 0.001
        mu. At this value and this kappa, the words hardly move the factors.
    initial_kappa : float, default 0.01
        Where each kappa starts.
    weighting : {"tfidf", "frequency"}, default "frequency"
        How a review's words are weighted.
    vocabulary_size : int, default 5000
        How many of the most frequent training words are modelled.
    learning_rate : float, default 0.01
        The rate, which is constant.
    l2 : float, default 0.1
        The penalty on the factors, which counts once for each rating.
    bias_l2 : float, default 0.1
        The penalty on the biases, which also counts once for each rating.
    epochs : int, default 100
        The most passes over the training rows.
    patience : int or None, default 10
        Training stops after this many epochs without a better one.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core for the words. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed.
    """

    overfits = True
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": [0.001, 100],
        "initial_kappa": [0.01, 30],
        "l2": (0.03, 0.3),
    }

    n_factors: int = 40
    text_weight: float = 0.001
    initial_kappa: float = 0.01
    weighting: str = "frequency"
    learning_rate: float = 0.01
    l2: float = 0.1
    bias_l2: float = 0.1
    epochs: int = 100
    clip: bool = False

    _setting_rules: ClassVar[Rules] = {"initial_kappa": FloatRange(high=1e6)}

    def _rating_sgd(self, training: Training) -> PlainSGD:
        return PlainSGD(
            training,
            n_factors=self.n_factors,
            learning_rate=self.learning_rate,
            l2=self.l2,
            bias_l2=self.bias_l2,
        )

    def _trainer(self, training: Training) -> LibRecTrainer:
        return LibRecTrainer(
            training,
            self._rating_sgd,
            initial_kappa=self.initial_kappa,
            multiplicative=self._is_multiplicative,
            text_weight=self.text_weight,
            tfidf=self._uses_tfidf,
            vocabulary_size=self.vocabulary_size,
        )

    def _standardised(self, weights: Any, stars: Stars) -> Any:
        """Kappa grows as the factors shrink, so that theta stays the same."""
        unit = stars.deviation if self._is_multiplicative else math.sqrt(stars.deviation)
        standardised = super()._standardised(weights, stars)
        return dataclasses.replace(standardised, kappa=weights.kappa * unit)

    def _text_prior(self, new: FoldInData, weights: Any) -> PriorOf | None:
        return None
