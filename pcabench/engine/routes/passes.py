"""Lanczos on the rows themselves, a pass for each step, with no square matrix at all.

For very few components a handful of thin products costs less than the covariance. It is also
the only way for rows that are both too wide for a covariance and too many to hold.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pcabench.data.arrays import Array
from pcabench.data.source import ArraySource, Block
from pcabench.data.threads import own_threads
from pcabench.engine.lanczos import THIN_BLOCK, Operator, expected_vectors, lanczos, most_held
from pcabench.engine.moments import SMALL_MEAN, Frame, moments
from pcabench.engine.routes.request import Request, Solved
from pcabench.engine.thin import combine_rows, scores_into

# Measured nanoseconds. For each value of X: a pass if X is in the cache and if it is not, a cast,
# what the first pass takes beyond a covariance's centring, and what a Gram matrix does.
_IN_CACHE, _FROM_MEMORY, _CASTING, _FIRST_PASS, _MAPPING = 0.11, 0.21, 0.2, 0.15, 0.6
# For each multiplication and each entry of the square matrix, and to set up a pass.
_MULTIPLYING, _EACH_ENTRY, _EACH_PASS = 0.003, 5, 15_000
_CACHED_BYTES = 2**24
_REHEARSE_FROM, _REHEARSAL_SHARE, _LEAST_REHEARSED = 8192, 32, 512
_MOST_PASSES = 200


def by_few_passes(request: Request) -> Solved | None:
    """For rows in host memory. None if the covariance or the Gram matrix would be quicker."""
    source, k, block = request.source, request.k, THIN_BLOCK
    (rows, width), short, size = source.shape, min(source.shape), np.dtype(request.dtype).itemsize
    values = rows * width * size / 4
    a_value = _IN_CACHE if 4 * values <= _CACHED_BYTES else _FROM_MEMORY
    a_pass = values * (a_value + _CASTING * (source.dtype != request.dtype)) + _EACH_PASS
    at_once = values * (short * _MULTIPLYING + _MAPPING * (rows < width) - _FIRST_PASS)
    at_once += _EACH_ENTRY * short**2
    affordable = int(at_once / a_pass) * block
    if expected_vectors(k, block) > 0.8 * affordable:
        return None
    # A flat spectrum would use up the passes for nothing, and a sample shows that cheaply.
    if rows >= _REHEARSE_FROM:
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


@own_threads()
def _by_passes(request: Request, block: int, most_vectors: int) -> Solved | None:
    source, place, xp = request.source, request.source.place, request.source.place.xp
    rows, width = source.shape
    found = moments(source, request.frame(), diagonal=True)
    offset, spread = float(found.mean @ found.mean), float(xp.sum(found.covariance))
    trace = (spread if request.centre else spread + offset) or 1.0
    # Handing rows that are in the cache to threads takes longer than a thin product with them.
    step = rows if rows * width <= 2**21 else max(64, 2**20 // width)
    far = request.centre and offset > SMALL_MEAN * spread

    def multiplier(dtype: Any) -> Callable[[Array], Array]:
        shift = xp.astype(found.mean, dtype) if far else None
        rest = found.mean * float(request.centre) - (0.0 if shift is None else shift)
        frame, rest = Frame(place, dtype, shift), xp.astype(rest, dtype)

        def times(V: Array) -> Array:
            scaled = xp.empty(V.T.shape, dtype=dtype, device=place.device)
            scaled[...] = V.T / trace**0.5
            combined, sums = source.sum(partial(_part, frame, scaled, scaled @ rest), step)
            return xp.astype((combined - sums[:, None] * rest) / (rows * trace**0.5), dtype).T

        return times

    cancelled = offset if request.centre and not far else 0.0
    operator = Operator(place, width, trace, multiplier, cancelled)
    pairs = lanczos(operator, request.k, request.tol, request.dtype, block, most_vectors)
    return Solved(pairs, found.mean, found.covariance, "passes") if pairs else None


def _part(frame: Frame, V: Array, offset: Array, block: Block) -> tuple[Array, Array]:
    xp, X = frame.place.xp, frame.enter(block.X)
    scores = xp.empty((V.shape[0], X.shape[0]), dtype=frame.dtype, device=frame.place.device)
    scores_into(scores, V, X)
    scores -= offset[:, None]
    return combine_rows(scores, X), xp.sum(scores, axis=1)
