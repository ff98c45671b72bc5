"""What the trainer needs of a network, and the parts that the networks share."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from fastrev._kernels.models.adam import dropout_mask
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.neural.corpus import Limits, Query, Shelf, Texts
from fastrev.models.neural.tables import Table

Shelves = Sequence[Shelf]
_TOKENS_PER_CALL = 1 << 19


class Batch(NamedTuple):
    queries: Sequence[Query]
    ratings: Tensor
    own_reviews: Texts | None


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        mask = dropout_mask(input.numel(), min(self.p, 0.9999), int(torch.randint(2**62, ())))
        return input * torch.from_numpy(mask).view(input.shape)


class Network(nn.Module):
    """Encodes a user and an item separately, and rates the pair of encodings."""

    reads_own_review: ClassVar[bool] = False
    most_gradient_norm: ClassVar[float | None] = None
    limits: Limits | None = None

    def __init__(self, model: Any, sizes: tuple[int, int], words: Table | None) -> None:
        super().__init__()
        self.sizes = sizes
        self.biases: Biases | None = None
        self.drop = Dropout(model.dropout)
        if words is not None:
            self.words = words

    def encode(self, side: int, shelves: Shelves, query: Query) -> Tensor:
        raise NotImplementedError

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, shelves: Shelves, queries: Sequence[Query]) -> Tensor:
        """Scores without the biases."""
        return self.rate(*(self.encode(side, shelves, queries[side]) for side in SIDES))

    def losses(self, shelves: Shelves, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss to descend, and the part of it that is the predictions' mean squared error."""
        scores, penalty = self(shelves, batch.queries), 0.0
        if self.biases is not None:
            offsets, penalty = self.biases(*(query.ids for query in batch.queries))
            scores = scores + offsets
        error = nn.functional.mse_loss(scores, batch.ratings)
        return error + penalty, error

    def ids_per_call(self) -> int:
        per_id = self.limits.review_length * (self.limits.n_reviews or 1) if self.limits else 8
        return max(1, _TOKENS_PER_CALL // per_id)

    def encode_all(self, side: int, shelves: Shelves, first: int = 0) -> Tensor:
        """What prediction needs of one side, from its id `first` on."""
        ids = torch.arange(first, self.sizes[side] + 1, device=next(self.parameters()).device)
        parts = ids.split(self.ids_per_call())
        return torch.cat([self.encode(side, shelves, Query.whole(part)) for part in parts])

    def encoded_shape(self, side: int, shelves: Shelves) -> tuple[int, int]:
        return self.sizes[side] + 1, self.encode_all(side, shelves, self.sizes[side]).shape[1]

    def by_id(self, side: int, shelves: Shelves, encoded: Tensor) -> Tensor:
        """One vector for each id, from what `encode_all` gave."""
        return encoded

    def rate_encoded(
        self, shelves: Shelves, encoded: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        return self.rate(encoded[USERS][ids[USERS]], encoded[ITEMS][ids[ITEMS]])


def id_tables(sizes: Sequence[int], width: int, deviation: float = 0.05) -> nn.ModuleList:
    weights = [torch.randn(size + 1, width) * deviation for size in sizes]
    for weight in weights:
        weight[0] = 0
    return nn.ModuleList(map(Table, weights))


class Biases(nn.Module):
    """User and item biases under Bias's ridge penalty, which is spread over each id's ratings."""

    ridge: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.values = id_tables(sizes, 1, 0)
        self.penalties = nn.ModuleList(Table(torch.zeros(n + 1, 1), trainable=False) for n in sizes)
        self.register_buffer("ridge", torch.zeros(2))

    def forward(self, *ids: Tensor) -> tuple[Tensor, Tensor]:
        values = torch.cat([self.values[side](ids[side]) for side in SIDES], 1)
        penalties = torch.cat([self.penalties[side](ids[side]) for side in SIDES], 1)
        return values.sum(1), (penalties * values.square()).sum() / len(values)


class FactorisationMachine(nn.Module):
    def __init__(self, n_inputs: int, rank: int) -> None:
        super().__init__()
        self.linear = nn.Linear(n_inputs, 1)
        self.factors = nn.Parameter(torch.randn(n_inputs, rank) * 0.3 / n_inputs**0.5)

    def forward(self, x: Tensor) -> Tensor:
        pairs = (x @ self.factors).square() - x.square() @ self.factors.square()
        scores: Tensor = self.linear(x)[:, 0] + pairs.sum(1) / 2
        return scores


def perceptron(n_inputs: int, n_hidden: int, n_outputs: int, dropout: float = 0) -> nn.Sequential:
    hidden = nn.Linear(n_inputs, n_hidden), nn.ReLU(), Dropout(dropout)
    return nn.Sequential(*hidden, nn.Linear(n_hidden, n_outputs))


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis, and all zeros where the mask is."""
    return logits.masked_fill(~mask, -1e30).softmax(-1) * mask
