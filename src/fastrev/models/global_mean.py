"""The baseline that knows nothing."""

import dataclasses

import numpy as np

from fastrev.core.training import Epochs, Training
from fastrev.models.factorization.factors import NO_BIAS, FactorModel, Factors


@dataclasses.dataclass(kw_only=True, eq=False)
class GlobalMean(FactorModel):
    """r(u, i) = the training mean."""

    iterative = False

    def _train(self, training: Training) -> Epochs:
        weights = Factors.zeros(training.sizes, 0)
        weights.penalties[:, 0] = NO_BIAS
        yield float(np.mean(training.ratings**2)), weights
