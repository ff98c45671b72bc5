"""Biased matrix factorisation."""

import dataclasses
from typing import Annotated, ClassVar

from fastrev._kernels.arrays import MAX_WIDTH
from fastrev._settings import Real, Whole
from fastrev.models.base import WIDTHS, SearchSpace
from fastrev.models.factors import FactorModel
from fastrev.models.sgd import RatingSGD
from fastrev.models.training import Epochs, Training, decayed


@dataclasses.dataclass(kw_only=True, eq=False)
class MF(FactorModel):
    """r(u, i) = mean + b[u] + b[i] + p[u] @ q[i], by stochastic gradient descent.

    A number for `l2` is the usual penalty at each visit; None adapts it to each id's count and
    to the noise. `bias_l2` is as Bias's `l2`.
    """

    search_space: ClassVar[SearchSpace] = {**WIDTHS, "learning_rate": (0.01, 0.2), "l2": (0.03, 1)}

    n_factors: Annotated[int, Whole(1, MAX_WIDTH)] = 40
    learning_rate: Annotated[float, Real(zero=False)] = 0.1
    l2: Annotated[float | None, Real()] = None
    bias_l2: Annotated[float | None, Real()] = None

    def _rating_level(self, training: Training) -> RatingSGD:
        return RatingSGD(training, self.n_factors, self.l2, (self.bias_l2, self.bias_l2))

    def _train(self, training: Training) -> Epochs:
        sgd = self._rating_level(training)
        for epoch in range(self.epochs):
            yield sgd.epoch(decayed(self.learning_rate, epoch / self.epochs)), sgd.weights
