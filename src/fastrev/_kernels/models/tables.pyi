"""The two kinds of table that Ranker keeps. Each is checked once, when it is made."""

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Float32s, Int32s, Int64s

VECTOR_WIDTH: int
"""The numbers in a row of `Vectors`, which are 64."""

class Links:
    """For each source, a list of targets that each carry some numbers. Do not write to its arrays.

    Parameters
    ----------
    starts : ndarray of shape (n_sources + 1,)
        The links of the source s are those from `starts[s]` to `starts[s + 1]`.
    targets : ndarray of shape (n_links,)
    values : ndarray of shape (n_links, n_columns)
    n_targets : int
        Every target is less than this.
    """

    starts: Int64s
    targets: Int32s
    values: Float32s
    n_sources: int
    n_targets: int

    def __init__(
        self, starts: Int64s, targets: Int32s, values: Float32s, n_targets: int
    ) -> None: ...
    def spread(self, sources: Int32s, weights: Float32s, sums: Float32s) -> None:
        """Add each source's weight, times the value of each of its links, to the target's sum.

        The links must have one column. `sources` and `weights` have shape (n,). `sums` has shape
        (n_targets,), and is written.
        """

class Vectors:
    """Rows of 64 numbers, kept as one byte each and a scale for the row.

    Row r is `codes[r] * scales[r]`. A table of no rows stands for one that is all zeros.

    Parameters
    ----------
    codes : ndarray of shape (n_rows, 64)
    scales : ndarray of shape (n_rows,)
    """

    codes: NDArray[np.int8]
    scales: Float32s

    def __init__(self, codes: NDArray[np.int8], scales: Float32s) -> None: ...
    def __len__(self) -> int: ...
    def pooled(self, members: Links, first: int, stop: int) -> Float32s:
        """For each source in `range(first, stop)`, the weighted sum of its targets' rows.

        The one column of `members` holds the weights. The result has shape (stop - first, 64).
        """

    def products(self, row: int, weight: float, floor: float) -> Float32s:
        """The product of one row with every row, times a weight, and at least `floor`.

        The result has shape (n_rows,).
        """
