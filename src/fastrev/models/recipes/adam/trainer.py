"""The training loop of reviews4rec's `bias_only` and `MF_dot`."""

import dataclasses
import math

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models.dropout import dropout_mask
from fastrev._utils.arrays import Float32s
from fastrev.core.training import ITEMS, SIDES, USERS, Trainer, Training, kernel_seed
from fastrev.models.factorization.factors import Factors
from fastrev.models.recipes.adam.optimiser import MU_ROW, DenseAdam
from fastrev.models.recipes.shifted import ShiftedFactors
from fastrev.models.recipes.stars import Stars

_INITIAL_MU = 4.0
_INITIAL_BIAS = 0.1
# reviews4rec keeps a row for each id that only held-out rows have. Nothing but weight decay moves
# their biases, so this one row stands for them all.
_UNKNOWN_ROW = MU_ROW + 1
_NO_MASK = np.zeros(0, np.float32)


class AdamTrainer(Trainer[Factors]):
    """Trains mu, the biases and any factors in stars. The settings are those of `SachdevaMF`."""

    def __init__(
        self,
        training: Training,
        *,
        n_factors: int,
        dropout: float,
        batch_size: int,
        learning_rate: float,
        l2: float,
    ) -> None:
        self._training = training
        self._dropout = dropout
        self._dropout_rng = training.rng("dropout")
        self._stars = Stars.of(training)
        self._weights = ShiftedFactors.extending(Factors.zeros(training.sizes, n_factors))

        first_user = _UNKNOWN_ROW + 1
        first_item = first_user + training.sizes[USERS]
        n_rows = first_item + training.sizes[ITEMS]
        pairs = np.stack([training.ids[USERS] + first_user, training.ids[ITEMS] + first_item], 1)
        # reviews4rec shuffles once, when it splits the rows.
        order = training.rng("order").permutation(len(pairs))
        self._adam = DenseAdam(
            pairs[order],
            self._stars.ratings[order].astype(np.float32),
            n_rows=n_rows,
            n_factors=n_factors,
            batch_size=batch_size,
            learning_rate=learning_rate,
            l2=l2,
        )
        self._tables = self._adam.weights[first_user:first_item], self._adam.weights[first_item:]

    def initialize(self) -> None:
        """Start mu at 4 stars and the biases at 0.1, and draw Xavier-uniform factors."""
        self._adam.weights[:, 0] = _INITIAL_BIAS
        self._adam.weights[MU_ROW, 0] = _INITIAL_MU
        rng = self._training.rng("factors")
        for table in self._tables:
            factors = table[:, 1:]
            # reviews4rec's tables have one spare row.
            bound = math.sqrt(6 / (len(factors) + 1 + self._weights.n_factors))
            for rows in row_slices(factors):
                factors[rows] = rng.uniform(-bound, bound, factors[rows].shape)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, Factors]:
        """Take every batch once. The error of an epoch that has diverged is infinite."""
        mse = self._adam.run_epoch(self._draw_mask, self._training.team)
        loss = self._stars.loss_of(mse)
        if math.isinf(loss):
            return loss, self._weights
        return loss, self._standardised()

    def _draw_mask(self, size: int) -> Float32s:
        if not size:
            return _NO_MASK
        return dropout_mask(size, self._dropout, kernel_seed(self._dropout_rng))

    def _standardised(self) -> Factors:
        """The weights as scores. An unknown id's bias goes into the offset, once for each side."""
        deviation = self._stars.deviation
        mu = float(self._adam.weights[MU_ROW, 0])
        unknown_bias = float(self._adam.weights[_UNKNOWN_ROW, 0])
        for side in SIDES:
            table = self._tables[side]
            self._weights.biases(side)[:] = (table[:, 0] - unknown_bias) / deviation
            np.divide(table[:, 1:], math.sqrt(deviation), out=self._weights.factors(side))
        offset = (mu + len(SIDES) * unknown_bias - self._stars.mean) / deviation
        return dataclasses.replace(self._weights, offset=offset)
