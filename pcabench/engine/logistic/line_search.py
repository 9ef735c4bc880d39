"""The optimisers' line searches, and what they return."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcabench.engine.logistic.objective import Iterate
from pcabench.runtime.arrays import HostArray

_MAX_BACKTRACKS, _MAX_BISECTIONS = 25, 100
# The strong Wolfe condition: the line's minimum is found once so little of the slope is left.
_WOLFE_CURVATURE = 0.1


@dataclass(frozen=True)
class SolverResult:
    point: Iterate
    iterations: int
    finished: bool
    """The caller's test was met."""
    stalled: bool = False
    """No step lowers the objective any further in this precision."""


def line_search(
    objective: Callable[[HostArray, bool], Iterate],
    current: Iterate,
    direction: HostArray,
    slope: float,
    with_curvature: bool,
) -> Iterate | None:
    """Armijo backtracking from the full step, which is nearly always taken."""
    if not slope < 0:
        return None
    rounding = 8 * float(np.finfo(current.parameters.dtype).eps) * current.value
    length, step = 1.0, direction
    for _ in range(_MAX_BACKTRACKS):
        trial = objective(current.parameters + step, with_curvature)
        rise = trial.value - current.value
        if rise < 1e-4 * length * slope - rounding:
            return trial
        # A change too small to see in the objective still shows in its slope.
        if rise <= rounding and abs(float(np.vdot(direction, trial.gradient))) <= -0.9 * slope:
            return trial
        if -length * slope < rounding:
            break
        parabola = -length * slope / (2 * (rise - length * slope)) if rise > 0 else 0.5
        length *= min(0.5, max(0.1, parabola)) if math.isfinite(rise) else 0.01
        step = length * direction
    return None


def line_minimum(
    objective: Callable[[HostArray], Iterate], current: Iterate, direction: HostArray, slope: float
) -> Iterate | None:
    """Bisect on the slope's sign.

    A well-fitted row of huge values is a wall that the Hessian shows only from close by.
    Backtracking stops short of it time after time, whereas the minimum lies right at it.
    """
    if not slope < 0:
        return None
    # A class that gets none of its rows has no curvature, so the step can be of any length. The
    # objective is positive, so its slope cannot last for more than value / slope.
    short, long, length, best = 0.0, math.inf, min(1.0, -4 * current.value / slope), None
    for _ in range(_MAX_BISECTIONS):
        trial = objective(current.parameters + length * direction)
        left = float(np.vdot(direction, trial.gradient))
        lower = trial.value <= current.value * (1 + 1e-14)
        if lower and abs(left) <= -_WOLFE_CURVATURE * slope:
            return trial
        if lower and left < 0:
            short, best = length, trial
        else:
            long = length
        length = min(4 * short, (short + long) / 2) if short else long / 4
        if not short < length < long:
            break
    return best
