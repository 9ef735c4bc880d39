"""Sparse data: Lanczos on the shorter side, with sparse products only.

Centring would fill the matrix in, so the mean is taken out of each product instead.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import pairwise, product
from operator import iadd
from typing import Any

import numpy as np

from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics as tuned
from pcabench.engine.moments import Moments, moments
from pcabench.engine.pca.eigen import block_size, leading_eigenpairs
from pcabench.engine.pca.lanczos import Eigenpairs, Operator, lanczos
from pcabench.engine.pca.orthonormal import orthonormal
from pcabench.engine.pca.request import Request, Solved
from pcabench.runtime.arrays import Array, Place
from pcabench.runtime.threads import ordered_map, own_threads, shares

_FORMED_COLUMNS, _PAIR = 64, 2


@own_threads()
def by_sparse_products(request: Request) -> Solved:
    source, place, xp = request.source, request.source.place, request.source.place.xp
    rows, width = source.shape
    wide, threaded, work = rows < width, request.policy.ops.tuning.threaded, request.policy.dtype
    tall, places = source.resident().T.tocsr() if wide else source.resident(), slice(None)
    if threaded and tall.nnz <= tuned.LONG_ROW * tall.shape[0]:
        tall, places = _by_length(tall)
    found = moments(ArraySource(tall.T if wide else tall), request.policy, diagonal=True)
    if wide:
        found = Moments(found.mean[places], found.covariance[places])
    offset = float(found.mean @ found.mean)
    trace = float(xp.sum(found.covariance)) + (0 if request.centre else offset)
    trace = max(trace, 1e-30 * offset) or 1.0
    block = _PAIR if threaded and request.k <= tuned.MAX_BY_PAIRS else block_size(request.k, place)
    # The vectors of a pair have a thread each already.
    least = max(30_000, 6 * tall.shape[1]) * (4 if block == _PAIR else 1)
    count = shares(tall.nnz, least) if threaded else 1
    parts = cache(partial(_parts, tall, (rows * trace) ** -0.5, place, count))

    def multiplier(dtype: Any) -> Callable[[Array], Array]:
        times = partial(_times, [(part, part.T) for part in parts(dtype)])
        if not request.centre:
            return times
        if wide:
            return lambda V: _centred(times(_centred(V, place)), place)
        mean = xp.astype(found.mean / trace**0.5, dtype)
        return lambda V: times(V) - mean[:, None] * (mean @ V)

    operator = Operator(place, min(rows, width), trace, multiplier, offset * request.centre)
    pairs = _eigenpairs(operator, request, block)
    vectors = xp.astype(pairs.vectors, work, copy=False)
    if wide:
        # A large mean would cancel too many of float32's digits.
        dtype = xp.float64 if operator.cancelled > trace else work
        left = xp.astype(vectors, dtype, copy=False)
        left = _centred(left, place) if request.centre else left
        mapped = ordered_map(lambda part: part @ left, parts(dtype))
        vectors, squares = orthonormal(xp.concat(list(mapped))[places], place)
        pairs = replace(pairs, values=squares * trace)
    elif vectors.dtype != pairs.vectors.dtype:
        vectors = orthonormal(vectors, place)[0]
    return Solved(replace(pairs, vectors=vectors), found.mean, found.covariance, "sparse")


def _eigenpairs(operator: Operator, request: Request, block: int) -> Eigenpairs:
    place, xp, size, k = operator.place, operator.place.xp, operator.size, request.k
    if size > tuned.FORMED_SIZE:
        # Past this many products, the complete solver would have been the quicker way.
        most = max(4 * size, 2000)
        if pairs := lanczos(operator, k, request.tol, True, block, most):
            return pairs
    times, eye = operator.multiplier(xp.float64), place.eye(size)
    panels = [times(eye[:, at : at + _FORMED_COLUMNS]) for at in range(0, size, _FORMED_COLUMNS)]
    matrix = xp.concat(panels, axis=1) * operator.trace
    return leading_eigenpairs(matrix, k, 0, place, single=False)


def _by_length(tall: Array) -> tuple[Array, Array]:
    """The rows by their number of values, and where each has gone.

    A processor foresees the end of each loop then, which halves the time for short rows.
    """
    order = np.argsort(np.diff(tall.indptr).clip(max=255).astype(np.uint8), kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return tall[order], places


def _parts(tall: Array, scale: float, place: Place, count: int, dtype: Any) -> list[Array]:
    """`tall * scale` in runs of rows that hold equally many values. SciPy has no threads."""
    cuts = (
        np.searchsorted(tall.indptr, np.arange(1, count) * (tall.nnz // count)) if count > 1 else []
    )

    def part(first: int, end: int) -> Array:
        starts = tall.indptr[first : end + 1]
        own = slice(int(starts[0]), int(starts[-1]))
        values = (place.cast(tall.data[own], place.xp.float64) * scale).astype(dtype)
        arrays = values, tall.indices[own], starts - starts[0]
        return type(tall)(arrays, shape=(end - first, tall.shape[1]))

    return [part(*ends) for ends in pairwise([0, *cuts, tall.shape[0]])]


def _times(parts: list[tuple[Array, Array]], V: Array) -> Array:
    if V.shape[1] != _PAIR:
        return reduce(iadd, ordered_map(lambda part: part[1] @ (part[0] @ V), parts))
    W, jobs = Place.of(V).xp.zeros_like(V, order="F"), list(product(parts, range(V.shape[1])))
    found = ordered_map(lambda job: job[0][1] @ (job[0][0] @ V[:, job[1]]), jobs)
    for (_, column), vector in zip(jobs, found, strict=True):
        W[:, column] += vector
    return W


def _centred(V: Array, place: Place) -> Array:
    if V.flags.f_contiguous:
        return V - V.mean(axis=0)
    return V - (place.zeros(V.shape[0], V.dtype) + 1 / V.shape[0]) @ V
