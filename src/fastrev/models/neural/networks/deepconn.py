"""DeepCoNN's and DeepCoNN++'s network (Zheng, Noroozi and Yu, 2017)."""

import torch
from torch import Tensor

from fastrev.core.model_file import prefixed
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.dense import FactorisationMachine, Perceptron, rescale_output
from fastrev.models.neural.layers.embeddings import Entries
from fastrev.models.neural.networks.towers import MACHINE_RANK, DocumentTowers


class DeepCoNNNetwork(DocumentTowers):
    """Rates the encodings x_u and y_i of the user's and the item's documents.

    DeepCoNN:                 score = FM([x_u; y_i])
    DeepCoNN++, with `plus`:  score = b_u + b_i + MLP([x_u; y_i])
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        word_vectors: Tensor | None,
        *,
        plus: bool,
        train_word_vectors: bool,
        n_filters: int,
        n_factors: int,
        standardize: bool,
        dropout: float,
    ) -> None:
        super().__init__(
            sizes,
            word_vectors,
            train_word_vectors=train_word_vectors,
            n_filters=n_filters,
            n_factors=n_factors,
            standardize=standardize,
            dropout=dropout,
        )
        self.head: Perceptron | FactorisationMachine
        if plus:
            self.biases = Biases(sizes)
            self.head = Perceptron(2 * n_factors, n_factors, 1, dropout)
        else:
            self.head = FactorisationMachine(2 * n_factors, MACHINE_RANK)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """The factorisation machine or the perceptron, over [x_u; y_i]."""
        scores: Tensor = self.head(torch.cat([users, items], 1))
        return scores.flatten()

    def rescale(self, scale: float, shift: float) -> None:
        """Rescale the last layer."""
        rescale_output(self.head, scale, shift)

    def stored(self) -> Entries:
        """The entries of the model file."""
        entries = super().stored() | prefixed("head", self.head.stored())
        if self.biases is not None:
            entries |= prefixed("biases", self.biases.stored())
        return entries
