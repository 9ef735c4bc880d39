"""Newton's method with the exact Hessian, for small problems that L-BFGS finds hard.

Those are nearly separable and hardly penalised, so the curvature comes from a few rows and
no summary of all rows describes it.
"""

import math
from functools import partial

from pcabench.data.arrays import Array
from pcabench.data.source import Block, Source
from pcabench.engine.logistic.objective import Objective
from pcabench.engine.logistic.search import Outcome, line_search
from pcabench.engine.moments import Frame

_MOST_UNKNOWNS = 4096
# Along a separating direction the loss decays exponentially, and a step sees only part of it.
_DISTRUST = 30


def newton_cost(source: Source, classes: int) -> float:
    """The operations in one step."""
    unknowns = (classes - 1) * (source.shape[1] + 1)
    if source.sparse or unknowns > _MOST_UNKNOWNS:
        return math.inf
    return 2 * source.shape[0] * unknowns * (unknowns + 100) + 3 * unknowns**3 + 1e8


def minimise_exactly(objective: Objective, start: Array, tol: float, most_steps: int) -> Outcome:
    """`objective` must be in float64."""
    xp = objective.frame.place.xp
    parameters, here, steps = start, objective(start, False), 0
    while True:
        direction = _newton_step(objective, parameters, here.gradient)
        slope = float(xp.sum(direction * here.gradient))
        if abs(slope) / 2 * _DISTRUST <= tol * here.value:
            return Outcome(parameters, steps, converged=True)
        if steps >= most_steps:
            return Outcome(parameters, steps, converged=False)
        found = line_search(objective, parameters, here.value, direction, slope, False)
        if found is None:
            return Outcome(parameters, steps, converged=False, stalled=True)
        parameters, here, steps = parameters + found[0], found[1], steps + 1


def _newton_step(objective: Objective, parameters: Array, gradient: Array) -> Array:
    """Solve for the classes relative to the first, where the Hessian is not singular."""
    place, xp = objective.frame.place, objective.frame.place.xp
    classes, width = parameters.shape
    size = (classes - 1) * width
    part = partial(_hessian_part, objective.frame, parameters)
    (hessian,) = objective.source.sum(part, max(size, 2**20 // size))
    hessian /= objective.total_weight

    penalised = place.eye(width)
    penalised[-1, -1] = 0.0
    coupling = objective.penalty * (place.eye(classes - 1) - 1 / classes)
    hessian += xp.reshape(coupling[:, None, :, None] * penalised[None, :, None, :], (size, size))

    scale = 1 / xp.sqrt(xp.abs(xp.linalg.diagonal(hessian)) + 1e-100)
    hessian = hessian * scale[:, None] * scale[None, :] + 1e-13 * place.eye(size)
    solved = xp.linalg.solve(hessian, xp.reshape(gradient[1:, :], (-1,)) * scale) * scale
    step = xp.concat([place.zeros((1, width)), xp.reshape(-solved, (classes - 1, width))])
    return step - xp.mean(step, axis=0)


def _hessian_part(frame: Frame, parameters: Array, block: Block) -> tuple[Array]:
    xp = frame.place.xp
    X = frame.enter(block.X)
    X = xp.concat([X, xp.ones_like(X[:, :1])], axis=1)
    rows, width = X.shape
    logits = X @ parameters.T
    p = xp.exp(xp.clip(logits - xp.max(logits, axis=1, keepdims=True), min=-200.0))
    p = (p / xp.sum(p, axis=1, keepdims=True))[:, 1:]
    if block.weights is not None:
        X *= xp.sqrt(xp.astype(block.weights, xp.float64))[:, None]
    spread = xp.reshape(p[:, :, None] * X[:, None, :], (rows, -1))
    hessian = -(spread.T @ spread)
    own = spread.T @ X
    for first in range(0, hessian.shape[0], width):
        hessian[first : first + width, first : first + width] += own[first : first + width, :]
    return (hessian,)
