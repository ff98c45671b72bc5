"""NeuMF's network (He et al., 2017)."""

import torch
from torch import Tensor, nn

from fastrev.core.model_file import prefixed
from fastrev.models.neural.engine.corpus import Query
from fastrev.models.neural.engine.network import Corpora, Network
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.dense import Dropout, Perceptron, rescale_output, stored_linear
from fastrev.models.neural.layers.embeddings import Entries, IdEmbeddings


class NeuMFNetwork(Network):
    """A generalised matrix factorisation (GMF) and a perceptron (MLP), each with its own vectors.

        phi_GMF = p_u^G * q_i^G, entry by entry
        phi_MLP = MLP([p_u^M; q_i^M])
        score   = b_u + b_i + h . [phi_GMF; phi_MLP] + c

    A user's encoding is [p_u^G; p_u^M], and an item's is [q_i^G; q_i^M].
    """

    biases: Biases
    id_vectors: IdEmbeddings

    def __init__(self, sizes: tuple[int, int], *, n_factors: int, dropout: float) -> None:
        super().__init__(sizes)
        self.dropout = Dropout(dropout)
        self.biases = Biases(sizes)
        self.id_vectors = IdEmbeddings.normal(sizes, 2 * n_factors)
        self.mlp = Perceptron(2 * n_factors, n_factors, n_factors)
        self.output = nn.Linear(2 * n_factors, 1)

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """Each id's two vectors, end to end."""
        vectors: Tensor = self.dropout(self.id_vectors[side](query.ids))
        return vectors

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """h . [phi_GMF; phi_MLP] + c."""
        p_gmf, p_mlp = users.chunk(2, dim=1)
        q_gmf, q_mlp = items.chunk(2, dim=1)
        phi_mlp = self.mlp(self.dropout(torch.cat([p_mlp, q_mlp], 1)))
        phi_gmf = p_gmf * q_gmf
        scores: Tensor = self.output(torch.cat([phi_gmf, phi_mlp], 1))
        return scores[:, 0]

    def rescale(self, scale: float, shift: float) -> None:
        """Rescale the last layer."""
        rescale_output(self.output, scale, shift)

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {
            **prefixed("biases", self.biases.stored()),
            **prefixed("ids", self.id_vectors.stored()),
            **prefixed("mix", self.mlp.stored()),
            **prefixed("output", stored_linear(self.output)),
        }
