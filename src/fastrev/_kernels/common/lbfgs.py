"""L-BFGS on float32 vectors, with a diagonal preconditioner and a backtracking line search.

The symbols are those of Nocedal and Wright, Numerical Optimization, second edition, section 7.2.

The vectors are long, so the time goes to passes over memory. The method alternates updates with
dot products of the updated vector, and `axpy_dot` does one of each in a single pass:

    axpy_dot(out, base, scale, step, probe)    # out = base + scale * step; returns out @ probe
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._utils.arrays import Float32s

HISTORY = 6
"""m, the number of past steps that the estimate of the inverse Hessian remembers."""
MANY_PARAMETERS = 10_000_000
"""From this many parameters on, a shorter history spares a laptop's memory."""
_SHORT_HISTORY = 3

_SUFFICIENT_DECREASE = 1e-4  # c_1 in Armijo's condition
_MOST_HALVINGS = 12

Objective = Callable[[Float32s, Float32s], float]
"""Takes a point, writes its gradient into the second array, and returns its loss."""


class Correction(NamedTuple):
    """What one past step showed about the Hessian."""

    s: Float32s  # the step: x_new - x_old
    y: Float32s  # the change of the gradient: g_new - g_old
    curvature: float  # s @ y, which is 1 / rho


def minimise(objective: Objective, point: Float32s, scaling: Float32s, iterations: int) -> float:
    """Improve `point` in place and return its loss.

    The search ends early when no step along the chosen direction lowers the loss, as happens at
    float32's resolution. The objective's last call is always at the point that is returned.

    Parameters
    ----------
    objective : callable
        `objective(point, gradient)` writes the gradient and returns the loss.
    point : ndarray of shape (size,)
        x. Written. The size is a multiple of `LANES`.
    scaling : ndarray of shape (size,)
        D, an approximation of the inverse of the Hessian's diagonal.
    iterations : int
        The most steps to take.
    """
    size = len(point)
    history_length = HISTORY if size < MANY_PARAMETERS else _SHORT_HISTORY
    history: deque[Correction] = deque()  # oldest first
    gamma = 1.0
    gradient = aligned_zeros(size)
    trial = aligned_zeros(size)
    trial_gradient = aligned_zeros(size)
    ascent = aligned_zeros(size)  # H @ gradient; a step goes the other way

    loss = objective(point, gradient)
    for _ in range(iterations):
        slope = two_loop_recursion(ascent, gradient, history, scaling, gamma)
        if not slope > 0:
            break
        trial_loss = _line_search(objective, point, loss, ascent, slope, trial, trial_gradient)
        if trial_loss is None:
            objective(point, gradient)  # what it remembers must not be of a step that was refused
            break

        if len(history) == history_length:
            oldest = history.popleft()  # its arrays are reused
            s = oldest.s
            y = oldest.y
        else:
            s = aligned_zeros(size)
            y = aligned_zeros(size)
        np.subtract(trial, point, out=s)
        curvature = axpy_dot(y, trial_gradient, -1, gradient, s)  # y = g_new - g_old; y @ s
        scaled_y = np.multiply(y, scaling, out=ascent)  # `ascent` is free until the next iteration
        scaled_norm = axpy_dot(scaled_y, scaled_y, 0, scaled_y, y)  # y @ D @ y
        # Any other correction would leave H no longer positive definite.
        if curvature > 0 and scaled_norm > 0:
            history.append(Correction(s, y, curvature))
            gamma = curvature / scaled_norm

        point[:] = trial
        loss = trial_loss
        gradient, trial_gradient = trial_gradient, gradient
    return loss


def _line_search(
    objective: Objective,
    point: Float32s,
    loss: float,
    ascent: Float32s,
    slope: float,
    trial: Float32s,
    trial_gradient: Float32s,
) -> float | None:
    """Halve a step against `ascent` until it lowers the loss enough (Armijo's condition).

    Writes the new point to `trial` and its gradient to `trial_gradient`. Returns its loss, or
    None if no step was good enough.
    """
    length = 1.0
    for _ in range(_MOST_HALVINGS):
        axpy_dot(trial, point, -length, ascent, ascent)  # trial = point - length * ascent
        trial_loss = objective(trial, trial_gradient)
        if trial_loss <= loss - _SUFFICIENT_DECREASE * length * slope:
            return trial_loss
        length /= 2
    return None


def two_loop_recursion(
    q: Float32s,
    gradient: Float32s,
    history: deque[Correction],
    scaling: Float32s | None,
    gamma: float,
    axpy_dot: Callable[[Float32s, Float32s, float, Float32s, Float32s], float] = axpy_dot,
) -> float:
    """Write H @ gradient to `q`, where H estimates the inverse Hessian, and return q @ gradient.

    In the textbook's form (Algorithm 7.4, with r stored in q):

        q = gradient
        for i from the newest correction to the oldest:
            alpha[i] = rho[i] * (s[i] @ q)
            q = q - alpha[i] * y[i]
        q = gamma * D * q
        for i from the oldest correction to the newest:
            beta = rho[i] * (y[i] @ q)
            q = q + (alpha[i] - beta) * s[i]

    Here each update of q also returns the dot product that the next turn of its loop starts with.
    `scaling` is D, and None is the identity. A caller may give an `axpy_dot` that uses threads.
    """
    m = len(history)
    alpha = [0.0] * m

    # The product after this loop's last update is not needed. With q, it reads nothing more.
    next_s = history[-1].s if history else q
    s_dot_q = axpy_dot(q, gradient, 0.0, gradient, next_s)  # q = gradient
    for i in range(m - 1, -1, -1):
        correction = history[i]
        alpha[i] = s_dot_q / correction.curvature
        next_s = history[i - 1].s if i > 0 else q
        s_dot_q = axpy_dot(q, q, -alpha[i], correction.y, next_s)

    # The product after this loop's last update is the one to return, with the gradient.
    if scaling is None:
        # Then gamma can be so small that float32 would lose it in `gamma - 1`.
        q *= gamma
        gamma = 1.0
    else:
        q *= scaling
    next_y = history[0].y if history else gradient
    y_dot_q = axpy_dot(q, q, gamma - 1, q, next_y)  # q *= gamma
    for i, correction in enumerate(history):
        beta = y_dot_q / correction.curvature
        next_y = history[i + 1].y if i + 1 < m else gradient
        y_dot_q = axpy_dot(q, q, alpha[i] - beta, correction.s, next_y)
    return y_dot_q
