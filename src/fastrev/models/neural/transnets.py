"""TransNets' and TransNets++'s network."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from fastrev.core.training import SIDES
from fastrev.models.neural.corpus import Query
from fastrev.models.neural.deepconn import MACHINE_RANK, DocumentTowers
from fastrev.models.neural.models import TransNets, TransNetsPlus
from fastrev.models.neural.network import (
    Batch,
    FactorisationMachine,
    Shelves,
    id_tables,
    perceptron,
)
from fastrev.models.neural.tables import Table
from fastrev.models.neural.text_layers import Encoder, embed

_ID_WIDTH = 5


class TransNetsNetwork(DocumentTowers):
    reads_own_review = True

    def __init__(self, model: TransNets, sizes: tuple[int, int], words: Table) -> None:
        super().__init__(model, sizes, words)
        self.k = k = model.n_factors
        id_width = _ID_WIDTH if isinstance(model, TransNetsPlus) else 0
        self.ids = id_tables(sizes, id_width) if id_width else None
        self.transform = perceptron(2 * k, k, k)
        self.source_head = FactorisationMachine(k + 2 * id_width, MACHINE_RANK)
        self.target, self.target_head = Encoder(*self.shape), FactorisationMachine(k, MACHINE_RANK)

    def encode(self, side: int, shelves: Shelves, query: Query) -> Tensor:
        text = super().encode(side, shelves, query)
        return (
            text if self.ids is None else torch.cat([text, self.drop(self.ids[side](query.ids))], 1)
        )

    def _imitate(self, users: Tensor, items: Tensor) -> Tensor:
        imitation: Tensor = self.transform(torch.cat([users[:, : self.k], items[:, : self.k]], 1))
        return imitation

    def _rate(self, users: Tensor, items: Tensor, imitation: Tensor) -> Tensor:
        inputs = [users[:, self.k :], items[:, self.k :], self.drop(imitation)]
        scores: Tensor = self.source_head(torch.cat(inputs, 1))
        return scores

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self._rate(users, items, self._imitate(users, items))

    def losses(self, shelves: Shelves, batch: Batch) -> tuple[Tensor, Tensor]:
        """The three losses reach separate layers, so one step on their sum is a step on each."""
        assert batch.own_reviews is not None
        review = self.target(embed(self.words, batch.own_reviews))
        target_error = mse_loss(self.target_head(self.drop(review)), batch.ratings)
        users, items = (self.encode(side, shelves, batch.queries[side]) for side in SIDES)
        imitation = self._imitate(users, items)
        distance = mse_loss(imitation, review.detach()) * self.k
        error = mse_loss(self._rate(users, items, imitation.detach()), batch.ratings)
        return target_error + distance + error, error


NETWORK = TransNetsNetwork
