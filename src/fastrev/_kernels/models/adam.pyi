"""Adam on only those rows of a table that a batch used."""

from collections.abc import Sequence

from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool

class RowAdam:
    """Adam's two moments for one table. A row without a gradient keeps its weights and moments.

    Parameters
    ----------
    weights : ndarray of shape (n_rows, width)
        The table. Every step writes to it.
    fixed_row : int
        The index whose gradients are ignored: 0 for padding, or -1 for an unknown id.
    """

    def __init__(self, weights: Float32s, fixed_row: int) -> None: ...
    def step(
        self,
        lookups: Sequence[tuple[Int64s, Float32s]],
        *,
        max_norm: float | None,
        l2: float,
        beta1: float,
        beta2: float,
        rate: float,
        epsilon: float,
        team: ThreadPool,
    ) -> None:
        """Sum each row's gradients, and move the rows that have one. adam.h has the equations.

        Parameters
        ----------
        lookups : sequence of (rows, gradients)
            Their shapes are (n,) and (n, width). A row may occur many times.
        max_norm : float or None
            If given, the sums are scaled down together until their norm is at most this.
        l2 : float
            The weight decay, which is added to the gradient.
        beta1, beta2 : float
            The share of each moment that a step keeps.
        rate, epsilon : float
            Both with this step's bias correction in them.
        team : ThreadPool
            The threads.
        """
