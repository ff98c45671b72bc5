"""MPCN's network (Tay, Luu and Hui, 2018)."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from fastrev.core.explanation import Evidence
from fastrev.core.model_file import prefixed
from fastrev.core.training import ITEMS, SIDES, USERS, other_side
from fastrev.models.neural.engine.corpus import NO_REVIEW, Query, ReviewCorpus
from fastrev.models.neural.engine.explaining import ExplainedPair
from fastrev.models.neural.engine.network import Corpora, Network
from fastrev.models.neural.layers.dense import (
    IMPOSSIBLE,
    Dropout,
    FactorisationMachine,
    masked_softmax,
    rescale_output,
    stored_linear,
)
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.distinct import at_places
from fastrev.models.neural.layers.embeddings import PADDING, Entries
from fastrev.models.neural.layers.words import Words, embed

TEMPERATURE = 0.5
"""That of the pointers' Gumbel softmax."""

_MACHINE_RANK = 10
_SMALLEST_DRAW = 1e-20  # keeps the logarithm finite
_FLOATS_PER_CALL = 1 << 25


class _ReviewSlots(NamedTuple):
    """The reviews of a batch's users, or of its items.

    Attributes
    ----------
    reviews : Tensor of shape (n, n_slots)
        Their numbers in the corpus, or NO_REVIEW.
    gated : Tensor of shape (n, n_slots, n_factors)
        y for each, and zeros for an empty slot.
    words : Words or None
        In training, the words of the distinct reviews.
    places : Tensor of shape (n, n_slots), or None
        In training, each slot's place among those.
    """

    reviews: Tensor
    gated: Tensor
    words: Words | None = None
    places: Tensor | None = None


class _StraightThrough(torch.autograd.Function):
    """The chosen review's words, with the gradient of (one-hot choice) @ (every review's words).

    `matrix` is None, or what all those words' vectors are multiplied by.
    """

    @staticmethod
    def forward(
        ctx: Any, chosen: Tensor, chances: Tensor, slots: _ReviewSlots, matrix: Tensor | None
    ) -> Tensor:
        ctx.words = slots.words
        ctx.places = slots.places
        ctx.matrix = matrix
        return chosen.view_as(chosen)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        [for_chosen] = gradients
        for_chances = ctx.words.align(ctx.places, for_chosen, ctx.matrix)
        return for_chosen, for_chances, None, None


class MPCNNetwork(Network):
    """Pointers pick one review from each side, and co-attention compares the words of the two.

    Each review j is gated into y_j = ReLU(W * (the sum of its word vectors) + c). Then each pointer
    has layers F and G of its own, which both sides share:

        S_jl = F(y_j) . F(y_l)       for the user's review j and the item's review l
        the user's review is arg max over j of (max over l of S_jl), and the item's likewise
        w_st = G(x_s) . G(x_t)       for word s of the one review and word t of the other
        a'   = sum over s of softmax(mean over t of w_st) * G(x_s), and b' likewise

    With a_f = ReLU(W_f [sum over j of y_j; each pointer's a'] + c_f), and b_f likewise,

        score = FM([a_f; b_f])

    In training, a pointer is a straight-through Gumbel softmax. Only y is the same for every pair,
    so the encodings that prediction keeps are those of single reviews.
    """

    max_gradient_norm = 1.0

    def __init__(
        self,
        sizes: tuple[int, int],
        word_vectors: Tensor | None,
        *,
        train_word_vectors: bool,
        n_factors: int,
        n_pointers: int,
        dropout: float,
    ) -> None:
        super().__init__(sizes, word_vectors, train_word_vectors=train_word_vectors)
        depth = self.words.width
        self.n_pointers = n_pointers
        self.dropout = Dropout(dropout)
        self.gate = nn.Linear(depth, n_factors)
        self.review_keys = nn.ModuleList(  # F
            nn.Linear(n_factors, n_factors, bias=False) for _ in range(n_pointers)
        )
        self.word_keys = nn.ModuleList(  # G
            nn.Linear(depth, n_factors, bias=False) for _ in range(n_pointers)
        )
        self.summary = nn.Linear(n_factors * (n_pointers + 1), depth)
        self.head = FactorisationMachine(2 * depth, _MACHINE_RANK)

    def forward(self, corpora: Corpora, queries: Sequence[Query]) -> Tensor:
        """The scores of training rows."""
        sides = []
        for corpus, query in zip(corpora, queries, strict=True):
            reviews = corpus.slots(query)
            # A review that fills several slots of the batch is gated once.
            distinct, places = corpus.distinct(reviews)
            words = embed(self.words, corpus.reviews(distinct))
            gated = at_places(self._gated(words, distinct), places)
            sides.append(_ReviewSlots(reviews, gated, words, places))
        return self._compare(corpora, sides)

    def n_encodings(self, side: int, corpora: Corpora) -> int:
        """There is one for each review."""
        return corpora[side].n_reviews

    def encode_rows(self, side: int, corpora: Corpora, rows: Tensor) -> Tensor:
        """y for some reviews."""
        return self._gated(embed(self.words, corpora[side].reviews(rows)), rows)

    def encodings_by_id(self, side: int, corpora: Corpora, encodings: Tensor) -> Tensor:
        """The mean of y over each id's reviews."""
        sums_before = nn.functional.pad(encodings.cpu().double().cumsum(0), (0, 0, 1, 0))
        first_review = corpora[side].first_review[:-1].cpu()
        sums = sums_before[first_review].diff(dim=0)
        return sums / first_review.diff().clamp(min=1)[:, None]

    def rate_ids(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The scores of pairs of ids."""
        return self._compare(corpora, _slots_of(corpora, encodings, ids))

    def pairs_per_call(self, corpora: Corpora) -> int:
        """Fewer than usual, if a pair has many reviews or long ones."""
        n_users, n_items = (corpus.limits.n_reviews or 1 for corpus in corpora)
        n_vectors = n_users + n_items + 2 * corpora[USERS].limits.max_length
        n_floats = n_users * n_items + n_vectors * max(self.gate.weight.shape)
        return max(1, min(super().pairs_per_call(corpora), _FLOATS_PER_CALL // n_floats))

    def pointed_reviews(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The review that each pointer picks, by (side, pair, pointer)."""
        sides = _slots_of(corpora, encodings, ids)
        logits = [self._pointer_logits(pointer, sides) for pointer in range(self.n_pointers)]
        chosen = [torch.stack([x[side].argmax(1) for x in logits], 1) for side in SIDES]
        return torch.stack([sides[side].reviews.gather(1, chosen[side]) for side in SIDES])

    def evidence(self, pair: ExplainedPair) -> Iterator[Evidence]:
        """The two reviews that each pointer picks."""
        reviews = self.pointed_reviews(pair.corpora, pair.encodings, pair.ids)[:, 0]
        for pointer in range(self.n_pointers):
            for side in SIDES:
                if reviews[side, pointer] != NO_REVIEW:
                    yield pair.quote(side, reviews[side, pointer], "pointed", None)

    def rescale(self, scale: float, shift: float) -> None:
        """Rescale the last layer."""
        rescale_output(self.head, scale, shift)

    def stored(self) -> Entries:
        """The entries of the model file."""
        entries = {
            **prefixed("gate", stored_linear(self.gate)),
            **prefixed("summary", stored_linear(self.summary)),
            **prefixed("head", self.head.stored()),
        }
        for pointer in range(self.n_pointers):
            entries[f"review_keys.{pointer}.weight"] = self.review_keys[pointer].weight
            entries[f"word_keys.{pointer}.weight"] = self.word_keys[pointer].weight
        return entries

    def _gated(self, words: Words, reviews: Tensor) -> Tensor:
        gated = torch.relu(self.gate(self.dropout(words.sums())))
        return gated * (reviews != NO_REVIEW)[:, None]

    def _compare(self, corpora: Corpora, sides: Sequence[_ReviewSlots]) -> Tensor:
        """The scores, from each side's gated reviews."""
        summaries = [[slots.gated.sum(1)] for slots in sides]
        for pointer in range(self.n_pointers):
            logits = self._pointer_logits(pointer, sides)
            keys = []
            masks = []
            for side in SIDES:
                projected, is_word = self._pointed_words(
                    self.word_keys[pointer], corpora[side], sides[side], logits[side]
                )
                keys.append(torch.relu(projected))
                masks.append(is_word)
            for side, attended in enumerate(_co_attend(keys, masks)):
                summaries[side].append(self.dropout(attended))
        finals = [
            self.dropout(torch.relu(self.summary(torch.cat(parts, 1)))) for parts in summaries
        ]
        scores: Tensor = self.head(torch.cat(finals, 1))
        return scores

    def _pointer_logits(self, pointer: int, sides: Sequence[_ReviewSlots]) -> list[Tensor]:
        """For each side, the logit of pointing at each slot."""
        keys = [torch.relu(self.review_keys[pointer](slots.gated)) for slots in sides]
        # Affinities are never negative and an empty slot's are zero, so it cannot raise a maximum.
        affinity = keys[USERS] @ keys[ITEMS].mT
        logits = [affinity.max(2).values, affinity.max(1).values]
        if self.training:
            logits = [logits[side] + gumbel_noise(logits[side]) for side in SIDES]
        return [
            logits[side].masked_fill(sides[side].reviews == NO_REVIEW, IMPOSSIBLE) for side in SIDES
        ]

    def _pointed_words(
        self, layer: nn.Module, corpus: ReviewCorpus, slots: _ReviewSlots, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A linear layer of the words of the review with the highest logit, and their mask."""
        chosen = slots.reviews.gather(1, logits.argmax(1, keepdim=True))[:, 0]
        tokens = corpus.reviews(chosen).padded()
        is_word = tokens != PADDING
        if not (corpus.is_measured and uses_kernels(tokens.device)):
            return layer(_pointed_at(self.words(tokens), logits, slots, None)), is_word
        # At a percentile's length, most of a text is padding. So only the words are looked up, and
        # the layer comes first, which leaves narrower vectors to the pointer's gradient.
        packed = layer(self.words(tokens[is_word]))
        padded = packed.new_zeros(*tokens.shape, packed.shape[1])
        padded[is_word] = packed
        return _pointed_at(padded, logits, slots, cast(Tensor, layer.weight)), is_word


def _pointed_at(
    chosen: Tensor, logits: Tensor, slots: _ReviewSlots, matrix: Tensor | None
) -> Tensor:
    """The chosen words as they are. In training, their gradient also reaches the logits."""
    if slots.words is None:
        return chosen
    chances = (logits / TEMPERATURE).softmax(1)
    pointed: Tensor = _StraightThrough.apply(chosen, chances, slots, matrix)
    return pointed


def _slots_of(
    corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
) -> list[_ReviewSlots]:
    """Each side's reviews, with the y that prediction keeps."""
    sides = []
    for side in SIDES:
        reviews = corpora[side].slots(Query.whole(ids[side]))
        sides.append(_ReviewSlots(reviews, gated=encodings[side][reviews]))
    return sides


def gumbel_noise(like: Tensor) -> Tensor:
    """A Gumbel draw for each entry of a tensor. That is minus the log of an exponential draw."""
    return torch.empty_like(like).exponential_().clamp_(min=_SMALLEST_DRAW).log_().neg_()


def _co_attend(keys: Sequence[Tensor], masks: Sequence[Tensor]) -> list[Tensor]:
    """a' and b', from each side's G(x), of shape (n, length, n_factors), and its mask of words."""
    # A word's mean affinity is its product with the other side's mean key. Padding's key is zero.
    means = [keys[side].sum(1) / masks[side].sum(1, keepdim=True).clamp(min=1) for side in SIDES]
    attended = []
    for side in SIDES:
        mean_affinities = (keys[side] * means[other_side(side)][:, None]).sum(2)
        attention = masked_softmax(mean_affinities, masks[side])
        attended.append((attention[:, :, None] * keys[side]).sum(1))
    return attended
