"""Conjugate gradients towards a Newton step."""

import math
from collections.abc import Iterator

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.engine.logistic.geometry import Solve
from pcabench.engine.logistic.objective import Objective, Point


def newton_steps(
    rows: Objective, here: Point, precondition: Solve, most: int, share: float = 1.0
) -> Iterator[tuple[HostArray, HostArray]]:
    """Ever better steps, each with the gradient that it would leave, at a pass each.

    The Hessian is the penalty's, and what these `rows` add as a `share` of all.
    """
    rest, step = here.gradient, np.zeros_like(here.gradient)
    direction, before = step, math.inf
    for _ in range(most):
        turned = precondition(rest)
        size = float(np.vdot(rest, turned))
        direction, before = size / before * direction - turned, size
        change = share * rows.hessian_times(here.parameters, direction)
        change[:, :-1] += rows.penalty * direction[:, :-1]
        if not (size > 0 and (curvature := float(np.vdot(direction, change))) > 0):
            return
        step, rest = step + size / curvature * direction, rest + size / curvature * change
        yield step, rest
