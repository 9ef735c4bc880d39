"""Starts near the optimum, which save the first several passes over many rows."""

from functools import cache, partial

import numpy as np

from pcabench.data.sources.base import ArraySource, Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.logistic.covariance_models import CovarianceModel, Spectral
from pcabench.engine.logistic.features import Features, strided_sample
from pcabench.engine.logistic.lbfgs import Lbfgs
from pcabench.engine.logistic.model import HessianModel
from pcabench.engine.logistic.newton import minimise_exactly
from pcabench.engine.logistic.objective import Curvature, Iterate, Objective, class_weights
from pcabench.engine.logistic.plan import rows_per_unknown, unknowns
from pcabench.engine.logistic.preconditioner import Preconditioner
from pcabench.engine.ops import ops_for
from pcabench.engine.records import LinearModel
from pcabench.runtime.arrays import HOST, HostArray, to_host

# The sample should hold this many rows of the rarest class, and must hold the second number.
_ROWS_PER_CLASS, _MIN_PER_CLASS = 400, 40
_SAMPLE_ITERATIONS = 40
# The gap is taken to be so many times the fall that the next step expects.
_SAFETY_FACTOR = 20
# A class's mean first gets this logit, which is then scaled by up to so many powers of a factor.
_MARGIN, _HEATING, _MAX_POWER, _TEMPERATURE_ROWS = 5.0, 1.4, 12, 768
# The ridge on the covariance, in mean variances. Too bold a start costs more than a shy one.
_SHRINKAGE, _CAUTION = 3, 0.8


def first_parameters(
    objective: Objective, features: Features, model: HessianModel, given: LinearModel | None
) -> HostArray:
    plan, totals, width = features.plan, objective.totals, len(features.origin)
    start = None if given is None else parameters_of(given, totals, features.origin)
    plenty = rows_per_unknown(features.sample.shape[0], width, totals) if plan.solves_sample else 0
    if (
        plenty < tuned.ROWS_IF_STREAMED
        or not (few := class_weights(features.sample, len(totals))).all()
    ):
        return (
            _along_first_step(objective, features, model.covariance_model)
            if start is None
            else start
        )

    # Solve the sample's problem, about as exactly as that resembles the real one.
    sample = Objective(features.sample, features.plain, few, objective.penalty)
    noise = unknowns(width, len(totals)) / features.sample.shape[0]
    first = _along_first_step(sample, features, model.covariance_model) if start is None else start
    lbfgs = Lbfgs(sample, first)
    found = lbfgs.run(model, partial(_roughly, noise), _SAMPLE_ITERATIONS).point
    if plan.costly and plenty >= tuned.ROWS_FOR_A_HESSIAN:
        model.sample = sample
    # A start from all rows is better than the sample can tell, unless it gains more than noise.
    return found.parameters if start is None or lbfgs.first_value - found.value > noise else start


def _roughly(gap: float, current: Iterate, expected: float, *_: HostArray) -> bool:
    return _SAFETY_FACTOR * expected <= gap * current.value


def parameters_of(given: LinearModel | None, totals: HostArray, origin: HostArray) -> HostArray:
    """For rows that are measured from `origin`."""
    if given is None:
        return _intercepts_only(totals, len(origin))
    parameters = np.zeros((len(totals), len(origin) + 1))
    parameters[-len(given.coef) :, : given.coef.shape[1]] = given.coef
    parameters[-len(given.coef) :, -1] = given.intercept
    parameters[:, -1] += parameters[:, :-1] @ origin
    return parameters - parameters.mean(axis=0)


def _intercepts_only(totals: HostArray, width: int) -> HostArray:
    parameters = np.zeros((len(totals), width + 1))
    parameters[:, -1] = np.log(np.maximum(totals / totals.sum(), 1e-12))
    return parameters - parameters.mean(axis=0)


def _along_first_step(
    objective: Objective, features: Features, covariance_model: CovarianceModel
) -> HostArray:
    """The best model in the span of the first Newton step, where that costs less than it saves.

    That step is the least-squares fit to the labels. For roughly normal features it spans the
    optimum but is far too short, which L-BFGS takes several passes to find out. Solving the
    problem within that span, on a sample, finds out at once.
    """
    source, classes = objective.source, objective.classes
    (rows, width), shares = source.shape, objective.totals / objective.weight
    start = _intercepts_only(objective.totals, width)
    if not features.plan.local:
        return start
    if classes > tuned.FIRST_STEP_CLASSES and isinstance(covariance_model, Spectral):
        return _from_class_means(objective, features, covariance_model)
    if not features.plan.dense or classes > width // 4:
        return start
    if rows * (width + 8 * classes) < tuned.FIRST_STEP_VALUES:
        return start
    if features.sample.shape[0] * shares.min() < _MIN_PER_CLASS:
        return start
    sample = strided_sample(features.sample, int(_ROWS_PER_CLASS / shares.min()))
    if sample.shape[0] * classes**2 > rows * (width + 8 * classes) / 32:
        return start

    curvature = Curvature(
        shares * (1 - shares),
        np.outer(shares, shares),
        features.mean.astype(objective.dtype)[None, :],
    )
    step = Preconditioner(covariance_model, curvature, objective.penalty)(objective(start).gradient)
    if not np.isfinite(step).all():
        return start
    # On orthonormal directions the penalty keeps its form.
    span = np.linalg.qr(step[1:, :-1].T)[0].T
    sample = _onto(span, sample)
    if not (totals := class_weights(sample, classes)).all():
        return start
    inner = Objective(sample, DtypePolicy(HOST, np.float64, None), totals, objective.penalty)
    first = _intercepts_only(totals, len(span))
    found = minimise_exactly(inner, first, partial(_roughly, 0.07), 10).point.parameters
    return np.column_stack([found[:, :-1] @ span, found[:, -1]])


def _from_class_means(objective: Objective, features: Features, axes: Spectral) -> HostArray:
    """Regularised discriminant analysis (Friedman, 1989), at the temperature that fits a sample."""
    shares = (objective.totals / objective.weight)[:, None]
    start = _intercepts_only(objective.totals, len(features.mean))
    at_start = objective(start)
    means = -at_start.gradient[:, :-1] / shares.clip(1e-300)  # about the overall mean
    ridge = _SHRINKAGE * float(axes.variances.mean())
    coef = axes.inverse(np.ones(1), ridge)(means)
    margins = np.vecdot(coef, means) / 2
    step = np.column_stack([coef, -margins - coef @ features.mean])
    step = (step - step.mean(axis=0)) * (_MARGIN / (margins @ shares[:, 0]))
    if not np.isfinite(step).all():
        return start

    sample = strided_sample(features.sample, _TEMPERATURE_ROWS)
    few = Objective(sample, features.plain, class_weights(sample, len(shares)), objective.penalty)
    value = cache(lambda power: few(start + _HEATING**power * step).value)
    power, move = 0, 1 if value(1) < value(0) else -1
    while abs(power) < _MAX_POWER and value(power + move) < value(power):
        power += move
    good = value(power) < tuned.CLASS_MEANS_LOSS * at_start.value
    return start + _CAUTION * _HEATING**power * step if good else start


def _onto(span: HostArray, sample: Source) -> Source:
    """The sample's coordinates in the span, on the host."""
    held, place = sample.whole(), sample.place
    scores = place.zeros((len(span), sample.shape[0]), sample.dtype)
    ops_for(place).scores_into(scores, place.put(np.ascontiguousarray(span), sample.dtype), held.X)
    weights = None if held.weights is None else to_host(held.weights)
    return ArraySource(to_host(scores).T, to_host(held.labels), weights)
