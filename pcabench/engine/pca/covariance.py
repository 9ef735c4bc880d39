"""Tall data: one pass for the covariance, whose eigenvectors are the axes."""

from dataclasses import replace

from pcabench.engine import heuristics as tuned
from pcabench.engine.moments import moments
from pcabench.engine.pca import rounding
from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.request import Request, Solved
from pcabench.runtime.arrays import HostArray


def by_covariance(request: Request) -> Solved:
    return _solved(request, rounding.steps_for(request, request.source.shape[0], request.tol))


def _solved(request: Request, steps: HostArray | None) -> Solved:
    """If rounding to `steps` turns out too coarse, there is a second pass without it."""
    (rows, width), k, tol = request.source.shape, request.k, request.tol
    policy = replace(request.policy, tensor_cores=tol >= tuned.MIN_TENSOR_CORE_SHORTFALL)
    found, xp = moments(request.source, replace(policy, steps=steps)), request.wide.xp
    matrix, rounded = found.covariance, found.rounded > 0
    column_variances = xp.abs(xp.linalg.diagonal(matrix))
    if not request.centre:
        matrix += found.mean[:, None] * found.mean[None, :]
    past = min(k + rounding.PAST * rounded, width)
    pairs = leading_eigenpairs(matrix, past, tol, request.wide, policy.single)
    if rounded and not rounding.is_harmless(matrix, pairs, k, steps, rows, tol):
        del found, matrix
        return _solved(request, None)
    return Solved(
        pairs.head(k), found.mean, column_variances, "covariance" + rounding.MARK * rounded
    )
