"""Fit a logistic regression: choose the precision, the preconditioner and the start."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pcabench.data.arrays import Array, HostArray, to_host
from pcabench.data.source import Source
from pcabench.data.threads import own_threads
from pcabench.engine.logistic.lbfgs import minimise
from pcabench.engine.logistic.newton import minimise_exactly, newton_cost
from pcabench.engine.logistic.objective import Objective, class_weights
from pcabench.engine.logistic.preconditioner import (
    Geometry,
    column_geometry,
    looks_correlated,
    rotated_geometry,
    rotation_cost,
)
from pcabench.engine.logistic.search import Outcome
from pcabench.engine.logistic.start import informed_start
from pcabench.engine.moments import Frame, choose_frame
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError

DEFAULT_GAP = 1e-4
MOST_ITERATIONS = 2000
_FLOAT32_GAP = 1e-6
_EASY_ITERATIONS = 12
# Correlated columns cost about this many extra evaluations if they are not rotated.
_ROTATION_SAVES = 80
# Columns further than this many deviations from zero are centred on each pass.
_FAR_MEAN = 100


def fit_logistic(
    source: Source,
    classes: int,
    C: float,
    *,
    tol: float = DEFAULT_GAP,
    most_iterations: int = MOST_ITERATIONS,
    start: LinearModel | None = None,
    variances: HostArray | None = None,
) -> LinearModel:
    """Minimise scikit-learn's objective on a source with class codes and optional weights.

    `start` is a model on the same or fewer leading columns. `variances` vouches that the
    columns are PCA scores with these variances, which saves measuring them.
    """
    place, xp = source.place, source.place.xp
    totals = class_weights(source, classes)
    if np.count_nonzero(totals) < 2:
        raise InputError("Logistic regression needs weight on 2 classes, but has only 1 class.")
    weight = float(totals.sum())
    # Two rows of -w/2 and w/2 carry half the penalty of the one row w that is reported.
    penalty = (2 if classes == 2 else 1) / (C * weight)

    if variances is None:
        measuring = choose_frame(source)
        geometry = column_geometry(source, measuring)
    else:
        measuring = Frame(place, place.work_dtype(source.dtype), None)
        geometry = Geometry(place.zeros(source.shape[1]), place.put(variances, xp.float64))
    frame = _fitting_frame(measuring, geometry, tol)
    parameters = _starting_point(totals, source.shape[1], start, frame)

    rarest = float(totals[totals > 0].min()) / weight
    objective = Objective(source, frame, classes, weight, penalty, rarest)
    rotate = (
        None if variances is not None else partial(rotated_geometry, source, measuring, penalty)
    )
    outcome = _solve(objective, geometry, rotate, parameters, start is None, tol, most_iterations)
    return _record(outcome, frame)


def _solve(
    objective: Objective,
    geometry: Geometry,
    rotate: Callable[[], Geometry] | None,
    parameters: Array,
    cold: bool,
    tol: float,
    most_iterations: int,
) -> Outcome:
    """Start cheaply, and buy each costlier tool once about as much has been spent without it."""
    source, classes = objective.source, parameters.shape[0]
    # In operations, counting the wait for memory and the interpreter's own overhead.
    evaluation = source.shape[0] * source.shape[1] * (50 + 4 * classes) + 5e7
    rotation = rotation_cost(source) / evaluation if rotate else math.inf
    newton = newton_cost(source, classes) / evaluation
    rotate_at, newton_at = max(rotation, _ROTATION_SAVES), max(8 * newton, 60)
    if rotation < 0.1 or (rotation < _ROTATION_SAVES and looks_correlated(source, geometry)):
        rotate_at = 0

    done = 0
    while True:
        if rotate and done >= rotate_at:
            geometry, rotate_at = rotate(), math.inf
        limit = math.ceil(min(most_iterations, rotate_at, newton_at))
        with own_threads():
            if cold and most_iterations:
                parameters, cold = informed_start(objective, geometry, parameters), False
            outcome = minimise(objective, geometry, parameters, tol, range(done, limit))
        parameters, done = outcome.parameters, outcome.iterations
        if outcome.stalled and objective.in_float64() is not objective:
            objective = objective.in_float64()
        elif outcome.converged or outcome.stalled or done >= min(most_iterations, newton_at):
            break

    # After a long run the estimate of the gap is worth checking, where that is affordable.
    if done >= max(_EASY_ITERATIONS, 2 * newton) or (outcome.stalled and newton < math.inf):
        outcome = minimise_exactly(objective.in_float64(), parameters, tol, most_iterations - done)
        done += outcome.iterations
    return replace(outcome, iterations=done)


def _fitting_frame(measuring: Frame, geometry: Geometry, tol: float) -> Frame:
    """Read the rows as they are, unless that would cost the digits that `tol` needs."""
    xp = measuring.place.xp
    far = (xp.square(geometry.mean) > _FAR_MEAN**2 * geometry.variances) & (geometry.mean != 0)
    return Frame(
        measuring.place,
        xp.float64 if tol < _FLOAT32_GAP else measuring.dtype,
        measuring.shift if bool(xp.any(far)) else None,
    )


def _starting_point(
    totals: HostArray, width: int, start: LinearModel | None, frame: Frame
) -> Array:
    parameters = np.zeros((len(totals), width + 1))
    if start is None:
        parameters[:, -1] = np.log(np.maximum(totals / totals.sum(), 1e-12))
    else:
        parameters[-len(start.coef) :, : start.coef.shape[1]] = start.coef
        parameters[-len(start.coef) :, -1] = start.intercept
        if frame.shift is not None:
            parameters[:, -1] += parameters[:, :-1] @ to_host(frame.shift)
    return frame.place.put(parameters - parameters.mean(axis=0))


def _record(outcome: Outcome, frame: Frame) -> LinearModel:
    parameters = to_host(outcome.parameters)
    if len(parameters) == 2:
        parameters = parameters[1:] - parameters[:1]
    coef, intercept = parameters[:, :-1].copy(), parameters[:, -1].copy()
    if frame.shift is not None:
        intercept -= coef @ to_host(frame.shift)
    return LinearModel(
        coef, intercept, outcome.iterations, "preconditioned-lbfgs", outcome.converged
    )
