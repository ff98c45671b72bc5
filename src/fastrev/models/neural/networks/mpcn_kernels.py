"""MPCN's network on a CPU, where kernels compute what `networks/mpcn.py` states in PyTorch."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from fastrev._kernels.common.arrays import LANES
from fastrev._kernels.models.mpcn_layers import Weights
from fastrev._kernels.models.mpcn_scoring import Owners, choose_reviews, gate_reviews, score_chosen
from fastrev._kernels.models.mpcn_text import PairReviews
from fastrev._kernels.models.mpcn_training import Step
from fastrev._utils.arrays import Float32s, Int64s
from fastrev.core.training import SIDES
from fastrev.models.neural.engine.corpus import NO_REVIEW, Query
from fastrev.models.neural.engine.network import Batch, Corpora, Losses
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.embeddings import SparseEmbedding
from fastrev.models.neural.layers.words import TEAM
from fastrev.models.neural.networks.mpcn import TEMPERATURE, MPCNNetwork, gumbel_noise

_PAIRS_PER_CALL = 1 << 17
_SLOTS_PER_CALL = 1 << 22
_REVIEWS_PER_CALL = 1 << 16


class _Noise(NamedTuple):
    """One side's random draws for a step. Masks are as `_masks` gives them.

    Attributes
    ----------
    places : ndarray of shape (n_pairs, n_slots)
        Each slot's place among the distinct reviews, which is its row of `sum_masks`.
    sum_masks : ndarray
        Dropout for the sums of word vectors.
    gumbel : list of ndarray of shape (n_pairs * n_slots,)
        What each pointer adds to its logits.
    attended_masks : list of ndarray
        Dropout for each pointer's a' or b', with a row for each pair.
    final_masks : ndarray
        Likewise for a_f or b_f.
    """

    places: Int64s
    sum_masks: Float32s
    gumbel: list[Float32s]
    attended_masks: list[Float32s]
    final_masks: Float32s


class _SquaredError(torch.autograd.Function):
    """A batch's mean squared error. The kernel finds its gradients in the same pass."""

    @staticmethod
    def forward(
        ctx: Any, step: Step, words: SparseEmbedding, ratings: Tensor, *parameters: Tensor
    ) -> Tensor:
        ctx.words = words
        with _overflowing():
            ctx.for_parameters, ctx.for_words = step.run(words.trainable, TEAM.get())
            errors = step.scores - _array(ratings)
            ctx.for_ratings = errors * (-2 / len(errors))
            return torch.from_numpy(np.asarray(np.square(errors).sum() / len(errors)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        scale = float(gradients[0])
        if ctx.for_words is not None:
            rows, for_rows = map(torch.from_numpy, ctx.for_words)
            ctx.words.add_gradients(rows, for_rows if scale == 1 else for_rows * scale)
        with _overflowing():
            scaled = [torch.from_numpy(x * scale) for x in (ctx.for_ratings, *ctx.for_parameters)]
        return None, None, *scaled


class FusedMPCNNetwork(MPCNNetwork):
    """The same network, with the same random draws. On any other device it is its base class."""

    def losses(self, corpora: Corpora, batch: Batch) -> Losses:
        """The mean squared error."""
        if not (self._uses_kernels and self.training):
            return super().losses(corpora, batch)
        slots = [corpora[side].slots(batch.queries[side]).numpy() for side in SIDES]
        parameters = self._parameters_in_order()
        step = Step(
            _packed(parameters),
            _array(self.words.weight),
            self._reviews_in(corpora, slots),
            _array(batch.ratings),
            self._draw_noise(slots),
            TEMPERATURE,
        )
        mse: Tensor = _SquaredError.apply(step, self.words, batch.ratings, *parameters)
        return Losses(total=mse, mse=mse)

    def encode_rows(self, side: int, corpora: Corpora, rows: Tensor) -> Tensor:
        """y for some reviews."""
        if not self._uses_kernels:
            return super().encode_rows(side, corpora, rows)
        is_review = (rows != NO_REVIEW).numpy()
        texts = corpora[side].reviews(rows[is_review])
        gated = np.zeros((len(rows), self.gate.out_features), np.float32)
        gated[is_review] = gate_reviews(
            _packed(self._parameters_in_order()),
            _array(self.words.weight),
            texts.tokens.numpy(),
            texts.starts.numpy(),
            (texts.starts + texts.lengths).numpy(),
            TEAM.get(),
        )
        return torch.from_numpy(gated)

    def ids_per_call(self, corpora: Corpora) -> int:
        """The kernel pads nothing."""
        return _REVIEWS_PER_CALL if self._uses_kernels else super().ids_per_call(corpora)

    def rate_ids(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The scores of pairs of ids. F and G are applied once to each review and word."""
        if not self._uses_kernels:
            return super().rate_ids(corpora, encodings, ids)
        weights = _packed(self._parameters_in_order())
        users, items = _owners(corpora, encodings, ids)
        chosen = self._reviews_in(corpora, list(choose_reviews(weights, users, items, TEAM.get())))
        scores = score_chosen(weights, _array(self.words.weight), users, items, chosen, TEAM.get())
        return torch.from_numpy(scores)

    def pairs_per_call(self, corpora: Corpora) -> int:
        """The more there are, the more of them share a review or a word."""
        if not self._uses_kernels:
            return super().pairs_per_call(corpora)
        n_slots = max(corpus.limits.n_reviews or 1 for corpus in corpora)
        return min(_PAIRS_PER_CALL, _SLOTS_PER_CALL // n_slots)

    def pointed_reviews(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The review that each pointer picks, by (side, pair, pointer)."""
        if not self._uses_kernels:
            return super().pointed_reviews(corpora, encodings, ids)
        users, items = _owners(corpora, encodings, ids)
        weights = _packed(self._parameters_in_order())
        return torch.from_numpy(choose_reviews(weights, users, items, TEAM.get()))

    @property
    def _uses_kernels(self) -> bool:
        return uses_kernels(self.words.weight.device)

    def _parameters_in_order(self) -> list[Tensor]:
        """The order is that of `Weights`."""
        parameters = [self.gate.weight, self.gate.bias, self.summary.weight, self.summary.bias]
        parameters += [self.head.factors, self.head.linear.weight, self.head.linear.bias]
        for review_keys, word_keys in zip(self.review_keys, self.word_keys, strict=True):
            parameters += [cast(Tensor, review_keys.weight), cast(Tensor, word_keys.weight)]
        return parameters

    def _reviews_in(self, corpora: Corpora, slots: Sequence[Int64s]) -> PairReviews:
        sides = [
            (corpus.tokens.numpy(), corpus.first_token.numpy(), side_slots)
            for corpus, side_slots in zip(corpora, slots, strict=True)
        ]
        return PairReviews(sides, len(self.words.weight))

    def _draw_noise(self, slots: Sequence[Int64s]) -> list[_Noise]:
        """Each side's draws. They are made in the order in which `forward` makes them."""
        n_pairs = len(slots[0])
        n_factors, depth = self.gate.weight.shape
        places = []
        sum_masks = []
        for side in SIDES:
            distinct, side_places = np.unique(slots[side], return_inverse=True)
            places.append(side_places.reshape(n_pairs, -1))
            sum_masks.append(self._masks(len(distinct), depth))
        gumbel: list[list[Float32s]] = [[], []]
        attended_masks: list[list[Float32s]] = [[], []]
        for _ in range(self.n_pointers):
            for side in SIDES:
                gumbel[side].append(gumbel_noise(torch.empty(slots[side].size)).numpy())
            for side in SIDES:
                attended_masks[side].append(self._masks(n_pairs, n_factors))
        final_masks = [self._masks(n_pairs, depth) for _ in SIDES]
        return list(map(_Noise, places, sum_masks, gumbel, attended_masks, final_masks))

    def _masks(self, n_rows: int, width: int) -> Float32s:
        """Flat dropout masks, and a spare vector, since the kernel reads rows as whole vectors."""
        size = n_rows * width + LANES
        return self.dropout.draw_mask([size]) if self.dropout.p else np.ones(size, np.float32)


def _array(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().numpy()


def _packed(parameters: Sequence[Tensor]) -> Weights:
    with _overflowing():
        return Weights([parameter.detach().numpy() for parameter in parameters])


def _overflowing() -> np.errstate:
    """A diverging fit overflows, which its error reports better than NumPy's warnings would."""
    return np.errstate(over="ignore", invalid="ignore")


def _owners(corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]) -> list[Owners]:
    sides = []
    for side in SIDES:
        distinct, places = np.unique(ids[side].numpy(), return_inverse=True)
        slots = corpora[side].slots(Query.whole(torch.from_numpy(distinct)))
        sides.append(Owners(places, slots.numpy(), _array(encodings[side])))
    return sides
