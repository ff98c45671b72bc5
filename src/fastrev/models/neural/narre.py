"""NARRE's network."""

import torch
from torch import Tensor, nn

from fastrev.core.training import SIDES
from fastrev.models.neural.corpus import Limits, Query
from fastrev.models.neural.models import NARRE
from fastrev.models.neural.network import (
    Biases,
    Network,
    Shelves,
    id_tables,
    masked_softmax,
    perceptron,
)
from fastrev.models.neural.tables import Table
from fastrev.models.neural.text_layers import Encoder, embed


class NARRENetwork(Network):
    def __init__(self, model: NARRE, sizes: tuple[int, int], words: Table) -> None:
        super().__init__(model, sizes, words)
        k, self.limits = model.n_factors, Limits(model.review_length, model.n_reviews)
        self.biases, self.ids = Biases(sizes), id_tables(sizes, k)
        self.towers = nn.ModuleList(
            Encoder(words.weight.shape[1], model.n_filters, k, model.standardize) for _ in SIDES
        )
        self.attention = nn.ModuleList(perceptron(2 * k, k, 1, model.dropout) for _ in SIDES)
        self.head = perceptron(k, k, 1)

    def attend(self, side: int, shelves: Shelves, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The encodings of the reviews in `slots`, and the attention that each gets."""
        distinct, place = slots.unique(return_inverse=True)
        encoded = self.towers[side](embed(self.words, shelves[side].reviews(distinct)))
        reviews = self.drop(nn.functional.embedding(place, encoded))
        partners = self.ids[1 - side](shelves[side].partners[slots])
        logits = self.attention[side](torch.cat([reviews, partners], 2))[:, :, 0]
        return reviews, masked_softmax(logits, slots > 0)

    def encode(self, side: int, shelves: Shelves, query: Query) -> Tensor:
        reviews, attention = self.attend(side, shelves, shelves[side].slots(query))
        own: Tensor = self.drop(self.ids[side](query.ids))
        return own + (attention[:, :, None] * reviews).sum(1)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        scores: Tensor = self.head(self.drop(users * items))
        return scores[:, 0]


NETWORK = NARRENetwork
