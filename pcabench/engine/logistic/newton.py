"""Newton's method with the true Hessian, for problems that are tiny or hard.

The hard ones are nearly separable and hardly penalised, or hold a few huge values, so the
curvature comes from a few rows and no summary of all rows describes it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from pcabench.data.sources.base import Block
from pcabench.engine.frame import Frame
from pcabench.engine.logistic.conjugate import newton_steps
from pcabench.engine.logistic.geometry import Solve
from pcabench.engine.logistic.objective import Objective, Point
from pcabench.engine.logistic.search import Outcome, line_minimum, line_search
from pcabench.engine.logistic.sums import complements
from pcabench.runtime.arrays import Array, HostArray, is_sparse

_MOST_STEPS, _MOST_PRODUCTS = 200, 500
# Each iteration that the caller allows pays for so many products with the Hessian, in all.
_PRODUCTS_AN_ITERATION = 5
# Conjugate gradients end when the preconditioned residual's square has fallen to this share.
_RESIDUAL = 1e-8
# After so many, each step is refined against the rows and taken to the line's minimum.
_PLAIN_STEPS = 12
# Once a step promises so small a share of the objective, further ones only follow rounding.
_SPENT = 1e-18


@dataclass(frozen=True)
class _Local(Point):
    hessian: HostArray | None = None


def minimise_exactly(
    objective: Objective,
    start: HostArray,
    enough: Callable[[Point, float, HostArray], bool],
    most_steps: int,
    formed: bool = True,
) -> Outcome:
    """`objective` must be in float64. `enough` is told the next step's expected fall, and it.

    Unless the Hessian is `formed`, conjugate gradients find each step from its products.
    """
    evaluate = _Exact(objective) if formed else objective
    here, steps = evaluate(start - start.mean(axis=0, dtype=np.float64), False), 0
    plain, products = _PLAIN_STEPS if formed else 0, _PRODUCTS_AN_ITERATION * most_steps
    while True:
        solve = _by_factor(here) if formed else _by_diagonal(objective, here)
        step = -solve(here.gradient)
        if steps >= plain:
            small = -_RESIDUAL * np.vdot(here.gradient, step)
            for better, rest in newton_steps(objective, here, solve, _MOST_PRODUCTS):
                step, products = better, products - 1
                # Separable rows have no optimum, so a step that promises much is exact enough.
                ample = not objective.penalty and np.vdot(step, here.gradient) < -here.value / 2
                if ample or np.vdot(rest, solve(rest)) <= small:
                    break
        slope = float(np.vdot(step, here.gradient))
        finished = enough(here, abs(slope) / 2, step)
        spent = steps >= min(most_steps, _MOST_STEPS) or products <= 0
        if finished or spent or -slope <= _SPENT * here.value:
            return Outcome(here, steps, finished)
        there = line_search(evaluate, here, step, slope, False) if steps < plain else None
        if there is None and (there := line_minimum(objective, here, step, slope)) and formed:
            there = evaluate(there.parameters, False)
        if there is None:
            return Outcome(here, steps, False, stalled=True)
        here, steps = there, steps + 1


class _Exact:
    """The objective, with its Hessian for the classes relative to the first: a definite one."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        free, width = objective.classes - 1, objective.source.shape[1] + 1
        self._coupling = objective.penalty * (np.eye(free) - 1 / objective.classes)
        self._rows = max(free * width, 2**20 // (free * width))

    def __call__(self, parameters: HostArray, _: bool) -> Point:
        objective, relative = self._objective, parameters[1:] - parameters[0]
        part = partial(_newton_sums, objective.frame, objective.frame.place.put(relative))
        loss, slopes, hessian = objective.source.totals(part, self._rows)
        gradient = objective.penalty * parameters
        gradient[:, -1] = 0.0
        value = float(loss) / objective.weight + float(np.vdot(gradient, parameters)) / 2
        slopes /= objective.weight
        gradient[1:] += slopes
        gradient[0] -= slopes.sum(axis=0)
        hessian /= objective.weight
        by_column = np.einsum("ajbj->jab", hessian.reshape(2 * relative.shape))
        by_column[:-1] += self._coupling
        return _Local(parameters, value, gradient, None, hessian)


def _by_factor(here: Point) -> Solve:
    assert isinstance(here, _Local)
    assert here.hessian is not None
    size = np.abs(here.hessian.diagonal()) + 1e-100
    for jitter in (1e-15, 1e-13, 1e-10, 1e-7, 1e-4):
        shifted = here.hessian.copy()
        shifted.flat[:: len(size) + 1] += jitter * size
        factor, failed = dpotrf(shifted.T, clean=False, overwrite_a=True)
        if not failed:
            break
    else:
        factor = np.diag(np.sqrt(size))

    def solve(gradient: HostArray) -> HostArray:
        step = np.zeros(gradient.shape)
        step[1:].flat = dpotrs(factor, gradient[1:].ravel())[0]
        return step - step.sum(axis=0) / len(step)

    return solve


def _by_diagonal(objective: Objective, here: Point) -> Solve:
    """The Hessian's true diagonal, with each class centred on the rows that it is unsure about."""
    mass, first, second = objective.hessian_diagonal(here.parameters)
    centres = first / (mass := mass[:, None] + 1e-100)
    curvatures = np.maximum(second - first * centres, 1e-14 * second) + objective.penalty + 1e-100

    def solve(gradient: HostArray) -> HostArray:
        gradient = gradient - gradient.mean(axis=0)
        coef = (gradient[:, :-1] - gradient[:, -1:] * centres) / curvatures
        step = np.column_stack([coef, gradient[:, -1] / mass[:, 0] - np.vecdot(coef, centres)])
        return step - step.mean(axis=0)

    return solve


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
