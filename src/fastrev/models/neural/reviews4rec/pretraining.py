"""NeuMF's two branches as networks of their own, from which reviews4rec starts the whole."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fastrev.core.training import SIDES
from fastrev.models.neural.engine.corpus import Query
from fastrev.models.neural.engine.network import Corpora, Network
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.dense import Dropout, Perceptron
from fastrev.models.neural.layers.embeddings import IdEmbeddings
from fastrev.models.neural.networks.neumf import NeuMFNetwork


class NeuMFBranch(Network):
    """One branch of `NeuMFNetwork`, with biases and an output layer of its own.

    GMF:                     score = b_u + b_i + h . (p_u * q_i) + c
    MLP, with `perceptron`:  score = b_u + b_i + h . MLP([p_u; q_i]) + c
    """

    biases: Biases
    id_vectors: IdEmbeddings
    reads_known_side = True

    def __init__(
        self, sizes: tuple[int, int], *, perceptron: bool, n_factors: int, dropout: float
    ) -> None:
        super().__init__(sizes)
        self.dropout = Dropout(dropout)
        self.biases = Biases(sizes)
        self.id_vectors = IdEmbeddings.normal(sizes, n_factors)
        self.mlp = Perceptron(2 * n_factors, n_factors, n_factors) if perceptron else None
        self.output = nn.Linear(n_factors, 1)
        self._scale = 1.0
        self._shift = 0.0

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """p_u or q_i."""
        vectors: Tensor = self.dropout(self.id_vectors[side](query.ids))
        return vectors

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """h . phi + c."""
        if self.mlp is None:
            phi = users * items
        else:
            phi = self.mlp(self.dropout(torch.cat([users, items], 1)))
        scores: Tensor = self.output(phi)
        return scores[:, 0]

    def rescale(self, scale: float, shift: float) -> None:
        """Only predictions change, since `join_branches` needs the output layer as it is."""
        self._scale = scale
        self._shift = shift

    def rate_ids(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The rescaled scores of pairs of ids."""
        return self._scale * super().rate_ids(corpora, encodings, ids) + self._shift

    def biases_as_trained(self, side: int) -> Tensor:
        """One side's table of biases, before it was rescaled."""
        return self.biases.values[side].weight / self._scale


def join_branches(network: NeuMFNetwork, gmf: NeuMFBranch, mlp: NeuMFBranch) -> None:
    """Start NeuMF from its trained branches. Their biases are averaged, and their h are joined."""
    assert mlp.mlp is not None
    network.mlp.load_state_dict(mlp.mlp.state_dict())
    network.output.weight.copy_(torch.cat([gmf.output.weight, mlp.output.weight], 1))
    network.output.bias.copy_((gmf.output.bias + mlp.output.bias) / 2)
    for side in SIDES:
        vectors = torch.cat([gmf.id_vectors[side].weight, mlp.id_vectors[side].weight], 1)
        network.id_vectors[side].weight.copy_(vectors)
        biases = (gmf.biases_as_trained(side) + mlp.biases_as_trained(side)) / 2
        network.biases.values[side].weight.copy_(biases)
