"""Preconditioned L-BFGS."""

import math
from collections.abc import Callable

import numpy as np

from pcabench.engine.logistic.covariance_models import Solve
from pcabench.engine.logistic.line_search import SolverResult, line_search
from pcabench.engine.logistic.model import HessianModel
from pcabench.engine.logistic.objective import Iterate, Objective
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import HostArray

# Reading a long history of many parameters costs more than the iterations that it saves.
_MEMORY, _HISTORY_VALUES = (5, 12), 2**20
# The scale is measured every third step, until it moves by less than this share.
_STEADY = 0.1


class _History:
    """The last few steps in compact form: the two-loop recursion as four matrix products."""

    def __init__(self, like: HostArray) -> None:
        size = self._size = min(max(_HISTORY_VALUES // like.size, _MEMORY[0]), _MEMORY[1])
        self._steps, self._gradient_changes = np.empty((2, size, like.size), like.dtype)
        self._sy = np.zeros(size)  # each step s times its change of the gradient y
        # The inverse of the triangle of step-change products, rows and columns in slot order.
        self._inverse = np.zeros((size, size))
        self._count, self._scale, self._steady = 0, 1.0, False
        self._scaled: Solve | None = None

    def add(self, current: Iterate, trial: Iterate) -> None:
        step, change = trial.parameters - current.parameters, trial.gradient - current.gradient
        if not (sy := float(np.vdot(step, change))) > 0:
            return
        slot, used = self._count % self._size, min(self._count + 1, self._size)
        self._count += 1
        self._steps[slot], self._gradient_changes[slot] = step.ravel(), change.ravel()
        self._sy[slot] = sy
        self._inverse[slot] = self._inverse[:, slot] = 0.0
        products = self._steps[:used] @ self._gradient_changes[slot]
        self._inverse[:used, slot] = self._inverse[:used, :used] @ products / -sy
        self._inverse[slot, slot] = 1 / sy

    def newton_step(self, gradient: HostArray, precondition: Solve) -> HostArray:
        if not (used := min(self._count, self._size)):
            return -precondition(gradient)
        # The preconditioner's scale drifts slowly, and measuring it costs an application.
        drifting = self._count < 3 or (self._count % 3 == 0 and not self._steady)
        if precondition is not self._scaled or drifting:
            latest = (self._count - 1) % self._size
            change, sy = (
                self._gradient_changes[latest].reshape(gradient.shape),
                float(self._sy[latest]),
            )
            scale = sy / (float(np.vdot(change, precondition(change))) or sy)
            self._steady = abs(scale - self._scale) < _STEADY * scale
            self._scale, self._scaled = scale, precondition
        steps, changes = self._steps[:used], self._gradient_changes[:used]
        inverse, flat = self._inverse[:used, :used], gradient.ravel()
        along = inverse @ (steps @ flat)
        rest = along.astype(flat.dtype) @ changes
        rest -= flat
        rest = precondition(rest.reshape(gradient.shape)).ravel()
        rest *= self._scale
        back = (self._sy[:used] * along + changes @ rest) @ inverse
        rest -= back.astype(flat.dtype) @ steps
        return rest.reshape(gradient.shape)


class Lbfgs:
    """One run of L-BFGS, which can pause and go on with a better model of the Hessian."""

    def __init__(self, objective: Objective, start: HostArray, iterations: int = 0) -> None:
        """`iterations` were spent on getting to `start`."""
        self.objective, self.iterations = objective, iterations
        self._current = current = objective(start, True)
        if not math.isfinite(current.value + float(current.gradient.sum())):
            raise NotFiniteError
        self._history, self.first_value = _History(current.parameters), current.value

    def run(
        self,
        model: HessianModel,
        enough: Callable[[Iterate, float], bool],
        limit: float,
    ) -> SolverResult:
        """Until a point is good `enough`, or `limit` iterations are done in all.

        `enough` is also told the fall that the next step expects.
        """
        cheap = self.objective.stride > 1
        while True:
            current = self._current
            if current.curvature is not None:
                precondition = model(current, self.iterations)
            direction = self._history.newton_step(current.gradient, precondition)
            slope = float(np.vdot(direction, current.gradient))
            expected = abs(slope) / 2
            if (finished := enough(current, expected)) or self.iterations >= limit:
                return SolverResult(current, self.iterations, finished)

            step = self.iterations + 1
            measure = step >= limit or model.is_stale(current.value - expected, step, cheap)
            trial = line_search(self.objective, current, direction, slope, measure)
            if trial is None:
                return SolverResult(current, self.iterations, False, stalled=True)
            self._history.add(current, trial)
            self._current, self.iterations = trial, self.iterations + 1
