"""Fit a logistic regression: choose the method and the start, and bound the objective gap."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcabench.data.sources.base import ArraySource, Block, Source, itself
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.logistic.duality_gap import Bound, GapCertifier, bound, distance
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.lbfgs import Lbfgs
from pcabench.engine.logistic.model import HessianModel
from pcabench.engine.logistic.newton import minimise_exactly
from pcabench.engine.logistic.objective import Iterate, Objective, class_weights
from pcabench.engine.logistic.plan import Plan, plan_for
from pcabench.engine.logistic.rare_columns import folding
from pcabench.engine.logistic.row_span import RowSpan, is_wide, row_span
from pcabench.engine.logistic.start import first_parameters, parameters_of
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError, NotFiniteError
from pcabench.runtime.arrays import HOST, Array, HostArray
from pcabench.runtime.resources import Resources
from pcabench.runtime.threads import own_threads

DEFAULT_GAP = 1e-4
MAX_ITERATIONS = 2000
# Without a penalty, the Newton decrement must be this many times under the tolerance.
_SAFETY_FACTOR = 30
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
    most_iterations: int = MAX_ITERATIONS,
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
    """The span's problem is only nearly the same, so the duality gap is that of the rows."""
    policy = DtypePolicy.of(HOST, span.factor.dtype == np.float32)
    objective = Objective(source, policy, task.totals, task.penalty)
    current = objective(parameters_of(model, task.totals, origin := np.zeros(source.shape[1])))
    proven = bound(objective, current)
    found = _record(objective, current, proven, origin, task, model.iterations, model.solver)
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
    X = held.X @ basis  # in float64, since the duality gap is that of these rows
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
    objective = Objective(rows, DtypePolicy(HOST, np.float64, None), task.totals, task.penalty)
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
        else (features.source, features.policy)
    )
    objective = Objective(*read, totals, penalty, by_row=model.by_row)

    def in_float64() -> Objective:
        origin = None if features.policy.shift is None else features.origin
        policy = DtypePolicy.of(source.place, False, origin)
        return Objective(policy.rows(source), policy, totals, penalty, by_row=model.by_row)

    if most:
        start = first_parameters(objective, features, model, task.start)
    else:
        start = parameters_of(task.start, totals, features.origin)
    certifier = GapCertifier(objective, tol, _dual_rows(features, objective), plan.dual_steps)
    if plan.costly and not features.complete and model.improve_at == math.inf:
        features.drop_sample()

    formed = plan.newton_operations < math.inf
    newton = min(plan.newton_operations / plan.evaluation_operations + 2, tuned.NEWTON_PASSES)
    last = min(most, max(tuned.NEWTON_AFTER * newton, tuned.MIN_BEFORE_NEWTON))
    lbfgs, near_since, proved = Lbfgs(objective, start), math.inf, False

    def enough(current: Iterate, expected: float) -> bool:
        """Whether the gap is within `tol`, or a sturdier method would show that sooner."""
        nonlocal near_since, proved
        done = lbfgs.iterations
        if not penalty:
            return (
                current.value < _NEGLIGIBLE
                or expected * _SAFETY_FACTOR * (1 + done) ** 2 <= tol * current.value
            )
        if expected > max(tol, DEFAULT_GAP) * current.value:
            return False
        near_since = min(near_since, done)
        proved = certifier.certifies(current, expected, model.latest)
        coarse = lbfgs.objective.policy.single and certifier.hopeless(current)
        return proved or coarse or done - near_since > 2 * newton

    while True:  # the model improves once, and the precision
        outcome = lbfgs.run(model, enough, min(last, model.improve_at))
        current, done = outcome.point, outcome.iterations
        if proved or done >= last or (outcome.finished and not penalty):
            break
        if not (outcome.finished or outcome.stalled):
            model.improve()
        elif lbfgs.objective.policy.single and done - near_since <= 2 * newton:
            objective, model.sample = in_float64(), None
            lbfgs, certifier = (
                Lbfgs(objective, current.parameters, done),
                GapCertifier(objective, tol),
            )
        else:
            break

    if not proved and (done < most or not penalty):
        return _by_newton(
            in_float64(), current.parameters, features.origin, task, done, solver, formed
        )
    proven = certifier.bound if proved else bound(objective, current)
    return _record(objective, current, proven, features.origin, task, done, solver)


def _dual_rows(features: Features, objective: Objective) -> Objective | None:
    if not (count := features.plan.dual_rows):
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

    def enough(current: Iterate, expected: float, step: HostArray) -> bool:
        nonlocal proven, before, latest
        allowed, latest = task.tol * current.value, step
        if task.penalty:
            proven = bound(objective, current, step) if expected <= allowed else Bound()
            # Spare a little for the rounding of the result.
            return proven.gap <= 0.9 * task.tol
        # While a huge value hides the others' gradient, the decrement is small but falls slowly.
        settled = _SAFETY_FACTOR * before <= allowed and _SAFETY_FACTOR * expected <= before
        before = expected
        separated = current.value < _NEGLIGIBLE  # then there is no optimum to come closer to
        return settled or separated or expected <= min(_NEGLIGIBLE, task.tol) * current.value

    outcome = minimise_exactly(objective, start, enough, task.most_iterations - done, formed)
    if task.penalty and not outcome.finished:
        proven = bound(objective, outcome.point, latest)
    done += outcome.iterations
    found = _record(objective, outcome.point, proven, origin, task, done, solver)
    return found if task.penalty else replace(found, converged=outcome.finished)


def _record(
    objective: Objective,
    current: Iterate,
    proven: Bound,
    origin: HostArray,
    task: _Task,
    iterations: int,
    solver: str,
) -> LinearModel:
    """Rounded to float32 if that is wanted, unless the duality gap needs the further digits."""
    parameters = current.parameters.astype(np.float64)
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
