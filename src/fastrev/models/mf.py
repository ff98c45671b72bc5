"""Biased matrix factorisation."""

import dataclasses
from typing import ClassVar

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.training import Epochs, Training, decayed
from fastrev.models.factorization.factors import FactorModel
from fastrev.models.factorization.sgd import RatingSGD


@dataclasses.dataclass(kw_only=True, eq=False)
class MF(FactorModel):
    """r(u, i) = mean + b[u] + b[i] + p[u] @ q[i], by stochastic gradient descent.

    A number for `l2` is the usual penalty at each visit; None adapts it to each id's count and
    to the noise. `bias_l2` is as Bias's `l2`.
    """

    search_space: ClassVar[SearchSpace] = {**WIDTHS, "learning_rate": (0.01, 0.2), "l2": (0.03, 1)}

    n_factors: int = 40
    learning_rate: float = 0.1
    l2: float | None = None
    bias_l2: float | None = None

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "learning_rate": FloatRange(zero=False),
        "l2": FloatRange(),
        "bias_l2": FloatRange(),
    }

    def _rating_level(self, training: Training) -> RatingSGD:
        return RatingSGD(training, self.n_factors, self.l2, (self.bias_l2, self.bias_l2))

    def _train(self, training: Training) -> Epochs:
        sgd = self._rating_level(training)
        for epoch in range(self.epochs):
            yield sgd.epoch(decayed(self.learning_rate, epoch / self.epochs)), sgd.weights
