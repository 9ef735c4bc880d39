"""Tall data: one pass for the covariance, whose eigenvectors are the axes."""

from dataclasses import replace

from pcabench.engine import heuristics as tuned
from pcabench.engine.moments import moments
from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.request import Request, Solved


def by_covariance(request: Request) -> Solved:
    frame = replace(request.frame, tensor_cores=request.tol >= tuned.LEAST_TENSOR_CORE_SHORTFALL)
    found, xp = moments(request.source, frame), request.wide.xp
    matrix = found.covariance
    spread = xp.abs(xp.linalg.diagonal(matrix))
    if not request.centre:
        matrix += found.mean[:, None] * found.mean[None, :]
    pairs = leading_eigenpairs(matrix, request.k, request.tol, request.wide, frame.single)
    return Solved(pairs, found.mean, spread, "covariance")
