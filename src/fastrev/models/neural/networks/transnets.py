"""TransNets' and TransNets++'s network (Catherine and Cohen, 2017)."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from fastrev.core.model_file import prefixed
from fastrev.core.training import ITEMS, USERS
from fastrev.models.neural.engine.corpus import Query
from fastrev.models.neural.engine.network import Batch, Corpora, Losses
from fastrev.models.neural.layers.dense import FactorisationMachine, Perceptron, rescale_output
from fastrev.models.neural.layers.embeddings import Entries, IdEmbeddings
from fastrev.models.neural.layers.text_cnn import TextCNN
from fastrev.models.neural.layers.words import embed
from fastrev.models.neural.networks.towers import MACHINE_RANK, DocumentTowers

_ID_WIDTH = 5


class TransNetsNetwork(DocumentTowers):
    """A source network that learns to imitate a target network, which reads the pair's own review.

        target:  x_T = CNN_T(the review of u about i)      r_T   = FM_T(x_T)
        source:  z   = Transform([x_u; y_i])               score = FM_S(z)

    With `plus`, the score is FM_S([omega_u; omega_i; z]), and each id's vector omega follows its
    document's encoding. Prediction uses only the source network.

    Attributes
    ----------
    imitates_with_dropout : bool
        Whether z imitates x_T after dropout has acted on both, as in Sachdeva and McAuley's code.
        Otherwise dropout acts only on the inputs of the two machines.
    """

    reads_own_review = True
    imitates_with_dropout = False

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
        n_source_inputs = n_factors
        if plus:
            self.id_vectors = IdEmbeddings.normal(sizes, _ID_WIDTH)
            n_source_inputs += 2 * _ID_WIDTH
        self.transform = Perceptron(2 * n_factors, n_factors, n_factors)
        self.source_head = FactorisationMachine(n_source_inputs, MACHINE_RANK)
        self.target_tower = TextCNN(self.words.width, n_filters, n_factors, standardize)
        self.target_head = FactorisationMachine(n_factors, MACHINE_RANK)

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """The document's encoding, and then any id vector."""
        from_text = super().encode(side, corpora, query)
        if self.id_vectors is None:
            return from_text
        omega = self.dropout(self.id_vectors[side](query.ids))
        return torch.cat([from_text, omega], 1)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """The source network's score."""
        return self._rate_imitation(users, items, self._imitate(users, items))

    def losses(self, corpora: Corpora, batch: Batch) -> Losses:
        """The sum of three losses. They reach separate layers, so a step on it is a step on each.

        (r - r_T)^2     trains CNN_T and FM_T
        |z - x_T|^2     trains the two source encoders and Transform
        (r - score)^2   trains FM_S and the id vectors
        """
        assert batch.own_reviews is not None
        x_target = self.target_tower(embed(self.words, batch.own_reviews))
        if self.imitates_with_dropout:
            x_target = self.dropout(self.dropout(x_target))  # the encoder's, and then the target's
        target_mse = mse_loss(self.target_head(self._machine_input(x_target)), batch.ratings)

        users = self.encode(USERS, corpora, batch.queries[USERS])
        items = self.encode(ITEMS, corpora, batch.queries[ITEMS])
        z = self._imitate(users, items)
        squared_distance = mse_loss(z, x_target.detach()) * self.n_factors

        source_mse = mse_loss(self._rate_imitation(users, items, z.detach()), batch.ratings)
        return Losses(total=target_mse + squared_distance + source_mse, mse=source_mse)

    def rescale(self, scale: float, shift: float) -> None:
        """Rescale the last layer."""
        rescale_output(self.source_head, scale, shift)

    def stored(self) -> Entries:
        """The entries of the model file."""
        entries = {
            **super().stored(),
            **prefixed("transform", self.transform.stored()),
            **prefixed("source_head", self.source_head.stored()),
            **prefixed("target", self.target_tower.stored()),
            **prefixed("target_head", self.target_head.stored()),
        }
        if self.id_vectors is not None:
            entries |= prefixed("ids", self.id_vectors.stored())
        return entries

    def _imitate(self, users: Tensor, items: Tensor) -> Tensor:
        x_u = users[:, : self.n_factors]
        y_i = items[:, : self.n_factors]
        z: Tensor = self.transform(torch.cat([x_u, y_i], 1))
        if self.imitates_with_dropout:
            z = self.dropout(z)
        return z

    def _machine_input(self, encoding: Tensor) -> Tensor:
        """x_T or z, with dropout unless it has had that already."""
        dropped: Tensor = encoding if self.imitates_with_dropout else self.dropout(encoding)
        return dropped

    def _rate_imitation(self, users: Tensor, items: Tensor, z: Tensor) -> Tensor:
        # Without id vectors, these two have no columns.
        omega_u = users[:, self.n_factors :]
        omega_i = items[:, self.n_factors :]
        scores: Tensor = self.source_head(torch.cat([omega_u, omega_i, self._machine_input(z)], 1))
        return scores
