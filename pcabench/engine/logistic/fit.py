"""Fit a logistic regression: choose the method and the start, and check the result."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcabench.data.arrays import HOST, HostArray
from pcabench.data.source import ArraySource, Block, Source, itself
from pcabench.data.threads import own_threads
from pcabench.engine import heuristics as tuned
from pcabench.engine.frame import Frame
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.lbfgs import Descent
from pcabench.engine.logistic.model import HessianModel
from pcabench.engine.logistic.newton import minimise_exactly
from pcabench.engine.logistic.objective import Objective, class_weights
from pcabench.engine.logistic.plan import Plan, plan_for
from pcabench.engine.logistic.rare_columns import folding
from pcabench.engine.logistic.row_span import is_wide, row_span
from pcabench.engine.logistic.search import Outcome
from pcabench.engine.logistic.start import first_parameters, parameters_of
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError, NotFiniteError

DEFAULT_GAP = 1e-4
MOST_ITERATIONS = 2000
_EASY_ITERATIONS = 24
# C times the total variance.
_WEAK_PENALTY = 1000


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
    with source.place.active(), own_threads(), np.errstate(all="ignore"):
        totals = class_weights(source, classes)
        if np.count_nonzero(totals) < 2:
            raise InputError("Logistic regression needs weight on 2 classes, but has only 1 class.")
        # Two rows of -w/2 and w/2 carry half the penalty of the one row w that is reported.
        penalty = (2 if classes == 2 else 1) / (C * float(totals.sum()))
        task, plan = _Task(totals, penalty, tol, most_iterations, start), plan_for(source, totals)
        plain = plan.host_tools and plan.dense and not plan.costly
        if plain and is_wide(source.shape) and variances is None and start is None:
            held = source.whole()
            heaviest = 1.0 if held.weights is None else float(held.weights.max())
            if span := row_span(held.X, C * heaviest, tol):
                narrow = ArraySource(span.factor, held.labels, held.weights)
                return span.expanded(_by_size(narrow, plan_for(narrow, totals), task, None))
        return _by_size(source, plan, task, variances)


def _by_size(source: Source, plan: Plan, task: _Task, variances: HostArray | None) -> LinearModel:
    tiny = plan.host_tools and plan.newton_operations < tuned.TINY_NEWTON
    if plan.dense:
        return _fit_tiny(source.whole(), task) if tiny else _fit(source, plan, task, variances)
    # Not every view of sparse rows has `whole`.
    held = (
        source.whole()
        if isinstance(source, ArraySource)
        else next(source.map(itself, source.shape[0]))
    )
    if tiny:
        return _fit_tiny(replace(held, X=held.X.toarray()), task)
    if not plan.host_tools or (basis := folding(held.X)) is None:
        return _fit(ArraySource(held.X, held.labels, held.weights), plan, task, None)
    X = held.X @ basis.astype(HOST.work_dtype(held.X.dtype))
    if (start := task.start) is not None:
        task = replace(task, start=replace(start, coef=start.coef @ basis[: start.coef.shape[1]]))
    model = _fit(ArraySource(X, held.labels, held.weights), plan, task, None)
    return replace(model, coef=np.ascontiguousarray(model.coef @ basis.T))


def _fit_tiny(held: Block, task: _Task) -> LinearModel:
    X = np.array(held.X, np.float64, order="F")
    origin = X.mean(axis=0)
    X -= origin
    if not math.isfinite(np.vdot(X.T, X.T)):
        raise NotFiniteError
    rows = ArraySource(X, held.labels, held.weights)
    objective = Objective(rows, Frame(HOST, np.float64, None), task.totals, task.penalty)
    start = parameters_of(task.start, task.totals, origin)
    outcome = minimise_exactly(objective, start, task.tol, task.most_iterations)
    return _record(outcome, origin, "newton")


def _fit(source: Source, plan: Plan, task: _Task, variances: HostArray | None) -> LinearModel:
    """Start cheaply, and buy each costlier tool once about as much has been spent without it."""
    totals, penalty, tol, most = task.totals, task.penalty, task.tol, task.most_iterations
    classes = len(totals)
    features = Features(source, plan, penalty, tol, variances)
    model = HessianModel(features, classes, penalty)
    read = (
        (features.sample, features.plain)
        if features.complete
        else (features.source, features.frame)
    )
    objective = Objective(*read, totals, penalty)

    def in_float64() -> Objective:
        origin = None if features.frame.shift is None else features.origin
        frame = Frame.of(source.place, False, origin)
        return Objective(frame.rows(source), frame, totals, penalty)

    if most:
        start = first_parameters(objective, features, model, task.start)
    else:
        start = parameters_of(task.start, totals, features.origin)
    if plan.costly and not features.complete and model.improve_at == math.inf:
        features.drop_sample()

    newton = plan.newton_operations / plan.evaluation_operations + 2 if plan.dense else math.inf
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
