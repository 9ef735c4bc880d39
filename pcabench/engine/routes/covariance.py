"""Tall data: one pass for the covariance, whose eigenvectors are the axes."""

from pcabench.engine.eigen import leading_eigenpairs
from pcabench.engine.moments import moments
from pcabench.engine.routes.request import Request, Solved
from pcabench.engine.tensor_cores import tensor_cores


def by_covariance(request: Request) -> Solved:
    place, xp = request.source.place, request.source.place.xp
    with tensor_cores(place, request.tol):
        found = moments(request.source, request.frame())
    matrix = found.covariance
    spread = xp.abs(xp.linalg.diagonal(matrix))
    if not request.centre:
        matrix += found.mean[:, None] * found.mean[None, :]
    pairs = leading_eigenpairs(matrix, request.k, request.tol, place, request.dtype)
    return Solved(pairs, found.mean, spread, "covariance")
