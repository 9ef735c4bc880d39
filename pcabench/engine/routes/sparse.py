"""Sparse data: Lanczos on the shorter side, with sparse products only.

Centring would fill the matrix in, so the mean is taken out of each product instead.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from pcabench.data.arrays import Array, Place
from pcabench.data.threads import ordered_map, own_threads, shares
from pcabench.engine.eigen import block_size, leading_eigenpairs, orthonormal
from pcabench.engine.lanczos import Eigenpairs, Operator, lanczos
from pcabench.engine.moments import Frame, moments
from pcabench.engine.routes.request import Request, Solved

# Up to this size it is quicker to form the matrix than to iterate.
_FORMED_SIZE = 128
_FORMED_COLUMNS = 64


def by_sparse_products(request: Request) -> Solved:
    source, place, xp = request.source, request.source.place, request.source.place.xp
    rows, width = source.shape
    found = moments(source, Frame(place, xp.float64, None), diagonal=True)
    offset = float(found.mean @ found.mean)
    trace = float(xp.sum(found.covariance)) + (0 if request.centre else offset)
    trace = max(trace, 1e-30 * offset) or 1.0
    wide, scale = rows < width, (rows * trace) ** -0.5
    tall = source.resident().T.tocsr() if wide else source.resident()
    parts = cache(partial(_parts, tall, scale, place))

    def multiplier(dtype: Any) -> Callable[[Array], Array]:
        times = partial(_times, [(part, part.T) for part in parts(dtype)])
        if not request.centre:
            return times
        if wide:
            return lambda V: _centred(times(_centred(V, place)), place)
        mean = xp.astype(found.mean / trace**0.5, dtype)
        return lambda V: times(V) - mean[:, None] * (mean @ V)

    operator = Operator(place, min(rows, width), trace, multiplier, offset * request.centre)
    with own_threads():
        pairs = _eigenpairs(operator, request)
        vectors = xp.astype(pairs.vectors, request.dtype, copy=False)
        if wide:
            # A large mean would cancel too many of float32's digits.
            dtype = xp.float64 if operator.cancelled > trace else request.dtype
            left = xp.astype(vectors, dtype, copy=False)
            left = _centred(left, place) if request.centre else left
            mapped = ordered_map(lambda part: part @ left, parts(dtype))
            vectors, squares = orthonormal(xp.concat(list(mapped)), place)
            pairs = replace(pairs, values=squares * trace)
        elif vectors.dtype != pairs.vectors.dtype:
            vectors = orthonormal(vectors, place)[0]
    return Solved(replace(pairs, vectors=vectors), found.mean, found.covariance, "sparse")


def _eigenpairs(operator: Operator, request: Request) -> Eigenpairs:
    place, xp, size, k = operator.place, operator.place.xp, operator.size, request.k
    if size > _FORMED_SIZE:
        # Past this many products, the complete solver would have been the quicker way.
        most = max(4 * size, 2000)
        if pairs := lanczos(operator, k, request.tol, xp.float32, block_size(k, place), most):
            return pairs
    times, eye = operator.multiplier(xp.float64), place.eye(size)
    panels = [times(eye[:, at : at + _FORMED_COLUMNS]) for at in range(0, size, _FORMED_COLUMNS)]
    matrix = xp.concat(panels, axis=1) * operator.trace
    return leading_eigenpairs(matrix, k, 0, place, xp.float64)


def _parts(tall: Array, scale: float, place: Place, dtype: Any) -> list[Array]:
    """`tall * scale` in runs of rows that hold equally many values. SciPy has no threads."""
    scaled = type(tall)(
        (
            (place.cast(tall.data, place.xp.float64) * scale).astype(dtype),
            tall.indices,
            tall.indptr,
        ),
        shape=tall.shape,
    )
    count = shares(tall.nnz, max(30_000, 6 * tall.shape[1])) if place.is_host else 1
    if count == 1:
        return [scaled]
    cuts = np.searchsorted(tall.indptr, np.arange(1, count) * (tall.nnz // count))
    return [scaled[a:b] for a, b in zip([0, *cuts], [*cuts, tall.shape[0]], strict=True)]


def _times(parts: list[tuple[Array, Array]], V: Array) -> Array:
    return reduce(iadd, ordered_map(lambda part: part[1] @ (part[0] @ V), parts))


def _centred(V: Array, place: Place) -> Array:
    return V - (place.zeros(V.shape[0], V.dtype) + 1 / V.shape[0]) @ V
