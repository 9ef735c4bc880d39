"""Preconditioned L-BFGS that stops on the relative distance to the optimum."""

import math
from dataclasses import dataclass

from pcabench.data.arrays import Array, Place
from pcabench.engine.logistic.objective import Evaluation, Objective
from pcabench.engine.logistic.preconditioner import Geometry, Preconditioner
from pcabench.errors import NotFiniteError

_MEMORY = 12
_MOST_BACKTRACKS = 25
# Curvature is measured again once the objective has fallen by this share.
_REFRESH = 0.1


@dataclass(frozen=True)
class Outcome:
    parameters: Array
    iterations: int
    converged: bool
    stalled: bool = False
    """No step lowers the objective any further in this precision."""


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
        rest = xp.reshape(rest, (-1,)) * (bend / precondition.energy(change))
        rest += ((self._bends[:used] * along - changes @ rest) @ inverse) @ steps
        return xp.reshape(-rest, gradient.shape)


def minimise(
    objective: Objective, geometry: Geometry, start: Array, tol: float, most_iterations: int
) -> Outcome:
    """Iterate until the objective is estimated to be within `tol` of its minimum, relatively."""
    place, xp = objective.frame.place, objective.frame.place.xp
    parameters, here = start, objective(start, True)
    if not math.isfinite(here.value + float(xp.sum(here.gradient))):
        raise NotFiniteError
    history = _History(start.shape[0] * start.shape[1], place)
    iteration = 0
    while True:
        if here.curvature is not None:
            precondition = Preconditioner(geometry, here.curvature, objective.penalty, place)
            refreshed_at = here.value
        direction = history.newton_step(here.gradient, precondition)
        slope = float(xp.sum(direction * here.gradient))
        expected = abs(slope) / 2
        if expected * _distrust(iteration) <= tol * here.value:
            return Outcome(parameters, iteration, converged=True)
        if iteration >= most_iterations:
            return Outcome(parameters, iteration, converged=False)

        refresh = here.value - expected < (1 - _REFRESH) * refreshed_at
        found = _line_search(objective, parameters, here.value, direction, slope, refresh)
        if found is None:
            return Outcome(parameters, iteration, converged=False, stalled=True)
        step, there = found
        change = there.gradient - here.gradient
        if (bend := float(xp.sum(step * change))) > 0:
            history.add(step, change, bend)
        parameters, here = parameters + step, there
        iteration += 1


def _distrust(iteration: int) -> float:
    """How far the true gap may exceed the decrease that the next step expects.

    That ratio is at most the condition number that preconditioning has left, which shows
    itself as the square of the number of iterations needed.
    """
    return 8 + iteration**2 / 16


def _line_search(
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
