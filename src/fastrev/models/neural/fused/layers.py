"""The small layers on arrays. Each function returns its output and its backward pass.

A backward pass takes the loss's slope in the output. It gives the layer's weights their gradients,
and returns the slope in the input. So a step may use a layer that has weights only once.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fastrev._utils.arrays import Float32s, Int64s
from fastrev.core.training import SIDES
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.dense import Dropout, FactorisationMachine, Perceptron
from fastrev.models.neural.layers.embeddings import IdEmbedding

Backward = Callable[[Float32s], Float32s]
LastBackward = Callable[[Float32s], None]
"""The backward pass of a layer whose input needs no slope."""


def values(weight: Tensor) -> Float32s:
    """A weight as an array that shares its memory."""
    return weight.detach().numpy()


def set_gradient(weight: Tensor, gradient: Float32s) -> None:
    """Leave a gradient where autograd would."""
    weight.grad = torch.from_numpy(gradient)


def column_sums(x: Float32s) -> Float32s:
    """x.sum(0), which is several times slower for narrow rows."""
    return np.ones(len(x), np.float32) @ x


def dropout(layer: Dropout, x: Float32s, *, acts: bool = True) -> tuple[Float32s, Backward]:
    """`Dropout`, with the same draws, or nothing unless it `acts`."""
    if not (acts and layer.p):
        return x, lambda slope: slope
    mask = layer.draw_mask(x.shape)
    return x * mask, lambda slope: slope * mask


def linear(layer: nn.Linear, x: Float32s) -> tuple[Float32s, Backward]:
    """`nn.Linear`, for x of shape (n, n_inputs)."""
    weight = values(layer.weight)

    def backward(slope: Float32s) -> Float32s:
        set_gradient(layer.weight, slope.T @ x)
        set_gradient(layer.bias, column_sums(slope))
        # `@` does without BLAS where the slope is one column.
        x_slope: Float32s = np.dot(slope, weight)
        return x_slope

    return x @ weight.T + values(layer.bias), backward


def perceptron(layer: Perceptron, x: Float32s) -> tuple[Float32s, Backward]:
    """`Perceptron`, for x of shape (n, n_inputs)."""
    hidden, hidden_backward = linear(layer.hidden, x)
    dropped, dropout_backward = dropout(layer.dropout, np.maximum(hidden, 0))
    outputs, output_backward = linear(layer.output, dropped)

    def backward(slope: Float32s) -> Float32s:
        return hidden_backward(dropout_backward(output_backward(slope)) * (hidden > 0))

    return outputs, backward


def machine(layer: FactorisationMachine, x: Float32s) -> tuple[Float32s, Backward]:
    """`FactorisationMachine`, with its scores in a column."""
    factors = values(layer.factors)
    squared_norms = np.square(factors).sum(1)
    x_squared = np.square(x)
    sums = x @ factors
    pairs = (np.square(sums).sum(1) - x_squared @ squared_norms) / 2
    first_order, linear_backward = linear(layer.linear, x)

    def backward(slope: Float32s) -> Float32s:
        sums_slope = slope * sums
        set_gradient(layer.factors, x.T @ sums_slope - (x_squared.T @ slope) * factors)
        through_pairs: Float32s = sums_slope @ factors.T - slope * x * squared_norms
        return linear_backward(slope) + through_pairs

    return first_order + pairs[:, None], backward


def look_up(table: IdEmbedding, ids: Int64s) -> tuple[Float32s, LastBackward]:
    """`IdEmbedding`, which records the lookup for the optimiser."""
    vectors = table(torch.from_numpy(ids))
    return values(vectors), lambda slope: set_gradient(vectors, np.ascontiguousarray(slope))


def dropped_vectors(
    table: IdEmbedding, layer: Dropout, ids: Int64s
) -> tuple[Float32s, LastBackward]:
    """Some ids' vectors after dropout."""
    vectors, lookup_backward = look_up(table, ids)
    dropped, dropout_backward = dropout(layer, vectors)
    return dropped, lambda slope: lookup_backward(dropout_backward(slope))


def squared_error(
    scores: Float32s, ratings: Float32s, biases: Biases | None = None, ids: Sequence[Int64s] = ()
) -> Float32s:
    """The slope of the MSE in a column of scores, to which any biases of `ids` are added.

    The biases get the gradient of the MSE and of their penalty.
    """
    per_error = np.float32(2 / len(scores))
    errors = scores - ratings[:, None]
    if biases is None:
        return errors * per_error
    lookups = [look_up(biases.values[side], ids[side]) for side in SIDES]
    for bias, _ in lookups:
        errors += bias
    for side, (bias, backward) in enumerate(lookups):
        penalties: Float32s = values(biases.row_penalties[side].weight)[ids[side]]
        backward((errors + penalties * bias) * per_error)
    return errors * per_error


def halves(x: Float32s) -> tuple[Float32s, Float32s]:
    """The first and the second half of the columns."""
    width = x.shape[1] // 2
    return x[:, :width], x[:, width:]
