"""The optimisers' line searches, and what they return."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcabench.engine.logistic.objective import Point
from pcabench.runtime.arrays import HostArray

_MOST_BACKTRACKS, _MOST_BISECTIONS = 25, 100
# The line's minimum is found once so little of the slope is left.
_LEVEL = 0.1


@dataclass(frozen=True)
class Outcome:
    point: Point
    iterations: int
    finished: bool
    """The caller's test was met."""
    stalled: bool = False
    """No step lowers the objective any further in this precision."""


def line_search(
    objective: Callable[[HostArray, bool], Point],
    here: Point,
    direction: HostArray,
    slope: float,
    with_curvature: bool,
) -> Point | None:
    """Backtrack from the full step, which is nearly always taken."""
    if not slope < 0:
        return None
    rounding = 8 * float(np.finfo(here.parameters.dtype).eps) * here.value
    length, step = 1.0, direction
    for _ in range(_MOST_BACKTRACKS):
        there = objective(here.parameters + step, with_curvature)
        rise = there.value - here.value
        if rise < 1e-4 * length * slope - rounding:
            return there
        # A change too small to see in the objective still shows in its slope.
        if rise <= rounding and abs(float(np.vdot(direction, there.gradient))) <= -0.9 * slope:
            return there
        if -length * slope < rounding:
            break
        parabola = -length * slope / (2 * (rise - length * slope)) if rise > 0 else 0.5
        length *= min(0.5, max(0.1, parabola)) if math.isfinite(rise) else 0.01
        step = length * direction
    return None


def line_minimum(
    objective: Callable[[HostArray], Point], here: Point, direction: HostArray, slope: float
) -> Point | None:
    """Bisect on the slope's sign.

    A well-fitted row of huge values is a wall that the Hessian shows only from close by.
    Backtracking stops short of it time after time, whereas the minimum lies right at it.
    """
    if not slope < 0:
        return None
    short, long, length, best = 0.0, math.inf, 1.0, None
    for _ in range(_MOST_BISECTIONS):
        there = objective(here.parameters + length * direction)
        left = float(np.vdot(direction, there.gradient))
        lower = there.value <= here.value * (1 + 1e-14)
        if lower and abs(left) <= -_LEVEL * slope:
            return there
        if lower and left < 0:
            short, best = length, there
        else:
            long = length
        length = min(4 * short, (short + long) / 2) if short else long / 4
        if not short < length < long:
            break
    return best
