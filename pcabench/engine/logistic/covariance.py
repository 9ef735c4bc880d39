"""Measure the features' covariance, as fully as pays."""

import math

import numpy as np

from pcabench.data.sources.base import Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.logistic.covariance_models import Cholesky, CovarianceModel, LowRank, Spectral
from pcabench.engine.logistic.features import Features, strided_sample
from pcabench.engine.moments import moments
from pcabench.engine.ops import ops_for
from pcabench.runtime.arrays import HOST, Array, HostArray, Place, to_host

_MIN_ROWS_PER_COLUMN = 10
_FLOAT32_RANGE = 3e-6


def initial_covariance_model(
    features: Features, classes: int, penalty: float
) -> tuple[CovarianceModel, float]:
    """A model to start with, and the iteration by which `full_covariance_model` would have paid."""
    plan, (rows, width) = features.plan, features.sample.shape
    cost = plan.correlation_evaluations
    # A sample's covariance is noisy, and so worse than its diagonal if the true one is diagonal.
    unasked = plan.costly or (cost < 1 and features.complete)
    if unasked or _looks_correlated(
        _centred(features.sample, tuned.PROBE_ROWS), features.variances
    ):
        low_rank = classes < tuned.MANY_CLASSES and rows >= 32 and width >= 64 and plan.local
        if cost < (tuned.WORTH_BESIDE_LOW_RANK if low_rank else tuned.WORTH):
            return full_covariance_model(features, classes, penalty), math.inf
        if low_rank:
            rank = min(rows // 4, width // 8, 256)
            return LowRank(_centred(features.sample, 8 * rank), rank), cost
    return Spectral(features.variances), max(cost, 8)


def full_covariance_model(features: Features, classes: int, penalty: float) -> CovarianceModel:
    source, sample, mean, plan = features.source, features.sample, features.mean, features.plan
    place, width, few = source.place, source.shape[1], classes < tuned.MANY_CLASSES
    if sample.shape[0] < min(plan.covariance_rows, _MIN_ROWS_PER_COLUMN * width):
        sample, mean = (
            source.sample(plan.covariance_rows),
            mean + features.origin,
        )  # too many to hold
    elif not plan.costly:
        sample = strided_sample(sample, plan.covariance_rows)
    least = tuned.MIN_FACTORED_ON_DEVICE if few else tuned.MIN_DIAGONALISED_ON_DEVICE
    solver = place.wide if width >= least else HOST

    def measured(single: bool) -> Array:
        return solver.put(moments(sample, DtypePolicy.of(place, single, mean)).covariance)

    covariance = measured(features.policy.single)
    if features.policy.single:
        covariance = solver.cast(covariance, solver.xp.float32)
        # What float32 cannot resolve is harmless where the penalty outweighs it.
        margin = penalty - _FLOAT32_RANGE * to_host(solver.xp.linalg.diagonal(covariance))
        if margin.min() < 0 and ops_for(solver).shifted_factor(covariance, margin) is None:
            covariance = measured(single=False)
    return Cholesky(covariance) if few else _diagonalised(covariance, penalty, solver)


def _diagonalised(covariance: Array, penalty: float, place: Place) -> Spectral:
    xp, ops = place.xp, ops_for(place)
    if covariance.dtype == xp.float32 and covariance.shape[0] >= ops.tuning.least_in_float32:
        variances, basis = ops.eigh_float32(covariance)
        if variances[0] + penalty > _FLOAT32_RANGE * variances[-1]:
            return Spectral(np.abs(to_host(variances)), basis)
    variances, basis = xp.linalg.eigh(place.widen(covariance))
    return Spectral(np.abs(to_host(variances)), place.cast(basis, covariance.dtype))


def _centred(sample: Source, count: int) -> HostArray:
    X = to_host(strided_sample(sample, count).whole().X)
    return X - X.mean(axis=0)


def _looks_correlated(centred: HostArray, variances: HostArray) -> bool:
    """Whether a sample's correlation matrix has an eigenvalue that chance cannot explain."""
    rows, width = centred.shape
    scale = (1 / np.sqrt(np.where(variances > 0, variances, np.inf))).astype(centred.dtype)
    v = np.sin(np.arange(1, width + 1) ** 2).astype(centred.dtype)  # as good as random
    for _ in range(6):
        v = (centred @ (v * scale / (np.linalg.norm(v) or 1))) @ centred * scale / rows
    by_chance = (1 + math.sqrt(width / rows)) ** 2  # the Marchenko-Pastur edge
    return not np.linalg.norm(v) <= 1.5 * by_chance
