"""Vector arithmetic for L-BFGS, summed in a fixed order, which BLAS does not promise."""

from fastrev._kernels.common.crew import Crew
from fastrev._utils.arrays import Float32s

def dot(a: Float32s, b: Float32s, crew: Crew) -> float:
    """`a @ b`, for vectors whose size is a multiple of `LANES`."""

def axpy_dot(
    out: Float32s, base: Float32s, scale: float, step: Float32s, probe: Float32s, crew: Crew
) -> float:
    """Set `out = base + scale * step` and return `out @ probe`, in one pass over memory.

    Any of the arrays may be the same array. If `probe` is `out`, it has the new values.

    Parameters
    ----------
    out : ndarray of shape (size,)
        Written. The size is a multiple of `LANES`.
    base, step, probe : ndarray of shape (size,)
    scale : float
        It is rounded to float32.
    crew : Crew
    """
