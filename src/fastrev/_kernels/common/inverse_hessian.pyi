"""L-BFGS's estimate of the inverse Hessian, which takes one pass to update and one to apply."""

from fastrev._kernels.common.crew import Crew
from fastrev._utils.arrays import Float32s

class InverseHessian:
    """H, from the last few steps and the changes of the gradient over them.

    Call `reset` first. Results are identical at any thread count.

    Parameters
    ----------
    size : int
        The length of every vector, which is a multiple of `LANES`.
    capacity : int
        m, the most steps to remember, up to 8.
    crew : Crew
    """

    n_pairs: int
    """How many steps it remembers now."""

    def __init__(self, size: int, capacity: int, crew: Crew) -> None: ...
    def reset(self, scaling: Float32s) -> None:
        """Forget every step, so that H is the diagonal matrix `scaling`, which is not copied."""

    def step(
        self, out: Float32s, point: Float32s | None, length: float, gradient: Float32s
    ) -> float:
        """Set `out = point + length * H @ gradient`, and return `gradient @ H @ gradient`.

        A `point` of None is zero. After an `update`, `gradient` must be the one that it was given.
        """

    def update(
        self, old_point: Float32s, point: Float32s, old_gradient: Float32s, gradient: Float32s
    ) -> bool:
        """Learn from a step. Return False if it showed no positive curvature, and was left out."""
