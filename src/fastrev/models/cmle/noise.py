"""The distribution from which CMLE draws negative words, users and items."""

import numpy as np

from fastrev._kernels.models.cmle import AliasTable
from fastrev._utils.arrays import Float64s, Int64s

_NOISE_EXPONENT = 0.75


def noise_weights(counts: Int64s) -> Float64s:
    """As in word2vec, a row is drawn in proportion to its count to the power 3/4."""
    return np.asarray(counts**_NOISE_EXPONENT, np.float64)


def noise_table(counts: Int64s, *, negatives: int, nce: bool) -> AliasTable:
    """A table that draws negatives from the rows that have these counts.

    Noise-contrastive estimation (NCE) subtracts log(negatives * chance * Z) from each row's logit.
    The softmax's normaliser Z is taken to be the number of rows.
    """
    weights = noise_weights(counts)
    if not nce:
        return AliasTable(weights)
    offsets = np.log(negatives * weights / weights.mean())
    return AliasTable(weights, offsets.astype(np.float32))
