"""Lanczos on the rows themselves, a pass for each step, with no square matrix at all.

For very few components a handful of thin products costs less than the covariance. It is also
the only way for rows that are both too wide for a covariance and too many to hold.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pcabench.data.arrays import HOST, Array
from pcabench.data.source import ArraySource, Block
from pcabench.data.threads import own_threads
from pcabench.engine.eigen import block_size
from pcabench.engine.kernels import product
from pcabench.engine.lanczos import Operator, expected_vectors, lanczos, most_held
from pcabench.engine.moments import SMALL_MEAN, Frame, moments
from pcabench.engine.routes.request import Request, Solved
from pcabench.engine.thin import combine_rows

# Measured costs for each value of X, in the units in which a covariance costs one a column.
_READING, _CASTING, _EACH_VECTOR, _FIRST_PASS = 60, 70, 8, 110
# Below this many operations the covariance is done before the passes have paid for their set-up.
_LEAST_WORK = 1e10
_REHEARSAL_SHARE, _LEAST_REHEARSED = 32, 512
_MOST_PASSES = 200


def by_few_passes(request: Request) -> Solved | None:
    """For rows in host memory. None if the covariance or the Gram matrix would be quicker."""
    source, k, block = request.source, request.k, block_size(request.k, HOST)
    (rows, width), short = source.shape, min(source.shape)
    a_pass = _READING + _CASTING * (source.dtype != request.dtype) + _EACH_VECTOR * block
    affordable = (short - _FIRST_PASS) // a_pass * block
    if rows * width * short < _LEAST_WORK or expected_vectors(k, block) > 0.8 * affordable:
        return None
    # A flat spectrum would use up the passes for nothing, and a sample shows that cheaply.
    some = ArraySource(source.sample(max(_LEAST_REHEARSED, rows // _REHEARSAL_SHARE)).whole().X)
    if not _by_passes(replace(request, source=some), block, affordable):
        return None
    return _by_passes(request, block, 2 * affordable)


def by_costly_passes(request: Request, spare_bytes: int) -> Solved | None:
    """For rows that must be fetched for each pass, so blocks are wide and passes few."""
    block, width = max(request.k // 2, 32), request.source.shape[1]
    held = most_held(request.k, block)
    if held > width or 8 * held * width > spare_bytes:
        return None
    return _by_passes(request, block, _MOST_PASSES * block)


def _by_passes(request: Request, block: int, most_vectors: int) -> Solved | None:
    source, place, xp = request.source, request.source.place, request.source.place.xp
    rows, width = source.shape
    found = moments(source, request.frame(), diagonal=True)
    offset, spread = float(found.mean @ found.mean), float(xp.sum(found.covariance))
    trace = (spread if request.centre else spread + offset) or 1.0
    far = request.centre and offset > SMALL_MEAN * spread

    def multiplier(dtype: Any) -> Callable[[Array], Array]:
        shift = xp.astype(found.mean, dtype) if far else None
        rest = found.mean * float(request.centre) - (0.0 if shift is None else shift)
        frame, rest = Frame(place, dtype, shift), xp.astype(rest, dtype)

        def times(V: Array) -> Array:
            part = partial(_part, frame, V / trace**0.5, rest @ V / trace**0.5)
            combined, sums = source.sum(part, max(64, 2**20 // width))
            W = xp.empty_like(V)
            W[...] = xp.astype((combined.T - rest[:, None] * sums) / (rows * trace**0.5), dtype)
            return W

        return times

    cancelled = offset if request.centre and not far else 0.0
    operator = Operator(place, width, trace, multiplier, cancelled)
    with own_threads():
        pairs = lanczos(operator, request.k, request.tol, request.dtype, block, most_vectors)
    return Solved(pairs, found.mean, found.covariance, "passes") if pairs else None


def _part(frame: Frame, V: Array, offset: Array, block: Block) -> tuple[Array, Array]:
    xp, X = frame.place.xp, frame.enter(block.X)
    scores = (product(X, V) - offset).T
    scores = scores.copy() if frame.place.is_host else scores
    return combine_rows(scores, X), xp.sum(scores, axis=1)
