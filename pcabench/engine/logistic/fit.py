"""Fit a logistic regression: choose the method and the start, and check the result."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcabench.data.arrays import HOST, HostArray
from pcabench.data.source import ArraySource, Block, Source, itself
from pcabench.data.threads import own_threads
from pcabench.engine.logistic import costs
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.lbfgs import Descent
from pcabench.engine.logistic.model import HessianModel
from pcabench.engine.logistic.newton import minimise_exactly
from pcabench.engine.logistic.objective import Objective, class_weights
from pcabench.engine.logistic.rare_columns import folding
from pcabench.engine.logistic.row_span import is_wide, row_span
from pcabench.engine.logistic.search import Outcome
from pcabench.engine.logistic.start import first_parameters, parameters_of, sample_rows
from pcabench.engine.moments import Frame
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError, NotFiniteError

DEFAULT_GAP = 1e-4
MOST_ITERATIONS = 2000
_EASY_ITERATIONS = 24
# C times the total variance.
_WEAK_PENALTY = 1000
# Below this many operations a step, Newton's method is done before L-BFGS has set itself up.
_TINY = 1.5e7


@dataclass(frozen=True, eq=False)
class _Task:
    totals: HostArray
    penalty: float
    tol: float
    most_iterations: int
    start: LinearModel | None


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
    totals = class_weights(source, classes)
    if np.count_nonzero(totals) < 2:
        raise InputError("Logistic regression needs weight on 2 classes, but has only 1 class.")
    # Two rows of -w/2 and w/2 carry half the penalty of the one row w that is reported.
    penalty = (2 if classes == 2 else 1) / (C * float(totals.sum()))
    task = _Task(totals, penalty, tol, most_iterations, start)
    here = source.place.is_host and not (source.remote or source.sparse or source.streamed)
    with own_threads(), np.errstate(all="ignore"):
        if here and is_wide(source.shape) and variances is None and start is None:
            held = source.whole()
            heaviest = 1.0 if held.weights is None else float(held.weights.max())
            if span := row_span(held.X, C * heaviest, tol):
                narrow = ArraySource(span.factor, held.labels, held.weights)
                return span.expanded(_by_size(narrow, task, None))
        return _by_size(source, task, variances)


def _by_size(source: Source, task: _Task, variances: HostArray | None) -> LinearModel:
    here = source.place.is_host and not source.remote
    if here and costs.newton_cost(source, len(task.totals)) < _TINY:
        return _fit_tiny(source, task)
    return _fit_sparse(source, task) if source.sparse else _fit(source, task, variances)


def _all_rows(source: Source) -> Block:
    """`whole`, which not every view of sparse rows has."""
    if source.sparse and not isinstance(source, ArraySource):
        return next(source.map(itself, source.shape[0]))
    return source.whole()


def _fit_tiny(source: Source, task: _Task) -> LinearModel:
    held = _all_rows(source)
    X = np.array(held.X.toarray() if source.sparse else held.X, np.float64, order="F")
    origin = X.mean(axis=0)
    X -= origin
    if not math.isfinite(np.vdot(X.T, X.T)):
        raise NotFiniteError
    rows = ArraySource(X, held.labels, held.weights)
    objective = Objective(rows, Frame(HOST, np.float64, None), task.totals, task.penalty)
    start = parameters_of(task.start, task.totals, origin)
    outcome = minimise_exactly(objective, start, task.tol, task.most_iterations)
    return _record(outcome, origin, "newton")


def _fit_sparse(source: Source, task: _Task) -> LinearModel:
    held = _all_rows(source)
    if not source.place.is_host or (basis := folding(held.X)) is None:
        return _fit(ArraySource(held.X, held.labels, held.weights), task, None)
    X = held.X @ basis.astype(HOST.work_dtype(held.X.dtype))
    if (start := task.start) is not None:
        task = replace(task, start=replace(start, coef=start.coef @ basis[: start.coef.shape[1]]))
    model = _fit(ArraySource(X, held.labels, held.weights), task, None)
    return replace(model, coef=np.ascontiguousarray(model.coef @ basis.T))


def _fit(source: Source, task: _Task, variances: HostArray | None) -> LinearModel:
    """Start cheaply, and buy each costlier tool once about as much has been spent without it."""
    totals, penalty, tol, most = task.totals, task.penalty, task.tol, task.most_iterations
    classes = len(totals)
    features = Features(source, sample_rows(source, totals), penalty, tol, variances)
    model = HessianModel(features, classes, penalty)
    read = (features.sample, features.plain) if features.complete else (source, features.frame)
    objective = Objective(*read, totals, penalty)

    def in_float64() -> Objective:
        frame = replace(features.frame, dtype=source.place.xp.float64)
        return Objective(source, frame, totals, penalty)

    if most:
        start = first_parameters(objective, features, model, task.start)
    else:
        start = parameters_of(task.start, totals, features.origin)
    if source.streamed and not features.complete and model.improve_at == math.inf:
        features.drop_sample()

    newton = costs.newton_cost(source, classes) / costs.evaluation_cost(source, classes) + 2
    newton = math.inf if source.sparse else newton
    descent, last = Descent(objective, start), min(most, max(8 * newton, 60))
    while True:
        outcome = descent.run(model, tol, min(last, model.improve_at))
        if outcome.stalled and descent.objective.dtype == np.float32:
            descent, model.sample = (
                Descent(in_float64(), outcome.parameters, outcome.iterations),
                None,
            )
        elif outcome.converged or outcome.stalled or outcome.iterations >= last:
            break
        else:
            model.improve()

    # Where that is affordable, the estimate of the gap is checked after a long run, and under a
    # weak penalty, which leaves valleys too flat to show in the steps so far.
    done = outcome.iterations
    weak = features.variances.sum() > _WEAK_PENALTY * penalty * totals.sum()
    doubtful = done >= 2 * newton and (weak or done >= _EASY_ITERATIONS)
    if doubtful or (outcome.stalled and newton < math.inf):
        outcome = minimise_exactly(in_float64(), outcome.parameters, tol, most - done)
        outcome = replace(outcome, iterations=done + outcome.iterations)
    return _record(outcome, features.origin, "preconditioned-lbfgs")


def _record(outcome: Outcome, origin: HostArray, solver: str) -> LinearModel:
    parameters = outcome.parameters
    if len(parameters) == 2:
        parameters = parameters[1:] - parameters[:1]
    coef = parameters[:, :-1].astype(np.float64)
    intercept = parameters[:, -1] - coef @ origin
    return LinearModel(coef, intercept, outcome.iterations, solver, outcome.converged)
