"""The fused step of NARRE."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from fastrev._kernels.models.attention import attend, attend_gradient, sum_by_place
from fastrev._utils.arrays import Float32s, Int64s
from fastrev.core.training import ITEMS, SIDES, USERS, other_side
from fastrev.models.neural.engine.corpus import NO_REVIEW
from fastrev.models.neural.engine.network import Batch, Corpora
from fastrev.models.neural.fused.layers import (
    Backward,
    dropout,
    dropped_vectors,
    halves,
    look_up,
    perceptron,
    squared_error,
)
from fastrev.models.neural.fused.network import FusedNetwork, Reading, Slopes, Step
from fastrev.models.neural.layers.words import spans_of
from fastrev.models.neural.networks.narre import NARRENetwork


class FusedNARRE(FusedNetwork[NARRENetwork]):
    """The step of NARRE."""

    def __init__(self, module: NARRENetwork, corpora: Corpora) -> None:
        super().__init__(module, corpora)
        # Each table has the empty review last, where NO_REVIEW finds it.
        self._spans = [spans_of(x.reviews(torch.arange(x.n_reviews + 1))) for x in corpora]
        self._position_of = np.empty(max(map(len, self._spans)), np.int64)

    def read(self, batch: Batch, parts: Sequence[slice]) -> Iterator[list[Reading]]:
        """For each part of these rows, each side's distinct reviews."""
        slots = [self.corpora[side].slots(batch.queries[side]).numpy() for side in SIDES]
        for part in parts:
            yield [self._reading(side, slots[side][part]) for side in SIDES]

    def set_gradients(self, step: Step) -> Slopes:
        """The gradients of `Network.losses`."""
        module = self.module
        x_u, user_backward = self._encode(USERS, step)
        y_i, item_backward = self._encode(ITEMS, step)
        products, dropout_backward = dropout(module.dropout, x_u * y_i)
        scores, head_backward = perceptron(module.head, products)

        slope = squared_error(scores, step.ratings, module.biases, step.ids)
        products_slope = dropout_backward(head_backward(slope))
        by_tower = [user_backward(products_slope * y_i), item_backward(products_slope * x_u)]
        return Slopes.of(slope, by_tower)

    def _reading(self, side: int, slots: Int64s) -> Reading:
        """The distinct reviews in some slots, found without sorting them."""
        reviews = slots.ravel()
        positions = np.arange(len(reviews))
        self._position_of[reviews] = positions
        chosen = self._position_of[reviews]
        is_chosen = chosen == positions
        places = is_chosen.cumsum()[chosen] - 1
        spans = self._spans[side].take(reviews[is_chosen], 0)
        tokens = self.corpora[side].tokens.numpy()
        return Reading(self.module.tower(side), tokens, spans, slots, places)

    def _encode(self, side: int, step: Step) -> tuple[Float32s, Backward]:
        """x_u or y_i. Arrays here have a row for each slot of each id."""
        module = self.module
        slots = step.readings[side].slots
        places = step.readings[side].places
        assert slots is not None
        assert places is not None
        encodings = step.encodings[side]
        reviews, dropout_backward = dropout(module.dropout, encodings.take(places, 0))
        other_ids = self.corpora[side].other_ids.numpy()[slots.ravel()]
        others, others_backward = look_up(module.id_vectors[other_side(side)], other_ids)
        logits, logits_backward = perceptron(
            module.attention(side), np.concatenate([reviews, others], 1)
        )
        is_read = slots != NO_REVIEW
        if module.reads_known_side:
            is_read[:, 0] = True
        attended, attention = attend(logits.reshape(slots.shape), is_read, reviews)
        own, own_backward = dropped_vectors(module.id_vectors[side], module.dropout, step.ids[side])

        def backward(slope: Float32s) -> Float32s:
            own_backward(slope)
            reviews_slope, logits_slope = attend_gradient(slope, attention, reviews)
            inputs_slope = logits_backward(logits_slope.reshape(logits.shape))
            through_logits, others_slope = halves(inputs_slope)
            others_backward(others_slope)
            reviews_slope += through_logits
            return sum_by_place(dropout_backward(reviews_slope), places, len(encodings))

        return own + attended, backward
