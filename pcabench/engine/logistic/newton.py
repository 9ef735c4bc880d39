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
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.logistic.conjugate_gradients import newton_steps
from pcabench.engine.logistic.covariance_models import Solve
from pcabench.engine.logistic.line_search import SolverResult, line_minimum, line_search
from pcabench.engine.logistic.objective import Iterate, Objective
from pcabench.engine.logistic.sums import complements
from pcabench.runtime.arrays import Array, HostArray, is_sparse

_MAX_STEPS, _MAX_PRODUCTS = 500, 500
# Each iteration that the caller allows pays for so many products with the Hessian, in all.
_PRODUCTS_PER_ITERATION = 5
# Conjugate gradients end when the preconditioned residual's square has fallen to this share.
_RESIDUAL = 1e-8
# After so many, each step is refined against the rows and taken to the line's minimum.
_PLAIN_STEPS = 12
# Once a step promises so small a share of the objective, further ones only follow rounding.
_NEGLIGIBLE_DECREMENT = 1e-18


@dataclass(frozen=True)
class _NewtonIterate(Iterate):
    hessian: HostArray | None = None


def minimise_exactly(
    objective: Objective,
    start: HostArray,
    enough: Callable[[Iterate, float, HostArray], bool],
    most_steps: int,
    formed: bool = True,
) -> SolverResult:
    """`objective` must be in float64. `enough` is told the next step's expected fall, and it.

    Unless the Hessian is `formed`, conjugate gradients find each step from its products.
    """
    evaluate = _WithHessian(objective) if formed else objective
    current, steps = evaluate(start - start.mean(axis=0, dtype=np.float64), False), 0
    plain, products = _PLAIN_STEPS if formed else 0, _PRODUCTS_PER_ITERATION * most_steps
    while True:
        solve = _cholesky_solver(current) if formed else _diagonal_solver(objective, current)
        step = -solve(current.gradient)
        if steps >= plain:
            small = -_RESIDUAL * np.vdot(current.gradient, step)
            for better, residual in newton_steps(objective, current, solve, _MAX_PRODUCTS):
                step, products = better, products - 1
                # Separable rows have no optimum, so a step that promises much is exact enough.
                ample = (
                    not objective.penalty and np.vdot(step, current.gradient) < -current.value / 2
                )
                if ample or np.vdot(residual, solve(residual)) <= small:
                    break
        slope = float(np.vdot(step, current.gradient))
        finished = enough(current, abs(slope) / 2, step)
        spent = steps >= min(most_steps, _MAX_STEPS) or products <= 0
        if finished or spent or -slope <= _NEGLIGIBLE_DECREMENT * current.value:
            return SolverResult(current, steps, finished)
        trial = line_search(evaluate, current, step, slope, False) if steps < plain else None
        if trial is None and (trial := line_minimum(objective, current, step, slope)) and formed:
            trial = evaluate(trial.parameters, False)
        if trial is None:
            return SolverResult(current, steps, False, stalled=True)
        current, steps = trial, steps + 1


class _WithHessian:
    """The objective, with its Hessian for the classes relative to the first: a definite one."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        free, width = objective.classes - 1, objective.source.shape[1] + 1
        self._coupling = objective.penalty * (np.eye(free) - 1 / objective.classes)
        self._rows = max(free * width, 2**20 // (free * width))

    def __call__(self, parameters: HostArray, _: bool) -> Iterate:
        objective, relative = self._objective, parameters[1:] - parameters[0]
        part = partial(_newton_sums, objective.policy, objective.policy.place.put(relative))
        loss, gradients, hessian = objective.source.totals(part, self._rows)
        gradient = objective.penalty * parameters
        gradient[:, -1] = 0.0
        value = float(loss) / objective.weight + float(np.vdot(gradient, parameters)) / 2
        gradients /= objective.weight
        gradient[1:] += gradients
        gradient[0] -= gradients.sum(axis=0)
        hessian /= objective.weight
        by_column = np.einsum("ajbj->jab", hessian.reshape(2 * relative.shape))
        by_column[:-1] += self._coupling
        return _NewtonIterate(parameters, value, gradient, None, hessian)


def _cholesky_solver(current: Iterate) -> Solve:
    assert isinstance(current, _NewtonIterate)
    assert current.hessian is not None
    size = np.abs(current.hessian.diagonal()) + 1e-100
    for jitter in (1e-15, 1e-13, 1e-10, 1e-7, 1e-4):
        shifted = current.hessian.copy()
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


def _diagonal_solver(objective: Objective, current: Iterate) -> Solve:
    """The Hessian's true diagonal, with each class centred on the rows that it is unsure about."""
    mass, first, second = objective.hessian_diagonal(current.parameters)
    centres = first / (mass := mass[:, None] + 1e-100)
    curvatures = np.maximum(second - first * centres, 1e-14 * second) + objective.penalty + 1e-100

    def solve(gradient: HostArray) -> HostArray:
        gradient = gradient - gradient.mean(axis=0)
        coef = (gradient[:, :-1] - gradient[:, -1:] * centres) / curvatures
        step = np.column_stack([coef, gradient[:, -1] / mass[:, 0] - np.vecdot(coef, centres)])
        return step - step.mean(axis=0)

    return solve


def _newton_sums(policy: DtypePolicy, relative: Array, block: Block) -> tuple[Array, ...]:
    place, xp = policy.place, policy.place.xp
    (free, width), rows = relative.shape, block.X.shape[0]
    columns = xp.ones((width, rows), dtype=xp.float64, device=place.device)
    columns[:-1, :] = policy.enter(block.X.toarray() if is_sparse(block.X) else block.X).T
    table = xp.empty((free + 1, rows), dtype=xp.float64, device=place.device)
    table[1:, :] = relative[:, :-1] @ columns[:-1, :]
    losses = policy.ops.residuals_in_place(table, relative[:, -1:], block.labels)
    residuals = table[1:, :]
    p = table + xp.astype(table < 0, xp.float64) + 1e-100
    curvature = (p * complements(policy, p))[1:, :]
    if block.weights is not None:
        roots = xp.sqrt(xp.astype(block.weights, xp.float64))
        columns *= roots
        residuals *= roots
        losses *= roots * roots
    if free == 1:
        columns, gradient = columns * xp.sqrt(curvature), residuals @ columns.T
        return xp.sum(losses), gradient, columns @ columns.T
    khatri_rao = xp.reshape(p[1:, None, :] * columns[None, :, :], (-1, rows))
    hessian = -(khatri_rao @ khatri_rao.T)
    own = xp.reshape(curvature[:, None, :] * columns[None, :, :], (-1, rows)) @ columns.T
    for first in range(0, free * width, width):
        hessian[first : first + width, first : first + width] = own[first : first + width, :]
    return xp.sum(losses), residuals @ columns.T, hessian
