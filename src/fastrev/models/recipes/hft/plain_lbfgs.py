"""L-BFGS as McAuley's program calls liblbfgs: no preconditioner, and a search for Wolfe's steps.

The program has no penalty on the biases, and is regularised by how little this gets done. So a
better optimiser would give another model.
"""

import math
from collections import deque

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.lbfgs import HISTORY, Correction, Objective, two_loop_recursion
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.models.recipes.hft.line_search import Trial, search

N_VECTORS = 2 * HISTORY + 5
"""How many vectors of the parameters' size a run holds, with the point itself."""

# A run ends once |gradient| <= _TOLERANCE * max(1, |point|).
_TOLERANCE = 0.01
_FLOATS_PER_TASK = 1 << 19


class PlainLBFGS:
    """Holds the vectors that every run needs. A run remembers nothing of the one before."""

    def __init__(self, objective: Objective, size: int, team: ThreadPool) -> None:
        self._objective = objective
        self._team = team
        self._parts = [slice(n, n + _FLOATS_PER_TASK) for n in range(0, size, _FLOATS_PER_TASK)]
        self._gradient = aligned_zeros(size)
        self._trial = aligned_zeros(size)
        self._trial_gradient = aligned_zeros(size)
        self._ascent = aligned_zeros(size)  # H @ gradient; a step goes the other way
        self._pairs = [(aligned_zeros(size), aligned_zeros(size)) for _ in range(HISTORY)]

    def minimise(self, point: Float32s, iterations: int) -> float:
        """Improve `point` in place and return its loss. The objective's last call is there."""
        history: deque[Correction] = deque(maxlen=HISTORY)
        gamma = 1.0
        loss = self._objective(point, self._gradient)

        def evaluate(step: float) -> Trial:
            self._axpy_dot(self._trial, point, -step, self._ascent, self._ascent)
            trial_loss = self._objective(self._trial, self._trial_gradient)
            return Trial(step, trial_loss, -self._dot(self._trial_gradient, self._ascent))

        for iteration in range(iterations):
            gradient_norm = math.sqrt(self._dot(self._gradient, self._gradient))
            if gradient_norm <= _TOLERANCE * max(1, math.sqrt(self._dot(point, point))):
                break
            slope = two_loop_recursion(
                self._ascent, self._gradient, history, None, gamma, self._axpy_dot
            )
            if not slope > 0:
                break
            first_step = 1.0 if history else 1 / gradient_norm
            trial, is_found = search(evaluate, Trial(0.0, loss, -slope), first_step)
            loss = trial.loss

            s, y = self._pairs[iteration % HISTORY]
            self._axpy_dot(s, self._trial, -1, point, s)
            curvature = self._axpy_dot(y, self._trial_gradient, -1, self._gradient, s)
            point[:] = self._trial
            self._gradient, self._trial_gradient = self._trial_gradient, self._gradient
            if not (is_found and curvature > 0):
                break
            history.append(Correction(s, y, curvature))
            gamma = curvature / self._dot(y, y)
        return loss

    def _dot(self, a: Float32s, b: Float32s) -> float:
        return self._axpy_dot(a, a, 0.0, a, b)

    def _axpy_dot(
        self, out: Float32s, base: Float32s, scale: float, step: Float32s, probe: Float32s
    ) -> float:
        """`axpy_dot`, on the threads if the vectors are long."""
        if len(self._parts) == 1:
            return axpy_dot(out, base, scale, step, probe)

        def of_part(part: slice) -> float:
            return axpy_dot(out[part], base[part], scale, step[part], probe[part])

        return float(np.sum(self._team.map(of_part, self._parts)))
