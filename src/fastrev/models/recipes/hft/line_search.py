"""The line search of More and Thuente (ACM TOMS 20, 1994), with the constants of liblbfgs.

It looks for a step that lowers the loss enough and leaves little slope (the strong Wolfe
conditions). It lengthens the step until a minimum is bracketed, and then interpolates.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

SUFFICIENT_DECREASE = 1e-4
"""mu: the share of the decrease that the first slope promises, which a step must deliver."""
SLOPE_LEFT = 0.9
"""eta: the share of the first slope that may be left."""

_MOST_TRIALS = 40
_EXTRAPOLATION = 4.0
_SHRINKAGE = 0.66  # delta


class Trial(NamedTuple):
    """The loss at one step along the line, and its derivative by the step."""

    step: float
    loss: float
    slope: float

    def less_line(self, slope: float) -> Self:
        """The same for the loss less a line through the origin."""
        return self._replace(loss=self.loss - slope * self.step, slope=self.slope - slope)


def search(evaluate: Callable[[float], Trial], start: Trial, step: float) -> tuple[Trial, bool]:
    """Search from `start`, which is at step 0 and has a negative slope, trying `step` first.

    Returns
    -------
    trial : Trial
        The last one that was evaluated.
    is_found : bool
        False if rounding hid every step that meets the conditions. `trial` is then the best.
    """
    least_slope = SUFFICIENT_DECREASE * start.slope
    best = start
    far_end = None  # of the interval that holds a minimum, once there is one
    widths = [math.inf, math.inf]
    is_first_stage = True

    for _ in range(_MOST_TRIALS):
        trial = evaluate(step)
        if not math.isfinite(trial.loss + trial.slope):
            break
        has_fallen = trial.loss <= start.loss + least_slope * step
        if has_fallen and abs(trial.slope) <= -SLOPE_LEFT * start.slope:
            return trial, True
        if has_fallen and trial.slope >= least_slope:
            is_first_stage = False

        # A loss that is lower, but not by enough, is judged against the line that it must reach.
        tilt = least_slope if is_first_stage and not has_fallen and trial.loss <= best.loss else 0.0
        old = best.less_line(tilt)
        new = trial.less_line(tilt)
        try:
            step = _next_step(old, new, far_end and far_end.less_line(tilt))
        except ZeroDivisionError:  # the trials no longer differ
            break
        if new.loss > old.loss:
            far_end = trial
        else:
            far_end = best if new.slope * old.slope < 0 else far_end
            best = trial

        if far_end is not None:
            widths.append(abs(far_end.step - best.step))
            if widths[-1] >= _SHRINKAGE * widths[-3]:
                step = (best.step + far_end.step) / 2
            if not min(best.step, far_end.step) < step < max(best.step, far_end.step):
                break
    return evaluate(best.step), False


def _next_step(best: Trial, trial: Trial, far_end: Trial | None) -> float:
    """The four cases of the paper's section 4."""
    span = trial.step - best.step
    cubic = _cubic_minimiser(best, trial)

    def distance(step: float) -> float:
        return abs(step - trial.step)

    if trial.loss > best.loss:
        rise = trial.loss - best.loss - best.slope * span
        quadratic = best.step - best.slope * span * span / (2 * rise)
        is_cubic_nearer = abs(cubic - best.step) < abs(quadratic - best.step)
        step = cubic if is_cubic_nearer else (cubic + quadratic) / 2
        return _short_of(step, best.step, trial.step)

    if trial.slope * best.slope < 0:
        return max(_secant(best, trial), cubic, key=distance)

    limit = trial.step + _EXTRAPOLATION * span if far_end is None else far_end.step
    if abs(trial.slope) < abs(best.slope):
        is_ahead = (cubic - trial.step) * span > 0
        candidates = _secant(best, trial), cubic if is_ahead else limit
        if far_end is None:
            return min(max(candidates, key=distance), limit)
        return _short_of(min(candidates, key=distance), trial.step, limit)

    return limit if far_end is None else _cubic_minimiser(trial, far_end)


def _cubic_minimiser(a: Trial, b: Trial) -> float:
    """Of the cubic with these losses and slopes, or NaN (Nocedal and Wright, equation 3.59)."""
    span = b.step - a.step
    d1 = a.slope + b.slope - 3 * (b.loss - a.loss) / span
    discriminant = d1 * d1 - a.slope * b.slope
    if not discriminant > 0:
        return math.nan
    d2 = math.copysign(math.sqrt(discriminant), span)
    denominator = b.slope - a.slope + 2 * d2
    return b.step - span * (b.slope + d2 - d1) / denominator if denominator else math.nan


def _secant(a: Trial, b: Trial) -> float:
    """Where the slope would be zero, if it changed linearly."""
    return b.step + b.slope * (a.step - b.step) / (b.slope - a.slope)


def _short_of(step: float, near: float, far: float) -> float:
    """The step, kept well inside the interval from `near` to `far`."""
    furthest = near + _SHRINKAGE * (far - near)
    return min(step, furthest) if near < far else max(step, furthest)
