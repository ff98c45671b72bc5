"""L-BFGS as McAuley's program calls liblbfgs: no preconditioner, and a search for Wolfe's steps.

The program has no penalty on the biases, and is regularised by how little this gets done. So a
better optimiser would give another model.
"""

import math

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.common.inverse_hessian import InverseHessian
from fastrev._kernels.common.lbfgs import HISTORY, Objective
from fastrev._kernels.common.vectors import axpy_dot, dot
from fastrev._utils.arrays import Float32s
from fastrev.models.recipes.hft.line_search import Trial, search

N_VECTORS = 2 * HISTORY + 6
"""How many vectors of the parameters' size a run holds, with the point itself."""

# A run ends once |gradient| <= _TOLERANCE * max(1, |point|).
_TOLERANCE = 0.01


class PlainLBFGS:
    """Holds the vectors that every run needs. A run remembers nothing of the one before."""

    def __init__(self, objective: Objective, size: int, crew: Crew) -> None:
        self._objective = objective
        self._crew = crew
        self._inverse_hessian = InverseHessian(size, HISTORY, crew)
        self._identity = aligned_zeros(size)
        self._identity[:] = 1
        self._gradient = aligned_zeros(size)
        self._trial = aligned_zeros(size)
        self._trial_gradient = aligned_zeros(size)
        self._ascent = aligned_zeros(size)  # H @ gradient; a step goes the other way

    def minimise(self, point: Float32s, iterations: int) -> float:
        """Improve `point` in place and return its loss. The objective's last call is there."""
        self._inverse_hessian.reset(self._identity)
        return self._crew.lead(lambda: self._descend(point, iterations))

    def _descend(self, point: Float32s, iterations: int) -> float:
        inverse_hessian = self._inverse_hessian
        loss = self._objective(point, self._gradient)

        def evaluate(step: float) -> Trial:
            axpy_dot(self._trial, point, -step, self._ascent, self._ascent, self._crew)
            trial_loss = self._objective(self._trial, self._trial_gradient)
            return Trial(step, trial_loss, -self._dot(self._trial_gradient, self._ascent))

        for _ in range(iterations):
            gradient_norm = math.sqrt(self._dot(self._gradient, self._gradient))
            if gradient_norm <= _TOLERANCE * max(1, math.sqrt(self._dot(point, point))):
                break
            slope = inverse_hessian.step(self._ascent, None, 1, self._gradient)
            if not slope > 0:
                break
            first_step = 1.0 if inverse_hessian.n_pairs else 1 / gradient_norm
            trial, is_found = search(evaluate, Trial(0.0, loss, -slope), first_step)
            loss = trial.loss

            is_kept = inverse_hessian.update(
                point, self._trial, self._gradient, self._trial_gradient
            )
            point[:] = self._trial
            self._gradient, self._trial_gradient = self._trial_gradient, self._gradient
            if not (is_found and is_kept):
                break
        return loss

    def _dot(self, a: Float32s, b: Float32s) -> float:
        return dot(a, b, self._crew)
