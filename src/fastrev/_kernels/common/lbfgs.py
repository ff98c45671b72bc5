"""L-BFGS on float32 vectors, with a diagonal preconditioner and a backtracking line search."""

from collections.abc import Callable

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.common.inverse_hessian import InverseHessian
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


class LBFGS:
    """Holds the vectors that every run needs. A run remembers nothing of the one before.

    Parameters
    ----------
    size : int
        The length of a point, which is a multiple of `LANES`.
    crew : Crew
        Its threads share the steps on the vectors.
    """

    def __init__(self, size: int, crew: Crew) -> None:
        self._crew = crew
        history_length = HISTORY if size < MANY_PARAMETERS else _SHORT_HISTORY
        self._inverse_hessian = InverseHessian(size, history_length, crew)
        self._gradient = aligned_zeros(size)
        self._trial = aligned_zeros(size)
        self._trial_gradient = aligned_zeros(size)

    def minimise(
        self, objective: Objective, point: Float32s, scaling: Float32s, iterations: int
    ) -> float:
        """Improve `point` in place and return its loss.

        The search ends early when no step along the chosen direction lowers the loss, as happens
        at float32's resolution. The objective's last call is always at the point that is returned.

        Parameters
        ----------
        objective : callable
            `objective(point, gradient)` writes the gradient and returns the loss. It is called
            while the crew stands by.
        point : ndarray of shape (size,)
            x. Written.
        scaling : ndarray of shape (size,)
            D, an approximation of the inverse of the Hessian's diagonal.
        iterations : int
            The most steps to take.
        """
        self._inverse_hessian.reset(scaling)
        return self._crew.lead(lambda: self._descend(objective, point, iterations))

    def _descend(self, objective: Objective, start: Float32s, iterations: int) -> float:
        point, trial = start, self._trial
        gradient, trial_gradient = self._gradient, self._trial_gradient
        loss = objective(point, gradient)
        for n_left in reversed(range(iterations)):
            trial_loss = self._line_search(objective, point, gradient, loss, trial, trial_gradient)
            if trial_loss is None:
                objective(point, gradient)  # what it remembers must not be of a refused step
                break
            if n_left:
                self._inverse_hessian.update(point, trial, gradient, trial_gradient)
            loss = trial_loss
            point, trial = trial, point
            gradient, trial_gradient = trial_gradient, gradient
        if point is not start:
            start[:] = point
        return loss

    def _line_search(
        self,
        objective: Objective,
        point: Float32s,
        gradient: Float32s,
        loss: float,
        trial: Float32s,
        trial_gradient: Float32s,
    ) -> float | None:
        """Halve a step against H @ gradient until it lowers the loss enough (Armijo's condition).

        Writes the new point to `trial` and its gradient to `trial_gradient`. Returns its loss, or
        None if no step was good enough.
        """
        length = 1.0
        for _ in range(_MOST_HALVINGS):
            slope = self._inverse_hessian.step(trial, point, -length, gradient)
            if not slope > 0:
                return None
            trial_loss = objective(trial, trial_gradient)
            if trial_loss <= loss - _SUFFICIENT_DECREASE * length * slope:
                return trial_loss
            length /= 2
        return None
