"""Leading eigenpairs of a positive semi-definite matrix, by the solver that suits k."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from pcabench.data.arrays import Array, Place
from pcabench.data.threads import own_threads
from pcabench.engine.direct import ONE_THREAD_SIZE, eigh_float32
from pcabench.engine.kernels import product
from pcabench.engine.lanczos import (
    FLOAT32_RANGE,
    FLOAT32_SHORTFALL,
    Eigenpairs,
    Operator,
    lanczos,
)
from pcabench.engine.subspace import subspace_iteration, suits

# Below these sizes the complete solver is quicker than iterating. A device is waited for at
# each step of an iteration, and not at all by the complete solver.
_LEAST_ITERATED, _LEAST_ITERATED_ON_DEVICE = 256, 2049
_LEAST_IN_FLOAT32, _CACHED_SIZE = 80, 512


def block_size(k: int, place: Place, cached: bool = False) -> int:
    """Narrow blocks need the fewest vectors in all, and wide ones multiply fastest.

    A `cached` matrix is so quick to read that the second counts for less.
    """
    if not place.is_host:
        return min(max(k, 16), 64)
    narrow, medium = (12, 64) if cached else (4, 24)
    return 4 if k <= narrow else 8 if k <= medium else 16


def leading_eigenpairs(matrix: Array, k: int, tol: float, place: Place, dtype: Any) -> Eigenpairs:
    """Iterate where `k` is small. A flat spectrum falls back on the complete solver.

    `matrix` is in float64, and `dtype` is the precision of the products that it was summed from.
    """
    xp, size = place.xp, matrix.shape[0]
    single = dtype == xp.float32 and tol >= FLOAT32_SHORTFALL
    if single and place.is_host and suits(size, k):
        trace = float(matrix.trace()) or 1.0
        with own_threads():
            if found := subspace_iteration(_rounded(matrix, 1 / trace, xp), trace, k, tol):
                return found
    if tol > 0 and size >= (_LEAST_ITERATED if place.is_host else _LEAST_ITERATED_ON_DEVICE):
        trace = float(xp.linalg.trace(matrix)) or 1.0
        operator = Operator(place, size, trace, partial(_multiplier, matrix, trace, xp))
        block = block_size(k, place, size <= _CACHED_SIZE)
        with own_threads():
            found = lanczos(operator, k, tol, dtype, block, int(0.62 * size))
        if found:
            return found
    with own_threads() if size <= ONE_THREAD_SIZE else nullcontext():
        if single and size >= _LEAST_IN_FLOAT32:
            values, vectors = _mostly_in_float32(matrix, k, xp)
        else:
            values, vectors = xp.linalg.eigh(matrix)
    return Eigenpairs(xp.flip(values[-k:]), xp.flip(vectors[:, -k:], axis=1), "eigh")


def _multiplier(matrix: Array, trace: float, xp: Any, dtype: Any) -> Callable[[Array], Array]:
    if dtype == xp.float64:
        return lambda V: product(matrix, V / trace)
    return partial(product, _rounded(matrix, 1 / trace, xp))


def _rounded(matrix: Array, scale: Array, xp: Any) -> Array:
    """`matrix * scale` in float32."""
    if isinstance(matrix, np.ndarray):
        return np.multiply(matrix, scale, out=np.empty(matrix.shape, np.float32))
    return xp.astype(matrix * scale, xp.float32)


def _mostly_in_float32(matrix: Array, k: int, xp: Any) -> tuple[Array, Array]:
    """At least the `k` largest eigenpairs, ascending, in about half the time of float64.

    float32 finds the space of the weakest vectors but not their order within it, so those are
    solved again among themselves.
    """
    scale = xp.max(xp.linalg.diagonal(matrix)) + 1e-300
    rounded = _rounded(matrix, 1 / scale, xp)
    values, vectors = eigh_float32(rounded, xp, k)
    weak = int(xp.count_nonzero(values <= FLOAT32_RANGE * values[-1]))
    if weak and values.shape[0] < matrix.shape[0]:
        values, vectors = eigh_float32(rounded, xp)
        weak = int(xp.count_nonzero(values <= FLOAT32_RANGE * values[-1]))
    strong = vectors[:, max(weak, values.shape[0] - k) :].T
    # Rayleigh quotients are right to twice the digits of their vectors.
    lengths = xp.vecdot(strong, strong)
    values = xp.astype(xp.vecdot(strong, product(strong, rounded)), xp.float64) * scale / lengths
    strong = strong / xp.sqrt(lengths)[:, None]
    if strong.shape[0] == k:
        return values, strong.T
    rest = xp.astype(vectors[:, :weak], xp.float64)
    least, rotation = xp.linalg.eigh(rest.T @ product(matrix, rest))
    return xp.concat([least, values]), xp.concat(
        [xp.astype(rest @ rotation, xp.float32).T, strong]
    ).T
