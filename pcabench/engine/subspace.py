"""Subspace iteration with Chebyshev's polynomials, for a small matrix in float32 on the host.

It takes more operations than Lanczos, but in a few large calls and with a small eigenproblem at
the end, which is what counts below a few hundred columns.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from pcabench.data.arrays import HostArray
from pcabench.engine.direct import eigh_float32
from pcabench.engine.lanczos import FLOAT32_RANGE, MARGIN, Eigenpairs, shortfall_bound

_MOST_SIZE, _MOST_ROUNDS = 400, 7
# By so much the rounds must shrink the start's error before a look is worth its eigenproblem.
_SHRINKING = 2e4
_ORTHOGONAL = 1e-5


def spare_vectors(k: int) -> int:
    return -(-(2 * k + 8) // 16) * 16 - k


def suits(size: int, k: int) -> bool:
    return 4 * (k + spare_vectors(k)) <= size <= _MOST_SIZE


def subspace_iteration(matrix: HostArray, scale: float, k: int, tol: float) -> Eigenpairs | None:
    """Of `matrix * scale`. None if the spectrum is too flat for the method, or too steep."""
    spare = spare_vectors(k)
    noise = np.random.default_rng(0).random((k + spare, len(matrix)), np.float32) - np.float32(0.5)
    rows, shrunk = _orthonormal(noise @ matrix @ matrix), 1.0
    for done in range(_MOST_ROUNDS):
        if rows is None:
            break
        images = rows @ matrix
        if shrunk > _SHRINKING and (pairs := _converged(rows, images, scale, k, tol)):
            return pairs
        # The polynomial stays small from zero to the weakest value that the rows hold.
        values = np.sort(np.vecdot(rows, images)).tolist()
        edge, kth = values[0], values[spare]
        if not (edge > 0 and kth > FLOAT32_RANGE * values[-1]):
            break
        gain = 2 * (2 * kth / edge - 1) ** 2 - 1
        shrunk *= gain if done else gain * (kth / edge) ** 2
        if math.log(_SHRINKING / shrunk) > (_MOST_ROUNDS - 2 - done) * math.log(gain):
            break
        rows = _orthonormal(images @ matrix - edge * images + edge**2 / 8 * rows)
    return None


def _orthonormal(rows: HostArray) -> HostArray | None:
    wide = rows.astype(np.float64)
    lower, failed = dpotrf((wide @ wide.T).T, lower=1, overwrite_a=1)
    return None if failed else (dtrtri(lower, lower=1, overwrite_c=1)[0] @ wide).astype(np.float32)


def _converged(
    rows: HostArray, images: HostArray, scale: float, k: int, tol: float
) -> Eigenpairs | None:
    values, mixing = eigh_float32(images @ rows.T, np)
    leading = mixing[:, : -k - 1 : -1].T.copy()
    vectors, images = leading @ rows, leading @ images
    # Rayleigh quotients are right to twice the digits of their vectors.
    values, lengths = values[::-1].astype(np.float64), np.vecdot(vectors, vectors)
    values[:k] = np.vecdot(vectors, images) / lengths
    rest = images - values[:k, None].astype(np.float32) * vectors
    bound = shortfall_bound(values, np.sqrt(np.vecdot(rest, rest)), k, (len(rows) - k) // 2)
    skew = np.abs(vectors @ vectors.T - np.eye(k, dtype=np.float32)).max()
    if not (bound <= tol / MARGIN and skew < _ORTHOGONAL):
        return None
    return Eigenpairs(np.minimum.accumulate(values[:k]) * scale, vectors.T, "subspace")
