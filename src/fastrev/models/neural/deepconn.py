"""DeepCoNN's and DeepCoNN++'s network."""

from typing import cast

import torch
from torch import Tensor, nn

from fastrev.core.training import SIDES
from fastrev.models.neural.corpus import Limits, Query
from fastrev.models.neural.models import DeepCoNN, DeepCoNNPlus
from fastrev.models.neural.network import Biases, FactorisationMachine, Network, Shelves, perceptron
from fastrev.models.neural.tables import Table
from fastrev.models.neural.text_layers import Encoder, embed

MACHINE_RANK = 8


class DocumentTowers(Network):
    """One encoder for users' documents and one for items'."""

    def __init__(self, model: DeepCoNN, sizes: tuple[int, int], words: Table) -> None:
        super().__init__(model, sizes, words)
        self.limits = Limits(model.document_length, None)
        self.shape = words.weight.shape[1], model.n_filters, model.n_factors, model.standardize
        self.towers = nn.ModuleList(Encoder(*self.shape) for _ in SIDES)

    def tower(self, side: int) -> Encoder:
        return cast(Encoder, self.towers[side])

    def encode(self, side: int, shelves: Shelves, query: Query) -> Tensor:
        words = embed(self.words, shelves[side].documents(query))
        encoded: Tensor = self.drop(self.towers[side](words))
        return encoded


class DeepCoNNNetwork(DocumentTowers):
    def __init__(self, model: DeepCoNN, sizes: tuple[int, int], words: Table) -> None:
        super().__init__(model, sizes, words)
        k = model.n_factors
        self.head: nn.Module
        if isinstance(model, DeepCoNNPlus):
            self.biases, self.head = Biases(sizes), perceptron(2 * k, k, 1, model.dropout)
        else:
            self.head = FactorisationMachine(2 * k, MACHINE_RANK)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        scores: Tensor = self.head(torch.cat([users, items], 1))
        return scores.flatten()


NETWORK = DeepCoNNNetwork
