"""The line search that both optimisers use, and what they return."""

import math
from dataclasses import dataclass

from pcabench.data.arrays import Array
from pcabench.engine.logistic.objective import Evaluation, Objective

_MOST_BACKTRACKS = 25


@dataclass(frozen=True)
class Outcome:
    parameters: Array
    iterations: int
    converged: bool
    stalled: bool = False
    """No step lowers the objective any further in this precision."""


def line_search(
    objective: Objective,
    parameters: Array,
    value: float,
    direction: Array,
    slope: float,
    with_curvature: bool,
) -> tuple[Array, Evaluation] | None:
    """Backtrack from the full step, which is nearly always taken."""
    if not slope < 0:
        return None
    xp = objective.frame.place.xp
    rounding = 8 * float(xp.finfo(objective.frame.dtype).eps) * value
    length = 1.0
    for _ in range(_MOST_BACKTRACKS):
        step = length * direction
        there = objective(parameters + step, with_curvature)
        rise = there.value - value
        if rise < 1e-4 * length * slope - rounding:
            return step, there
        # A change too small to see in the objective still shows in its slope.
        if rise <= rounding and abs(float(xp.sum(direction * there.gradient))) <= -0.9 * slope:
            return step, there
        if -length * slope < rounding:
            break
        parabola = -length * slope / (2 * (rise - length * slope)) if rise > 0 else 0.5
        length *= min(0.5, max(0.1, parabola)) if math.isfinite(rise) else 0.01
    return None
