"""Newton's method with the true Hessian, for problems that are tiny or hard.

The hard ones are nearly separable and hardly penalised, or hold a few huge values, so the
curvature comes from a few rows and no summary of all rows describes it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg.lapack import dposv

from pcabench.data.arrays import Array, HostArray, is_sparse
from pcabench.data.source import Block
from pcabench.engine.frame import Frame
from pcabench.engine.logistic.conjugate import newton_steps
from pcabench.engine.logistic.objective import Objective, Point
from pcabench.engine.logistic.search import Outcome, line_search
from pcabench.engine.logistic.sums import complements

_MOST_STEPS, _MOST_PRODUCTS = 200, 500
# Conjugate gradients end when the preconditioned residual's square has fallen to this share.
_RESIDUAL = 1e-6


@dataclass(frozen=True)
class _Local(Point):
    hessian: HostArray | None = None


class _Exact:
    """The objective of the classes relative to the first, where the Hessian is not singular."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        free, width = objective.classes - 1, objective.source.shape[1] + 1
        self._coupling = objective.penalty * (np.eye(free) - 1 / objective.classes)
        self._rows = max(free * width, 2**20 // (free * width))

    def __call__(self, relative: HostArray, _: bool = True) -> _Local:
        objective, (free, width) = self._objective, relative.shape
        part = partial(_newton_sums, objective.frame, objective.frame.place.put(relative))
        loss, gradient, hessian = objective.source.totals(part, self._rows)
        pull = self._coupling @ relative
        pull[:, -1] = 0.0
        value = float(loss) / objective.weight + float(np.vdot(pull, relative)) / 2
        hessian /= objective.weight
        by_column = np.einsum("ajbj->jab", hessian.reshape(free, width, free, width))
        by_column[:-1] += self._coupling
        return _Local(relative, value, gradient / objective.weight + pull, None, hessian)

    def start(self, parameters: HostArray) -> Point:
        return self(parameters[1:] - parameters[0].astype(np.float64))

    def step(self, here: Point) -> HostArray:
        return _newton_step(here)

    def for_all_classes(self, here: Point, step: HostArray) -> tuple[Point, HostArray]:
        gradient = np.concatenate([-here.gradient.sum(axis=0, keepdims=True), here.gradient])
        return Point(_all_classes(here.parameters), here.value, gradient), _all_classes(step)


class _MatrixFree:
    """For a Hessian too large to form: conjugate gradients, scaled by its true diagonal."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def __call__(self, parameters: HostArray, _: bool = True) -> Point:
        return self._objective(parameters)

    def start(self, parameters: HostArray) -> Point:
        return self(parameters - parameters.mean(axis=0, dtype=np.float64))

    def step(self, here: Point) -> HostArray:
        mass, first, second = self._objective.hessian_diagonal(here.parameters)
        centres = first / (mass := mass[:, None] + 1e-100)
        curvatures = np.maximum(second - first * centres, 1e-14 * second)
        curvatures += self._objective.penalty + 1e-100

        def precondition(gradient: HostArray) -> HostArray:
            gradient = gradient - gradient.mean(axis=0)
            coef = (gradient[:, :-1] - gradient[:, -1:] * centres) / curvatures
            step = np.column_stack([coef, gradient[:, -1] / mass[:, 0] - np.vecdot(coef, centres)])
            return step - step.mean(axis=0)

        step = -precondition(here.gradient)
        enough = -_RESIDUAL * np.vdot(here.gradient, step)
        for better, rest in newton_steps(self._objective, here, precondition, _MOST_PRODUCTS):
            step = better
            if np.vdot(rest, precondition(rest)) <= enough:
                break
        return step

    def for_all_classes(self, here: Point, step: HostArray) -> tuple[Point, HostArray]:
        return here, step


def minimise_exactly(
    objective: Objective,
    start: HostArray,
    enough: Callable[[Point, float, HostArray], bool],
    most_steps: int,
    formed: bool = True,
) -> Outcome:
    """`objective` must be in float64. `enough` is told the next step's expected fall, and it."""
    method, steps = _Exact(objective) if formed else _MatrixFree(objective), 0
    here = method.start(start)
    while True:
        direction = method.step(here)
        slope = float(np.vdot(direction, here.gradient))
        point, step = method.for_all_classes(here, direction)
        finished = enough(point, abs(slope) / 2, step)
        if finished or steps >= min(most_steps, _MOST_STEPS):
            return Outcome(point, steps, finished)
        if (there := line_search(method, here, direction, slope, True)) is None:
            return Outcome(point, steps, False, stalled=True)
        here, steps = there, steps + 1


def _all_classes(relative: HostArray) -> HostArray:
    parameters = np.concatenate([np.zeros_like(relative[:1]), relative])
    return parameters - parameters.mean(axis=0)


def _newton_step(here: Point) -> HostArray:
    assert isinstance(here, _Local)
    assert here.hessian is not None
    size = np.abs(here.hessian.diagonal()) + 1e-100
    for jitter in (1e-15, 1e-13, 1e-10, 1e-7, 1e-4):
        shifted = here.hessian.copy()
        shifted.flat[:: len(size) + 1] += jitter * size
        _, solved, failed = dposv(shifted.T, here.gradient.ravel(), overwrite_a=True)
        if not failed:
            return -solved.reshape(here.gradient.shape)
    return -here.gradient / size.reshape(here.gradient.shape)


def _newton_sums(frame: Frame, relative: Array, block: Block) -> tuple[Array, ...]:
    place, xp = frame.place, frame.place.xp
    (free, width), rows = relative.shape, block.X.shape[0]
    columns = xp.ones((width, rows), dtype=xp.float64, device=place.device)
    columns[:-1, :] = frame.enter(block.X.toarray() if is_sparse(block.X) else block.X).T
    table = xp.empty((free + 1, rows), dtype=xp.float64, device=place.device)
    table[1:, :] = relative[:, :-1] @ columns[:-1, :]
    losses = frame.ops.residuals_in_place(table, relative[:, -1:], block.labels)
    residuals = table[1:, :]
    p = table + xp.astype(table < 0, xp.float64) + 1e-100
    bend = (p * complements(frame, p))[1:, :]
    if block.weights is not None:
        roots = xp.sqrt(xp.astype(block.weights, xp.float64))
        columns *= roots
        residuals *= roots
        losses *= roots * roots
    if free == 1:
        columns, gradient = columns * xp.sqrt(bend), residuals @ columns.T
        return xp.sum(losses), gradient, columns @ columns.T
    spread = xp.reshape(p[1:, None, :] * columns[None, :, :], (-1, rows))
    hessian = -(spread @ spread.T)
    own = xp.reshape(bend[:, None, :] * columns[None, :, :], (-1, rows)) @ columns.T
    for first in range(0, free * width, width):
        hessian[first : first + width, first : first + width] = own[first : first + width, :]
    return xp.sum(losses), residuals @ columns.T, hessian
