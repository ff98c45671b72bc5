"""The table that draws negatives. `negatives.pxd` has the step that uses them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrev._utils.arrays import Float32s

class AliasTable:
    """Draws an index in proportion to its weight with one look-up, by Walker's method.

    Parameters
    ----------
    weights : array of shape (n,)
        None is negative, and some are above zero.
    offsets : ndarray of shape (n,) or None
        What the kernels subtract from each index's logit, for noise-contrastive estimation.

    Attributes
    ----------
    buckets : ndarray of shape (n, 2)
        A threshold and an alias for each index. A draw picks a bucket uniformly. It gives that
        bucket's index if 32 random bits are below the threshold, and otherwise the alias.
    """

    buckets: NDArray[np.uint32]
    def __init__(self, weights: ArrayLike, offsets: Float32s | None = None) -> None: ...
