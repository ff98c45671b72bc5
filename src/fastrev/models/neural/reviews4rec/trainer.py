"""Training as reviews4rec does it: in stars, by dense Adam, on the same batches in every epoch."""

import dataclasses
from typing import Any

import torch
from torch import Tensor, nn

from fastrev._utils.arrays import Float64s, Int64s, Strings
from fastrev.core.training import SIDES, Training
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.neural.engine.network import Network
from fastrev.models.neural.engine.runtime import computing
from fastrev.models.neural.engine.stepping import StepOptions
from fastrev.models.neural.engine.trainer import NeuralTrainer
from fastrev.models.neural.engine.weights import NeuralWeights
from fastrev.models.neural.layers.biases import Biases

_FIRST_MU = 4.0


class StarTrainer(NeuralTrainer):
    """Trains a network whose scores are stars, and yields copies whose scores are standardised.

    Those copies are ordinary networks, so they predict, explain and fold in as any other does.

    Parameters
    ----------
    stars : ndarray of shape (n_rows,)
        The training ratings.
    mean, deviation : float
        stars = mean + deviation * score.
    learns_mu : bool
        Whether a global bias mu, which starts at 4, is added to the network's score.
    **arguments
        Those of `NeuralTrainer`.
    """

    def __init__(
        self,
        training: Training,
        *,
        stars: Float64s,
        mean: float,
        deviation: float,
        learns_mu: bool,
        steps: StepOptions,
        **arguments: Any,
    ) -> None:
        super().__init__(training, steps=dataclasses.replace(steps, every_row=True), **arguments)
        self._stars = torch.tensor(stars, dtype=torch.float32, device=self._device)
        self._mean = mean
        self._deviation = deviation
        first_mu = torch.tensor(_FIRST_MU if learns_mu else 0.0, dtype=torch.float32)
        self._mu = nn.Parameter(first_mu.to(self._device), requires_grad=learns_mu)
        self._order = self._rng.permutation(len(stars))

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, NeuralWeights]:
        """Visit every row once, in the first epoch's order."""
        mse, in_stars = super().run_epoch(epoch, n_epochs)
        weights = in_stars.copy()
        with computing(self._training.team):
            self._standardise(weights.network)
        return mse / self._deviation**2, weights

    def _targets(self, rows: Tensor) -> Tensor:
        """The stars less mu."""
        return self._stars[rows] - self._mu

    def _next_order(self) -> Int64s:
        return self._order

    def _start_biases(self, biases: Biases) -> None:
        """They keep their values and get no penalty. Only `fold_in` reads the ridge's."""
        biases.ridge_penalties[:] = torch.tensor(ridge_biases(self._training, None, None).penalties)

    def _start(self, network: Network, vocabulary: Strings) -> None:
        network.register_parameter("mu", self._mu)  # so that the optimiser finds it
        super()._start(network, vocabulary)

    def _standardise(self, network: Network) -> None:
        """Turn a copy's stars into scores, and move mu into its last layer."""
        del network.mu
        scale = 1 / self._deviation
        network.rescale(scale, shift=(float(self._mu) - self._mean) * scale)
        if network.biases is not None:
            for side in SIDES:
                network.biases.values[side].weight.mul_(scale)
