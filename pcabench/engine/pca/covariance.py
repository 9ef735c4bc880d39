"""Tall data: one pass for the covariance, whose eigenvectors are the axes."""

from dataclasses import replace

from pcabench.engine import heuristics as tuned
from pcabench.engine.moments import moments
from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.request import Request, Solved


def by_covariance(request: Request) -> Solved:
    policy = replace(request.policy, tensor_cores=request.tol >= tuned.MIN_TENSOR_CORE_SHORTFALL)
    found, xp = moments(request.source, policy), request.wide.xp
    matrix = found.covariance
    column_variances = xp.abs(xp.linalg.diagonal(matrix))
    if not request.centre:
        matrix += found.mean[:, None] * found.mean[None, :]
    pairs = leading_eigenpairs(matrix, request.k, request.tol, request.wide, policy.single)
    return Solved(pairs, found.mean, column_variances, "covariance")
