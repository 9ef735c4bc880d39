"""Leading eigenpairs of a positive semi-definite matrix, with a check on their quality."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcabench.data.arrays import Array, Place
from pcabench.data.threads import ordered_map, own_threads
from pcabench.engine.kernels import eigh_float32

# A complete eigensolver costs about as much as this many products with a square matrix.
_COMPLETE_COST = 6
_MOST_PRODUCTS = 2000
# The residual bound takes its gap from Ritz values, which flatter it, so stop well inside.
_MARGIN = 100
# float32 resolves eigenvectors down to this share of the largest eigenvalue.
_FLOAT32_RANGE = 1e-4
# Up to this size more threads save less than their spinning afterwards costs the next step.
ONE_THREAD_SIZE = 1024


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    """Descending."""
    vectors: Array
    """One a column."""
    solver: str
    converged: bool = True


@dataclass(frozen=True)
class Operator:
    """A matrix, known by its products with blocks of columns."""

    size: int
    times: Callable[[Array], Array]
    roughly_times: Callable[[Array], Array]
    """The same in float32, divided by `scale`, which keeps it within that type's range."""
    scale: float
    columns: int | None = None
    """How many columns to give each thread, if the product has no threads of its own."""


def block_width(k: int) -> int:
    """Vectors to iterate on: the spare ones open a gap below the k that are wanted."""
    return k + max(16, k // 3)


def leading_eigenpairs(matrix: Array, k: int, tol: float, place: Place, dtype: Any) -> Eigenpairs:
    """Iterate where `k` is small. A flat spectrum falls back on the complete solver.

    `matrix` is in float64, and `dtype` is the precision of the products that it was summed from.
    """
    xp, size = place.xp, matrix.shape[0]
    budget = _COMPLETE_COST * size // block_width(k)
    with own_threads() if size <= ONE_THREAD_SIZE else nullcontext():
        if size >= 512 and budget >= 50 and tol > 0:
            scale = float(xp.linalg.trace(matrix)) or 1.0
            rough = xp.astype(matrix / scale, xp.float32)
            operator = Operator(size, matrix.__matmul__, rough.__matmul__, scale)
            found = subspace_iteration(operator, k, tol, place, budget // 2)
            if found.converged:
                return found
        if dtype == xp.float32 and size >= 256 and tol >= 1e-7:
            values, vectors = _mostly_in_float32(matrix, k, xp)
        else:
            values, vectors = xp.linalg.eigh(matrix)
    return Eigenpairs(xp.flip(values)[:k], xp.flip(vectors, axis=1)[:, :k], "eigh")


def _mostly_in_float32(matrix: Array, k: int, xp: Any) -> tuple[Array, Array]:
    """At least the `k` largest eigenpairs, ascending, in about half the time of float64.

    float32 finds the space of the weakest vectors but not their order within it, so those are
    solved again among themselves.
    """
    scale = float(xp.max(xp.linalg.diagonal(matrix))) or 1.0
    rounded = xp.astype(matrix / scale, xp.float32)
    values, vectors = eigh_float32(rounded, xp)
    weak = int(xp.count_nonzero(values <= _FLOAT32_RANGE * values[-1]))
    first = max(weak, matrix.shape[0] - k)
    strong = vectors[:, first:]
    # Rayleigh quotients are right to twice the digits of their vectors.
    lengths = xp.sum(strong * strong, axis=0, dtype=xp.float64)
    values = xp.sum(strong * (rounded @ strong), axis=0, dtype=xp.float64) * (scale / lengths)
    strong = xp.astype(strong, xp.float64) / xp.sqrt(lengths)
    if strong.shape[1] == k:
        return values, strong
    rest = xp.astype(vectors[:, :weak], xp.float64)
    least, rotation = xp.linalg.eigh(rest.T @ matrix @ rest)
    return xp.concat([least, values]), xp.concat([rest @ rotation, strong], axis=1)


def subspace_iteration(
    operator: Operator, k: int, tol: float, place: Place, most_products: int = _MOST_PRODUCTS
) -> Eigenpairs:
    """Chebyshev-filtered subspace iteration, until the variance shortfall is within `tol`."""
    xp, size = place.xp, operator.size
    width = min(size, block_width(k))
    V = operator.times(place.put(np.random.default_rng(0).standard_normal((size, width))))
    products = 1
    while True:
        V = orthonormal(V, place)
        AV = operator.times(V)
        values, rotation = xp.linalg.eigh(V.T @ AV)
        values, rotation = xp.flip(values), xp.flip(rotation, axis=1)
        V, AV = V @ rotation, AV @ rotation
        products += 1
        converged = _shortfall_bound(values, V, AV, k, place) <= max(tol / _MARGIN, 1e-15)
        if converged or products >= most_products:
            return Eigenpairs(values[:k], V[:, :k], "subspace", converged)
        V, used = _filter(operator, V, AV, float(values[0]), float(values[-1]), tol, xp)
        products += used


def _shortfall_bound(values: Array, V: Array, AV: Array, k: int, place: Place) -> float:
    """A Ritz value with residual r is within r of the truth, and within r^2 over its gap."""
    xp = place.xp
    kept = float(xp.sum(values[:k]))
    if kept <= 0:
        return 0.0
    squares = xp.sum(xp.square((AV[:, :k] - V[:, :k] * values[:k]) / kept), axis=0)
    gaps = xp.maximum((values[:k] - values[-1]) / kept, xp.sqrt(squares)) + 1e-300
    return float(xp.sum(squares / gaps))


def _filter(
    operator: Operator, V: Array, AV: Array, top: float, cut: float, tol: float, xp: Any
) -> tuple[Array, int]:
    """Apply the Chebyshev polynomial that stays within 1 on [0, cut] and soars above it.

    Its rounding only slows the iteration, whose checks are all in float64.
    """
    half = max(cut, top * 1e-12) / 2
    rough = cut > 10 * _FLOAT32_RANGE * top and tol >= 1e-7
    dtype, multiply = (xp.float32, operator.roughly_times) if rough else (V.dtype, operator.times)
    factor = (operator.scale if rough else 1) / half
    # Beyond this gain, rounding in the top direction would swamp the weakest ones.
    gain_a_degree = math.acosh(max(top / half - 1, 1.001))
    degree = max(1, min(6, int(math.log(1e10) / gain_a_degree)))

    def filtered(columns: slice) -> Array:
        before = xp.astype(V[:, columns], dtype)
        current = xp.astype(AV[:, columns] / half - V[:, columns], dtype)
        for _ in range(degree - 1):
            following = multiply(current)
            following *= factor
            following -= current
            following *= 2.0
            following -= before
            before, current = current, following
        return current

    width = V.shape[1]
    step = operator.columns or width
    parts = ordered_map(
        filtered, [slice(at, min(at + step, width)) for at in range(0, width, step)]
    )
    return xp.astype(xp.concat(list(parts), axis=1), xp.float64), degree - 1


def orthonormal(V: Array, place: Place) -> Array:
    """Gram-Schmidt on the columns, by Cholesky where they are independent enough for it."""
    xp = place.xp
    V = V / (xp.linalg.vector_norm(V, axis=0) + 1e-300)
    gram = V.T @ V
    if float(xp.linalg.eigvalsh(gram)[0]) < 1e-6:
        return xp.linalg.qr(V)[0]
    return V @ xp.linalg.inv(xp.linalg.cholesky(gram)).T
