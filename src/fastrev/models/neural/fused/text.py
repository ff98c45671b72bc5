"""`TextCNN` on arrays: the convolution in fixed point, and the layers that follow it."""

import functools
from collections.abc import Callable

import numpy as np

from fastrev._kernels.models.fixed_point import MAX_DEPTH, SLAB, FixedVectors, Pooling
from fastrev._kernels.models.standardiser import centre, centre_gradient
from fastrev._kernels.models.textcnn import Documents
from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev.models.neural.fused.layers import (
    Backward,
    column_sums,
    linear,
    set_gradient,
    values,
)
from fastrev.models.neural.layers.text_cnn import (
    ALMOST_NO_TEXTS,
    EPSILON,
    LEAST_VARIANCE,
    PRIOR_TEXTS,
    REMEMBERED_TEXTS,
    Standardiser,
    TextCNN,
)

_GRADIENT_PARTS = 4
_TEXTS_PER_PART = 64
# The rounding error grows with the longest vector, and the responses with the usual one.
_LONGEST_OVER_USUAL = 8
_TOKENS_SAMPLED = 10_000


def suits_fixed_point(vectors: Float32s, tokens: Int32s) -> bool:
    """Whether 16 bits are enough for the convolution of such text."""
    lengths = np.sqrt(np.einsum("wk,wk->w", vectors, vectors))
    usual = lengths[tokens[:: 1 + len(tokens) // _TOKENS_SAMPLED]].mean()
    return vectors.shape[1] <= MAX_DEPTH and bool(lengths.max() < _LONGEST_OVER_USUAL * usual)


class Encoding:
    """One step's texts on their way through a `TextCNN`, and back.

    The order is: the tasks of `pooling_tasks`, `forward`, `backward`, the tasks of
    `gradient_tasks`, and `set_filter_gradient`. Tasks may run on any threads.
    """

    def __init__(
        self, tower: TextCNN, vectors: FixedVectors, tokens: Int32s, spans: Int64s
    ) -> None:
        self._tower = tower
        documents = Documents(tokens, spans, vectors.n_words)
        self._pooling = Pooling(vectors, documents, len(tower.filters))

    def pooling_tasks(self) -> list[Callable[[], object]]:
        """The convolution and its maxima, with a task for each slab of filters."""
        filters = values(self._tower.filters)
        firsts = range(0, len(filters), SLAB)
        return [functools.partial(self._pooling.pool, filters, first) for first in firsts]

    def forward(self) -> Float32s:
        """The encodings, of shape (n_texts, n_outputs)."""
        tower = self._tower
        pooled = self._pooling.best
        bias = values(tower.bias)
        if tower.standardiser is None:
            features, self._features_backward = _rectified(pooled, bias)
        else:
            features, self._features_backward = _standardised(tower.standardiser, pooled, bias)
        encodings, self._output_backward = linear(tower.output, features)
        return encodings

    def backward(self, slope: Float32s) -> None:
        """Give all the weights but the filters their gradients, from the slope in the encodings."""
        self._slope = self._features_backward(self._output_backward(slope))
        set_gradient(self._tower.bias, column_sums(self._slope))

    def gradient_tasks(self) -> list[Callable[[], object]]:
        """The filters' gradient, with a task for each part of the texts."""
        n_texts = len(self._slope)
        n_parts = min(_GRADIENT_PARTS, -(-n_texts // _TEXTS_PER_PART))
        self._parts: dict[int, Float32s] = {}

        def find_part(part: int) -> None:
            first = n_texts * part // n_parts
            end = n_texts * (part + 1) // n_parts
            self._parts[part] = self._pooling.filter_gradient(self._slope, first, end)

        return [functools.partial(find_part, part) for part in range(n_parts)]

    @np.errstate(all="ignore")
    def set_filter_gradient(self) -> None:
        """Add up those parts, in their order."""
        gradient = self._parts[0]
        for part in range(1, len(self._parts)):
            gradient += self._parts[part]
        set_gradient(self._tower.filters, gradient)


def _rectified(pooled: Float32s, bias: Float32s) -> tuple[Float32s, Backward]:
    """ReLU(pooled + bias)."""
    features = np.maximum(pooled + bias, 0)
    return features, lambda slope: slope * (features > 0)


def _standardised(
    layer: Standardiser, pooled: Float32s, bias: Float32s
) -> tuple[Float32s, Backward]:
    """`Standardiser` in training, of ReLU(pooled + bias). It moves the running averages."""
    running_mean = values(layer.mean)
    running_variance = values(layer.variance)
    n_seen = values(layer.n_seen)
    n_texts = int(np.count_nonzero(pooled[:, 0] > -np.inf))
    n_prior = min(max(float(n_seen), ALMOST_NO_TEXTS), PRIOR_TEXTS)
    weight = 1 / (n_texts + n_prior)

    centred, mean = centre(pooled, bias, n_prior * running_mean, weight)
    width = len(bias)
    squares = float(np.vdot(centred, centred)) / width
    own_variance = (squares + n_prior * float(running_variance)) * weight
    variance = max(own_variance, LEAST_VARIANCE)
    scale = (variance + EPSILON) ** -0.5
    features = centred
    features *= scale

    n_remembered = min(max(float(n_seen), ALMOST_NO_TEXTS), REMEMBERED_TEXTS)
    share = n_texts / (n_remembered + n_texts)
    running_mean += share * (mean - running_mean)
    running_variance += share * (variance - running_variance)
    n_seen += n_texts

    def backward(slope: Float32s) -> Float32s:
        through_variance = 0.0
        if own_variance >= LEAST_VARIANCE:
            through_variance = -float(np.vdot(slope, features)) * weight / width
        centre_gradient(slope, features, pooled, bias, through_variance, scale, weight)
        return slope

    return features, backward
