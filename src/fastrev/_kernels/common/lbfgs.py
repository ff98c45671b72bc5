"""Preconditioned L-BFGS on float32 vectors, with every update fused to the next dot product."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._utils.arrays import Float32s

HISTORY = 6
# Past this many parameters, a shorter history spares a laptop's memory.
MANY_PARAMETERS, _SHORT_HISTORY = 10_000_000, 3
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 12

Objective = Callable[[Float32s, Float32s], float]
"""Takes a point, writes its gradient into the second array, and returns its loss."""


class _Pair(NamedTuple):
    step: Float32s
    change: Float32s  # of the gradient over that step
    curvature: float  # step @ change


def minimise(objective: Objective, point: Float32s, scaling: Float32s, iterations: int) -> float:
    """Improve `point` in place and return its loss.

    `scaling` approximates the inverse of the Hessian's diagonal. The search ends early when no
    step along the chosen direction lowers the loss, as happens at float32's resolution. The
    objective's last call is always at the point that is returned.
    """
    size = len(point)
    gradient, trial, trial_gradient, ascent = (aligned_zeros(size) for _ in range(4))
    history: deque[_Pair] = deque()
    loss, stretch = objective(point, gradient), 1.0
    for _ in range(iterations):
        slope = _two_loops(ascent, gradient, history, scaling, stretch)
        if not slope > 0:
            break
        length = 1.0
        for _ in range(_MOST_HALVINGS):
            axpy_dot(trial, point, -length, ascent, ascent)
            trial_loss = objective(trial, trial_gradient)
            if trial_loss <= loss - _SUFFICIENT_DECREASE * length * slope:
                break
            length /= 2
        else:
            objective(point, gradient)  # what it remembers must not be of a step that was refused
            break
        full = len(history) == (HISTORY if size < MANY_PARAMETERS else _SHORT_HISTORY)
        step, change = history.popleft()[:2] if full else (aligned_zeros(size), aligned_zeros(size))
        np.subtract(trial, point, out=step)
        curvature = axpy_dot(change, trial_gradient, -1, gradient, step)
        np.multiply(change, scaling, out=ascent)
        scaled_norm = axpy_dot(ascent, ascent, 0, ascent, change)
        if curvature > 0 and scaled_norm > 0:
            history.append(_Pair(step, change, curvature))
            stretch = curvature / scaled_norm
        point[:] = trial
        loss, gradient, trial_gradient = trial_loss, trial_gradient, gradient
    return loss


def _two_loops(
    out: Float32s, gradient: Float32s, history: deque[_Pair], scaling: Float32s, stretch: float
) -> float:
    """Set out = estimated inverse Hessian @ gradient, and return out @ gradient."""
    weights = []
    base, scale, pending = gradient, 0.0, gradient
    for pair in reversed(history):
        weights.append(axpy_dot(out, base, scale, pending, pair.step) / pair.curvature)
        base, scale, pending = out, -weights[-1], pair.change
    axpy_dot(out, base, scale, pending, out)
    out *= scaling
    scale, pending = stretch - 1, out
    for pair in history:
        scale = weights.pop() - axpy_dot(out, out, scale, pending, pair.change) / pair.curvature
        pending = pair.step
    return axpy_dot(out, out, scale, pending, gradient)
