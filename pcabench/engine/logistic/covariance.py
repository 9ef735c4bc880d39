"""Measure the features' covariance, as fully as pays."""

import math

import numpy as np

from pcabench.data.arrays import HostArray, to_host
from pcabench.data.source import Source
from pcabench.engine.direct import eigh_float32
from pcabench.engine.logistic.class_blocks import LEAST_CLASSES
from pcabench.engine.logistic.costs import correlation_cost, covariance_rows
from pcabench.engine.logistic.features import Features, thinned
from pcabench.engine.logistic.geometry import Cholesky, Geometry, LowRank, Spectral, shifted_factor
from pcabench.engine.moments import Frame, moments

# The evaluations that correlated columns add if nothing is done, and beside a low-rank model.
_WORTH, _WORTH_BESIDE_LOW_RANK = 80, 30
_PROBE_ROWS, _LEAST_ROWS_A_COLUMN = 512, 10
_FLOAT32_RANGE = 3e-6


def first_geometry(features: Features, classes: int, penalty: float) -> tuple[Geometry, float]:
    """A model to start with, and the iteration by which `whole_geometry` would have paid."""
    source, rows = features.source, features.sample.shape[0]
    cost, few = correlation_cost(source, classes), classes < LEAST_CLASSES
    # A sample's covariance is noisy, and so worse than its diagonal if the true one is diagonal.
    unasked = source.remote or source.streamed or (cost < 1 and features.complete)
    if unasked or _looks_correlated(_centred(features.sample, _PROBE_ROWS), features.variances):
        low_rank = few and rows >= 32 and source.shape[1] >= 64 and not source.remote
        if cost < (_WORTH_BESIDE_LOW_RANK if low_rank else _WORTH):
            return whole_geometry(features, classes, penalty), math.inf
        if low_rank:
            rank = min(rows // 4, source.shape[1] // 8, 256)
            return LowRank(_centred(features.sample, 8 * rank), rank), cost
    return Spectral(features.variances), max(cost, 8)


def whole_geometry(features: Features, classes: int, penalty: float) -> Geometry:
    source, sample, mean = features.source, features.sample, features.mean
    place, wanted = source.place, covariance_rows(source, classes)
    if sample.shape[0] < min(wanted, _LEAST_ROWS_A_COLUMN * source.shape[1]):
        sample, mean = source.sample(wanted), mean + features.origin  # too many rows to hold
    elif not sample.remote:
        sample = thinned(sample, sample.shape[0] if source.streamed else wanted)

    def measured(dtype: object) -> HostArray:
        return to_host(moments(sample, Frame(place, dtype, place.put(mean, dtype))).covariance)

    covariance = measured(features.frame.dtype)
    if features.frame.dtype == place.xp.float32:
        covariance = covariance.astype(np.float32)
        # What float32 cannot resolve is harmless where the penalty outweighs it.
        margin = penalty - _FLOAT32_RANGE * covariance.diagonal()
        if margin.min() < 0 and shifted_factor(covariance, margin) is None:
            covariance = measured(place.xp.float64)
    return Cholesky(covariance) if classes < LEAST_CLASSES else _diagonalised(covariance, penalty)


def _diagonalised(covariance: HostArray, penalty: float) -> Spectral:
    if covariance.dtype == np.float32 and len(covariance) >= 128:
        variances, basis = eigh_float32(covariance, np)
        if variances[0] + penalty > _FLOAT32_RANGE * variances[-1]:
            return Spectral(np.abs(variances), basis)
    variances, basis = np.linalg.eigh(covariance.astype(np.float64))
    return Spectral(np.abs(variances), basis.astype(covariance.dtype))


def _centred(sample: Source, count: int) -> HostArray:
    X = to_host(thinned(sample, count).whole().X)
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
