"""Adam on a vector of dense parameters, and on a table of which a batch used only some rows."""

from collections.abc import Sequence

from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool

class VectorAdam:
    """Adam's two moments for some parameters that lie end to end.

    Parameters
    ----------
    weights : ndarray of shape (sum(sizes),)
        The parameters. Every step writes to them.
    sizes : sequence of int
        The number of weights in each.
    """

    def __init__(self, weights: Float32s, sizes: Sequence[int]) -> None: ...
    def step(
        self,
        gradients: Sequence[Float32s | None],
        *,
        max_norm: float | None,
        l2: float,
        beta1: float,
        beta2: float,
        rate: float,
        epsilon: float,
        team: ThreadPool,
    ) -> None:
        """Take a step, given each parameter's flat gradient, or None for zeros.

        Each gradient is clipped to `max_norm` by itself. The rest is as in `RowAdam.step`.
        """

class RowAdam:
    """Adam's two moments for one table.

    Parameters
    ----------
    weights : ndarray of shape (n_rows, width)
        The table. Every step writes to it.
    fixed_row : int
        The index whose gradients are ignored: 0 for padding, or -1 for an unknown id.
    every_row : bool, default False
        Whether a row without a gradient moves too, by its momentum and weight decay, as it does in
        `torch.optim.Adam`. Otherwise it keeps its weights and moments.
    """

    def __init__(self, weights: Float32s, fixed_row: int, every_row: bool = False) -> None: ...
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
        """Sum each row's gradients, and take a step. adam.h has the equations.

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
