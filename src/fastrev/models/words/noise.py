"""The distribution from which negative words, users and items are drawn."""

from collections.abc import Callable

import numpy as np

from fastrev._kernels.models.negatives import AliasTable
from fastrev._utils.arrays import Float64s, Int64s

_NOISE_EXPONENT = 0.75

NoiseOf = Callable[[Int64s], AliasTable]
"""Makes the table that draws negatives from the rows that have these counts."""


def noise_weights(counts: Int64s) -> Float64s:
    """As in word2vec, a row is drawn in proportion to its count to the power 3/4."""
    return np.asarray(counts**_NOISE_EXPONENT, np.float64)


def noise_table(
    counts: Int64s, *, negatives: int, nce: bool, self_normalised: bool = False
) -> AliasTable:
    """A table that draws negatives from the rows that have these counts.

    Noise-contrastive estimation (NCE) subtracts log(negatives * chance * Z) from each row's logit.
    The softmax's normaliser Z is taken to be the number of rows or, if `self_normalised`, to be 1.
    """
    weights = noise_weights(counts)
    if not nce:
        return AliasTable(weights)
    offsets = np.log(negatives * weights / (weights.sum() if self_normalised else weights.mean()))
    return AliasTable(weights, offsets.astype(np.float32))
