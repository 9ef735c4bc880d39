"""Tall data: one pass for the covariance, whose eigenvectors are the axes."""

from pcabench.engine.moments import moments
from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.request import Request, Solved

LEAST_TF32_SHORTFALL = 1e-4
"""TF32 keeps 11 bits of each centred value. That hardly moves the axes, but it can move the
variances in their fourth digit, which the default tolerance does not allow."""


def by_covariance(request: Request) -> Solved:
    frame, xp = request.frame, request.wide.xp
    with frame.place.active(tf32=request.tol >= LEAST_TF32_SHORTFALL):
        found = moments(request.source, frame)
    matrix = found.covariance
    spread = xp.abs(xp.linalg.diagonal(matrix))
    if not request.centre:
        matrix += found.mean[:, None] * found.mean[None, :]
    pairs = leading_eigenpairs(matrix, request.k, request.tol, request.wide, frame.single)
    return Solved(pairs, found.mean, spread, "covariance")
