"""Conjugate gradients towards a Newton step."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pcabench.engine.logistic.geometry import Solve
from pcabench.engine.logistic.objective import Objective, Point
from pcabench.runtime.arrays import HostArray

# Each direction is made conjugate to as many earlier ones as hold so many values.
_KEPT_VALUES = 2**20


def newton_steps(
    rows: Objective, here: Point, precondition: Solve, most: int, share: float = 1.0
) -> Iterator[tuple[HostArray, HostArray]]:
    """Ever better steps, each with the gradient that it would leave, at a pass each.

    The Hessian is the penalty's, and what these `rows` add as a `share` of all.
    """
    rest, step = here.gradient, np.zeros_like(here.gradient)
    earlier = deque[tuple[HostArray, HostArray]](maxlen=max(_KEPT_VALUES // rest.size, 1))
    for _ in range(most):
        direction = -precondition(rest)
        # In exact arithmetic the last one would do, but huge values soon spoil the others.
        for old, old_change in reversed(earlier):
            direction -= float(np.vdot(direction, old_change)) * old
        size = -float(np.vdot(rest, direction))
        change = share * rows.hessian_times(here.parameters, direction)
        change[:, :-1] += rows.penalty * direction[:, :-1]
        if not (size > 0 and (curvature := float(np.vdot(direction, change))) > 0):
            return
        step, rest = step + size / curvature * direction, rest + size / curvature * change
        earlier.append((direction, change / curvature))
        yield step, rest
