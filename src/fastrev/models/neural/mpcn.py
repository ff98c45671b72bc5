"""MPCN's network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.neural.corpus import Limits, Query
from fastrev.models.neural.models import MPCN
from fastrev.models.neural.network import FactorisationMachine, Network, Shelves, masked_softmax
from fastrev.models.neural.tables import Table
from fastrev.models.neural.text_layers import Words, embed

TEMPERATURE = 0.5
_MACHINE_RANK = 10


class _StraightThrough(torch.autograd.Function):
    """The chosen review's words, with the gradient of one-hot @ every review's words."""

    @staticmethod
    def forward(ctx: Any, chosen: Tensor, chances: Tensor, words: Words, place: Tensor) -> Tensor:
        ctx.words, ctx.place = words, place
        return chosen.view_as(chosen)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return gradients[0], ctx.words.align(ctx.place, gradients[0]), None, None


class Side(NamedTuple):
    slots: Tensor
    gated: Tensor
    """One vector for each slot's review; zeros for an empty slot."""
    source: tuple[Words, Tensor] | None = None
    """While training: the distinct reviews' words, and each slot's place among them."""


class MPCNNetwork(Network):
    most_gradient_norm = 1.0

    def __init__(self, model: MPCN, sizes: tuple[int, int], words: Table) -> None:
        super().__init__(model, sizes, words)
        k, depth, pointers = model.n_factors, words.weight.shape[1], range(model.n_pointers)
        self.limits = Limits(model.review_length, model.n_reviews)
        self.gate = nn.Linear(depth, k)
        self.review_keys = nn.ModuleList(nn.Linear(k, k, bias=False) for _ in pointers)
        self.word_keys = nn.ModuleList(nn.Linear(depth, k, bias=False) for _ in pointers)
        self.summary = nn.Linear(k * (len(pointers) + 1), depth)
        self.head = FactorisationMachine(2 * depth, _MACHINE_RANK)

    def _gated(self, words: Words, reviews: Tensor) -> Tensor:
        return torch.relu(self.gate(self.drop(words.sums()))) * (reviews > 0)[:, None]

    def forward(self, shelves: Shelves, queries: Sequence[Query]) -> Tensor:
        sides = []
        for shelf, query in zip(shelves, queries, strict=True):
            slots = shelf.slots(query)
            distinct, place = slots.unique(return_inverse=True)
            words = embed(self.words, shelf.reviews(distinct))
            gated = nn.functional.embedding(place, self._gated(words, distinct))
            sides.append(Side(slots, gated, (words, place)))
        return self._compare(shelves, sides)

    def encode_all(self, side: int, shelves: Shelves, first: int = 0) -> Tensor:
        """One vector a review: the rest depends on the pair."""
        shelf, start = shelves[side], int(shelves[side].first_review[first]) if first else 0
        reviews = torch.arange(start, len(shelf.partners), device=shelf.tokens.device)
        parts = reviews.split(self.ids_per_call())
        return torch.cat([self._gated(embed(self.words, shelf.reviews(p)), p) for p in parts])

    def encoded_shape(self, side: int, shelves: Shelves) -> tuple[int, int]:
        return len(shelves[side].partners), self.gate.out_features

    def by_id(self, side: int, shelves: Shelves, encoded: Tensor) -> Tensor:
        before = nn.functional.pad(encoded.cpu().double().cumsum(0), (0, 0, 1, 0))
        first = shelves[side].first_review.cpu()
        return before[first].diff(dim=0) / first.diff().clamp(min=1)[:, None]

    def encoded_sides(
        self, shelves: Shelves, encoded: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> list[Side]:
        slots = [shelves[side].slots(Query.whole(ids[side])) for side in SIDES]
        return [Side(slots[side], encoded[side][slots[side]]) for side in SIDES]

    def rate_encoded(
        self, shelves: Shelves, encoded: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        return self._compare(shelves, self.encoded_sides(shelves, encoded, ids))

    def point(self, pointer: int, sides: Sequence[Side]) -> list[Tensor]:
        """For each side, the logit of pointing at each slot."""
        keys = [torch.relu(self.review_keys[pointer](side.gated)) for side in sides]
        # Affinities are never negative and an empty slot's are zero, so it cannot raise a maximum.
        affinity = keys[USERS] @ keys[ITEMS].mT
        logits = [affinity.max(2).values, affinity.max(1).values]
        if self.training:
            logits = [
                x - torch.empty_like(x).exponential_().clamp_(min=1e-20).log() for x in logits
            ]
        return [
            x.masked_fill(side.slots == 0, -1e30) for x, side in zip(logits, sides, strict=True)
        ]

    def _compare(self, shelves: Shelves, sides: Sequence[Side]) -> Tensor:
        summaries = [[side.gated.sum(1)] for side in sides]
        for pointer, word_key in enumerate(self.word_keys):
            keys, masks = [], []
            for shelf, side, logits in zip(shelves, sides, self.point(pointer, sides), strict=True):
                chosen = side.slots.gather(1, logits.argmax(1, keepdim=True))[:, 0]
                tokens = shelf.reviews(chosen).padded()
                vectors = self.words(tokens)
                if side.source:
                    chances = (logits / TEMPERATURE).softmax(1)
                    vectors = _StraightThrough.apply(vectors, chances, *side.source)
                keys.append(torch.relu(word_key(vectors)))
                masks.append(tokens > 0)
            # A row's mean affinity is its product with the other side's mean key.
            means = [
                k.sum(1) / m.sum(1, keepdim=True).clamp(min=1)
                for k, m in zip(keys, masks, strict=True)
            ]
            for s in SIDES:
                weights = masked_softmax((keys[s] * means[1 - s][:, None]).sum(2), masks[s])
                summaries[s].append(self.drop((weights[:, :, None] * keys[s]).sum(1)))
        both = [self.drop(torch.relu(self.summary(torch.cat(parts, 1)))) for parts in summaries]
        scores: Tensor = self.head(torch.cat(both, 1))
        return scores


NETWORK = MPCNNetwork
