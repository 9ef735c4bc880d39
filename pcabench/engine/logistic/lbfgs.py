"""Preconditioned L-BFGS that stops on the relative distance to the optimum."""

import math

from pcabench.data.arrays import Array, Place
from pcabench.engine.logistic.class_blocks import ClassBlocks, would_help
from pcabench.engine.logistic.objective import Objective
from pcabench.engine.logistic.preconditioner import Geometry, Preconditioner
from pcabench.engine.logistic.search import Outcome, line_search
from pcabench.errors import NotFiniteError

_MEMORY = 12
# Curvature is measured again once the objective has fallen by this share, and now and then.
_REFRESH = 0.1
# Each class's own block costs several passes, so it is kept until the fall is this large.
_REBUILD = 0.25


class _History:
    """The last few steps in compact form: the two-loop recursion as four matrix products."""

    def __init__(self, size: int, place: Place) -> None:
        self._xp = place.xp
        self._steps, self._changes = place.zeros((_MEMORY, size)), place.zeros((_MEMORY, size))
        self._bends = place.zeros(_MEMORY)
        # The inverse of the triangle of step-change products, rows and columns in slot order.
        self._inverse = place.zeros((_MEMORY, _MEMORY))
        self._count = 0
        self._latest: tuple[Array, float] | None = None

    def add(self, step: Array, change: Array, bend: float) -> None:
        xp, slot = self._xp, self._count % _MEMORY
        self._count += 1
        used = min(self._count, _MEMORY)
        self._steps[slot, :] = xp.reshape(step, (-1,))
        self._changes[slot, :] = xp.reshape(change, (-1,))
        self._bends[slot] = bend
        self._inverse[slot, :] = 0.0
        self._inverse[:, slot] = 0.0
        products = self._steps[:used, :] @ self._changes[slot, :]
        self._inverse[:used, slot] = self._inverse[:used, :used] @ products / -bend
        self._inverse[slot, slot] = 1 / bend
        self._latest = change, bend

    def newton_step(self, gradient: Array, precondition: Preconditioner) -> Array:
        if self._latest is None:
            return -precondition(gradient)
        xp, used = self._xp, min(self._count, _MEMORY)
        steps, changes = self._steps[:used, :], self._changes[:used, :]
        inverse = self._inverse[:used, :used]
        flat = xp.reshape(gradient, (-1,))
        along = inverse @ (steps @ flat)
        rest = precondition(xp.reshape(flat - along @ changes, gradient.shape))
        change, bend = self._latest
        rest = xp.reshape(rest, (-1,)) * (bend / xp.sum(change * precondition(change)))
        rest += ((self._bends[:used] * along - changes @ rest) @ inverse) @ steps
        return xp.reshape(-rest, gradient.shape)


def minimise(
    objective: Objective, geometry: Geometry, start: Array, tol: float, iterations: range
) -> Outcome:
    """Iterate until the objective is estimated to be within `tol` of its minimum, relatively.

    `iterations` numbers the steps that may be taken, going on from any earlier run.
    """
    place, xp = objective.frame.place, objective.frame.place.xp
    parameters, here = start, objective(start, True)
    if not math.isfinite(here.value + float(xp.sum(here.gradient))):
        raise NotFiniteError
    history = _History(start.shape[0] * start.shape[1], place)
    values, blocks, built_at, built_in = [here.value], None, math.inf, 0
    while True:
        iteration = iterations.start + len(values) - 1
        if here.curvature is not None:
            # The longer the blocks have been in use, the less of a fall calls for new ones.
            fall = _REBUILD if iteration < built_in + 8 else _REBUILD / 10
            if here.value < (1 - fall) * built_at and would_help(objective, here.curvature):
                blocks = ClassBlocks(objective, parameters, geometry.variances, geometry.basis)
                built_at, built_in = here.value, iteration
            penalty = objective.penalty
            precondition = Preconditioner(geometry, here.curvature, penalty, place, blocks)
            refreshed_at = here.value
        direction = history.newton_step(here.gradient, precondition)
        slope = float(xp.sum(direction * here.gradient))
        expected = abs(slope) / 2
        if _remaining(values, iteration, expected) <= tol * here.value:
            return Outcome(parameters, iteration, converged=True)
        if iteration >= iterations.stop:
            return Outcome(parameters, iteration, converged=False)

        refresh = here.value - expected < (1 - _REFRESH) * refreshed_at or iteration % 8 == 7
        found = line_search(objective, parameters, here.value, direction, slope, refresh)
        if found is None:
            return Outcome(parameters, iteration, converged=False, stalled=True)
        step, there = found
        change = there.gradient - here.gradient
        if (bend := float(xp.sum(step * change))) > 0:
            history.add(step, change, bend)
        parameters, here = parameters + step, there
        values.append(here.value)


def _remaining(values: list[float], iterations: int, expected: float) -> float:
    """A cautious estimate of how far the objective is from its minimum.

    The gap exceeds the decrease that the next step expects by at most the condition number
    that preconditioning has left, which shows as the square of the iterations needed. A slow
    run must also have stopped gaining, because L-BFGS can pause before it finds a valley.
    """
    window = iterations // 6 if iterations >= 12 else 0
    if window >= len(values) and expected > 0:
        return math.inf
    lately = values[-1 - min(window, len(values) - 1)] - values[-1]
    return max(expected * (10 + iterations**2 / 4), lately)
