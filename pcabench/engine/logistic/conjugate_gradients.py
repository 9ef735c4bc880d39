"""Conjugate gradients towards a Newton step."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pcabench.engine.logistic.covariance_models import Solve
from pcabench.engine.logistic.objective import Iterate, Objective
from pcabench.runtime.arrays import HostArray

# Each direction is made conjugate to as many earlier ones as hold so many values.
_KEPT_VALUES = 2**20


def newton_steps(
    rows: Objective, current: Iterate, precondition: Solve, most: int, share: float = 1.0
) -> Iterator[tuple[HostArray, HostArray]]:
    """Ever better steps, each with the gradient that it would leave, at a pass each.

    The Hessian is the penalty's, and what these `rows` add as a `share` of all.
    """
    residual, step = current.gradient, np.zeros_like(current.gradient)
    earlier = deque[tuple[HostArray, HostArray]](maxlen=max(_KEPT_VALUES // residual.size, 1))
    for _ in range(most):
        direction = -precondition(residual)
        # In exact arithmetic the last one would do, but huge values soon spoil the others.
        for old, old_change in reversed(earlier):
            direction -= float(np.vdot(direction, old_change)) * old
        size = -float(np.vdot(residual, direction))
        change = share * rows.hessian_times(current.parameters, direction)
        change[:, :-1] += rows.penalty * direction[:, :-1]
        if not (size > 0 and (curvature := float(np.vdot(direction, change))) > 0):
            return
        step, residual = step + size / curvature * direction, residual + size / curvature * change
        earlier.append((direction, change / curvature))
        yield step, residual
