"""Fit a logistic regression: choose the method and the start, and prove the result."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcabench.data.sources.base import ArraySource, Block, Source, itself
from pcabench.engine import heuristics as tuned
from pcabench.engine.frame import Frame
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.lbfgs import Descent
from pcabench.engine.logistic.model import HessianModel
from pcabench.engine.logistic.newton import minimise_exactly
from pcabench.engine.logistic.objective import Objective, Point, class_weights
from pcabench.engine.logistic.plan import Plan, plan_for
from pcabench.engine.logistic.proof import Bound, Prover, bound, distance
from pcabench.engine.logistic.rare_columns import folding
from pcabench.engine.logistic.row_span import RowSpan, is_wide, row_span
from pcabench.engine.logistic.start import first_parameters, parameters_of
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError, NotFiniteError
from pcabench.runtime.arrays import HOST, Array, HostArray
from pcabench.runtime.resources import Resources
from pcabench.runtime.threads import own_threads

DEFAULT_GAP = 1e-4
MOST_ITERATIONS = 2000
# Without a penalty, the Newton decrement must be this many times under the tolerance.
_DISTRUST = 30
# A decrement of this share of the objective is rounding error, and so is a mean loss of this size.
_NEGLIGIBLE = 1e-15


@dataclass(frozen=True, eq=False)
class _Task:
    totals: HostArray
    penalty: float
    tol: float
    most_iterations: int
    start: LinearModel | None
    single: bool
    """The coefficients are wanted in float32."""
    basis: Array | None = None
    """Orthonormal columns that turn the coefficients into those of the caller's rows."""


def fit_logistic(
    source: Source,
    classes: int,
    C: float,
    *,
    tol: float = DEFAULT_GAP,
    most_iterations: int = MOST_ITERATIONS,
    start: LinearModel | None = None,
    variances: HostArray | None = None,
    resources: Resources | None = None,
) -> LinearModel:
    """Minimise scikit-learn's objective on a source with class codes and optional weights.

    `start` is a model on the same or fewer leading columns. `variances` vouches that the
    columns are PCA scores with these variances, which saves measuring them.
    """
    resources = resources or Resources.current()
    with source.place.active(), own_threads(), np.errstate(all="ignore"):
        totals = class_weights(source, classes)
        if np.count_nonzero(totals) < 2:
            raise InputError("Logistic regression needs weight on 2 classes, but has only 1 class.")
        # Two rows of -w/2 and w/2 carry half the penalty of the one row w that is reported.
        penalty = (2 if classes == 2 else 1) / (C * float(totals.sum()))
        task = _Task(totals, penalty, tol, most_iterations, start, source.fits_float32)
        plan = plan_for(source, totals, resources)
        plain = plan.host_tools and plan.dense and not plan.costly
        if plain and is_wide(source.shape) and variances is None and start is None:
            held = source.whole()
            heaviest = 1.0 if held.weights is None else float(held.weights.max())
            if span := row_span(held.X, C * heaviest, tol):
                narrow = ArraySource(span.factor, held.labels, held.weights)
                narrow_plan = plan_for(narrow, totals, resources)
                inner = _by_size(narrow, narrow_plan, replace(task, tol=tol / 2), None)
                return _confirmed(source, plan, task, span, span.expanded(inner))
        return _by_size(source, plan, task, variances)


def _confirmed(
    source: Source, plan: Plan, task: _Task, span: RowSpan, model: LinearModel
) -> LinearModel:
    """The span's problem is only nearly the same, so the proof is of the rows themselves."""
    frame = Frame.of(HOST, span.factor.dtype == np.float32)
    objective = Objective(source, frame, task.totals, task.penalty)
    here = objective(parameters_of(model, task.totals, origin := np.zeros(source.shape[1])))
    proven = bound(objective, here)
    found = _record(objective, here, proven, origin, task, model.iterations, model.solver)
    if found.converged:
        return found
    rest = replace(task, start=model, most_iterations=task.most_iterations - model.iterations)
    found = _by_size(source, plan, rest, None)
    return replace(found, iterations=model.iterations + found.iterations)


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
    X = held.X @ basis  # in float64, since the proof is of these rows
    if (start := task.start) is not None:
        task = replace(task, start=replace(start, coef=start.coef @ basis[: start.coef.shape[1]]))
    return _fit(ArraySource(X, held.labels, held.weights), plan, replace(task, basis=basis), None)


def _fit_tiny(held: Block, task: _Task) -> LinearModel:
    X = np.array(held.X, np.float64, order="F")
    some = np.sort(X[:: len(X) // 16 + 1], axis=0)
    origin = some[len(some) // 2]  # a median, which huge values do not move from the others
    X -= origin
    if not math.isfinite(np.vdot(X.T, X.T)):
        raise NotFiniteError
    rows = ArraySource(X, held.labels, held.weights)
    objective = Objective(rows, Frame(HOST, np.float64, None), task.totals, task.penalty)
    start = parameters_of(task.start, task.totals, origin)
    return _by_newton(objective, start, origin, task, 0, "newton")


def _fit(source: Source, plan: Plan, task: _Task, variances: HostArray | None) -> LinearModel:
    """Start cheaply, and buy each costlier tool once about as much has been spent without it."""
    solver = "preconditioned-lbfgs"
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
    prover = Prover(objective, tol, _proof_rows(features, objective), plan.proof_steps)
    if plan.costly and not features.complete and model.improve_at == math.inf:
        features.drop_sample()

    formed = plan.newton_operations < math.inf
    newton = min(plan.newton_operations / plan.evaluation_operations + 2, tuned.NEWTON_PASSES)
    last = min(most, max(tuned.NEWTON_AFTER * newton, tuned.LEAST_BEFORE_NEWTON))
    descent, near_since, proved = Descent(objective, start), math.inf, False

    def enough(here: Point, expected: float) -> bool:
        """Whether the point is proven, or a sturdier method is the quicker way to a proof."""
        nonlocal near_since, proved
        done = descent.iterations
        if not penalty:
            return (
                here.value < _NEGLIGIBLE
                or expected * _DISTRUST * (1 + done) ** 2 <= tol * here.value
            )
        if expected > max(tol, DEFAULT_GAP) * here.value:
            return False
        near_since = min(near_since, done)
        proved = prover.proves(here, expected, model.latest)
        coarse = descent.objective.frame.single and prover.hopeless(here)
        return proved or coarse or done - near_since > 2 * newton

    while True:  # the model improves once, and the precision
        outcome = descent.run(model, enough, min(last, model.improve_at))
        here, done = outcome.point, outcome.iterations
        if proved or done >= last or (outcome.finished and not penalty):
            break
        if not (outcome.finished or outcome.stalled):
            model.improve()
        elif descent.objective.frame.single and done - near_since <= 2 * newton:
            objective, model.sample = in_float64(), None
            descent, prover = Descent(objective, here.parameters, done), Prover(objective, tol)
        else:
            break

    if not proved and (done < most or not penalty):
        return _by_newton(
            in_float64(), here.parameters, features.origin, task, done, solver, formed
        )
    proven = prover.bound if proved else bound(objective, here)
    return _record(objective, here, proven, features.origin, task, done, solver)


def _proof_rows(features: Features, objective: Objective) -> Objective | None:
    if not (count := features.plan.proof_rows):
        return None
    held = features.sample.whole()
    held = held.take(slice(None, None, held.X.shape[0] // count | 1), 0)
    some = ArraySource(held.X, held.labels, held.weights)
    totals = class_weights(some, objective.classes)
    return Objective(some, features.plain, totals, objective.penalty) if totals.all() else None


def _by_newton(
    objective: Objective,
    start: HostArray,
    origin: HostArray,
    task: _Task,
    done: int,
    solver: str,
    formed: bool = True,
) -> LinearModel:
    """`objective` is in float64, and `done` iterations were spent on getting to `start`."""
    proven, before, latest = Bound(), math.inf, None

    def enough(here: Point, expected: float, step: HostArray) -> bool:
        nonlocal proven, before, latest
        allowed, latest = task.tol * here.value, step
        if task.penalty:
            proven = bound(objective, here, step) if expected <= allowed else Bound()
            # Spare a little for the rounding of the result.
            return proven.gap <= 0.9 * task.tol
        # While a huge value hides the other rows' pull, the decrement is small but falls slowly.
        settled = _DISTRUST * before <= allowed and _DISTRUST * expected <= before
        before = expected
        separated = here.value < _NEGLIGIBLE  # then there is no optimum to come closer to
        return settled or separated or expected <= min(_NEGLIGIBLE, task.tol) * here.value

    outcome = minimise_exactly(objective, start, enough, task.most_iterations - done, formed)
    if task.penalty and not outcome.finished:
        proven = bound(objective, outcome.point, latest)
    done += outcome.iterations
    found = _record(objective, outcome.point, proven, origin, task, done, solver)
    return found if task.penalty else replace(found, converged=outcome.finished)


def _record(
    objective: Objective,
    here: Point,
    proven: Bound,
    origin: HostArray,
    task: _Task,
    iterations: int,
    solver: str,
) -> LinearModel:
    """Rounded to float32 if that is wanted, unless the proof needs the further digits."""
    parameters = here.parameters.astype(np.float64)
    if len(parameters) == 2:
        parameters = parameters[1:] - parameters[:1]
    inner = parameters[:, :-1]
    exact = inner if task.basis is None else np.ascontiguousarray(inner @ task.basis.T)
    intercept = parameters[:, -1] - inner @ origin
    model = LinearModel(exact, intercept, iterations, solver, False)
    if not task.penalty:
        return model
    for dtype in [np.float32, np.float64] if task.single else [np.float64]:
        coef = exact.astype(dtype).astype(np.float64)
        # The intercepts make up for what rounding the coefficients does at the origin.
        wanted = intercept - (coef - exact) @ origin if origin.any() else intercept
        rounded = wanted.astype(dtype).astype(np.float64)
        slip = np.abs(rounded - wanted) + 4 * np.finfo(float).eps * (np.abs(inner) @ np.abs(origin))
        gap = proven.gap
        if gap < math.inf:
            gap = proven.moved(distance(objective, np.column_stack([coef - exact, slip]))).gap
        if gap <= task.tol or proven.gap > task.tol:
            break
    return replace(model, coef=coef, intercept=rounded, converged=gap <= task.tol, gap=gap)
