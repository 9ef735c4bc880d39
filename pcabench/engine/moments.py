"""Mean and covariance in one pass, as accurate in float32 as the data allows.

Rows are centred on a provisional mean before they are multiplied, so a large mean cancels no
digits. Blocks are multiplied in their own precision and added in float64.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_writeable_array

from pcabench.data.arrays import Array, Place, is_sparse
from pcabench.data.source import Block, Source
from pcabench.data.threads import block_size_for_cores, own_threads
from pcabench.engine.kernels import scatter, symmetric
from pcabench.errors import NotFiniteError

_PILOT_ROWS, _PILOT_VALUES, _BLOCK_PILOT_ROWS = 256, 2**15, 64
FLOAT32_SAFE = (1e-10, 1e12)
"""Values in this range can be squared and summed in float32, with room for smaller columns."""
SMALL_MEAN = 16
"""A mean within this many deviations costs under two digits when subtracted after a product."""
_MOST_PENDING = 256
_WORK_A_CORE, _DEPTH_AN_ADDITION = 7.5e7, 100


@dataclass(frozen=True)
class Frame:
    """The precision and origin in which blocks are multiplied."""

    place: Place
    dtype: Any
    shift: Array | None

    def enter(self, X: Array) -> Array:
        cast = self.place.cast(X, self.dtype)
        if self.shift is None:
            return cast
        if cast is X:
            return X - self.shift
        cast -= self.shift
        return cast


@dataclass(frozen=True)
class Moments:
    """Weighted float64 moments, divided by the total weight."""

    mean: Array
    covariance: Array
    """Columns x columns, or only the diagonal where that was asked for."""


class _Part(NamedTuple):
    """The weight, sum and scatter of some rows less `shift`. `left' right` is yet to be added."""

    shift: Array
    weight: Array
    total: Array
    second: Array
    left: tuple[Array, ...] = ()
    right: tuple[Array, ...] = ()


def choose_frame(source: Source) -> Frame:
    """A provisional mean, and float32 if the type and the size of the values allow it."""
    place, xp = source.place, source.place.xp
    dtype = place.work_dtype(source.dtype)
    if source.sparse:  # centring would fill it in
        return Frame(place, xp.float64, None)
    pilot = source.sample(
        min(max(_PILOT_VALUES // source.shape[1], _BLOCK_PILOT_ROWS), _PILOT_ROWS)
    )
    total, size = pilot.sum(partial(_pilot_part, place))
    typical = float(size) / (pilot.shape[0] * pilot.shape[1])
    if not math.isfinite(typical):
        raise NotFiniteError
    if not FLOAT32_SAFE[0] < typical < FLOAT32_SAFE[1]:
        dtype = xp.float64
    return Frame(place, dtype, xp.astype(total / pilot.shape[0], dtype))


def _pilot_part(place: Place, block: Block) -> tuple[Array, Array]:
    xp = place.xp
    X = place.cast(block.X, xp.float64)
    return xp.sum(X, axis=0), xp.sum(xp.abs(X))


def _rough_mean(X: Array, place: Place, dtype: Any) -> Array:
    """Of a few rows from all over a block."""
    some = X[:: -(-X.shape[0] // _BLOCK_PILOT_ROWS), :]
    return place.xp.sum(place.cast(some, dtype), axis=0) / some.shape[0]


@own_threads()  # a lone block would wake the threads of both NumPy's BLAS and SciPy's
def moments(source: Source, frame: Frame, *, diagonal: bool = False) -> Moments:
    """One pass over `source`. Raises NotFiniteError, so no separate scan is needed.

    If `frame` has no shift, each block finds its own. That needs no look at the rows
    beforehand, and follows a mean that drifts.
    """
    place, xp = source.place, source.place.xp
    function = partial(_part, frame, diagonal)
    whole = source.reduce(function, partial(_merged, place), _block_rows(source, diagonal))
    assert whole is not None
    with np.errstate(all="ignore"):
        found = _about_the_mean(whole, xp)
    spread = found.covariance if diagonal else xp.linalg.diagonal(found.covariance)
    if not bool(xp.all(xp.isfinite(spread))):
        raise NotFiniteError
    return found


def _block_rows(source: Source, diagonal: bool) -> int:
    """Tall enough to repay a columns x columns result, short enough to add up in float32."""
    count, width = source.shape
    if source.sparse:
        return count
    if not source.place.is_host:
        return 2048
    rows = max(64, 2**21 // width) if diagonal else max(8192, 2**21 // width)
    return block_size_for_cores(count, rows, cores_for_a_square(count, width))


def cores_for_a_square(depth: int, size: int) -> float:
    """Each needs enough to do, and leaves a `size` x `size` part that one thread must add."""
    return min(depth * size * (size + 100) / _WORK_A_CORE, math.sqrt(depth / _DEPTH_AN_ADDITION))


@np.errstate(all="ignore")
def _part(frame: Frame, diagonal: bool, block: Block) -> _Part | None:
    place, xp, X, weights = frame.place, frame.place.xp, block.X, block.weights
    if not X.shape[0]:
        return None
    weight = place.zeros(()) + X.shape[0] if weights is None else xp.sum(weights)
    if is_sparse(X):
        # The transposed copy is ours, and sorted, which makes adding up duplicates quick.
        columns = X.T.tocsr(copy=True)
        columns.sum_duplicates()
        columns.data = place.cast(columns.data, xp.float64)
        weights = place.zeros(X.shape[0]) + (1.0 if weights is None else weights)
        total = columns @ weights
        columns.data *= columns.data
        return _Part(place.zeros(X.shape[1]), weight, total, columns @ weights)
    shift = _rough_mean(X, place, frame.dtype) if frame.shift is None else frame.shift
    total, second = scatter(X, shift, weights, xp, diagonal=diagonal)
    if place.is_host and not np.isfinite(total).all():  # spare the rest of a long pass
        raise NotFiniteError
    return _Part(shift, weight, total, second)


def _merged(place: Place, parts: Iterable[_Part | None]) -> _Part | None:
    """Add up parts in float64, about the first one's shift.

    Moving a part's origin by s adds `u s' + s u'` to its scatter, with u = sum + weight s / 2.
    These corrections wait, so that one product can make many of them.
    """
    xp, filled = place.xp, filter(None, parts)
    if (first := next(filled, None)) is None:
        return None
    # Only what a cluster sent is read-only, and needs the copy.
    origin, weight, total, second = (
        xp.astype(xp.asarray(x), xp.float64, copy=not is_writeable_array(x)) for x in first[:4]
    )
    left, right = list(first.left), list(first.right)
    with np.errstate(all="ignore"):
        for part in filled:
            step = part.shift - origin
            lever = part.total + part.weight / 2 * step
            weight, total = weight + part.weight, total + part.total + part.weight * step
            second += part.second
            if second.ndim == 1:
                second += 2 * lever * step
                continue
            left += [lever, step, *part.left]
            right += [step, lever, *part.right]
            if len(left) >= _MOST_PENDING:
                second += xp.stack(left).T @ xp.stack(right)
                left, right = [], []
    return _Part(origin, weight, total, second, tuple(left), tuple(right))


def _about_the_mean(part: _Part, xp: Any) -> Moments:
    offset = part.total / part.weight
    if part.second.ndim == 1:
        return Moments(part.shift + offset, xp.abs(part.second / part.weight - offset * offset))
    update = xp.stack([*part.left, part.total]), xp.stack([*part.right, -offset])
    return Moments(part.shift + offset, symmetric(part.second, 1 / part.weight, update))
