"""Mean and covariance in one pass, as accurate in float32 as the data allows.

Rows are centred on a provisional mean before they are multiplied, so a large mean cancels no
digits. Blocks are multiplied in their own precision and added in float64.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pcabench.data.arrays import Array, Place
from pcabench.data.source import Block, Source
from pcabench.engine.kernels import scatter, symmetric
from pcabench.errors import NotFiniteError

_PILOT_ROWS, _BLOCK_PILOT_ROWS = 256, 64
FLOAT32_SAFE = (1e-10, 1e12)
"""Values in this range can be squared and summed in float32, with room for smaller columns."""
SMALL_MEAN = 16
"""A mean within this many deviations costs under two digits when subtracted after a product."""
_MOST_PENDING = 256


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


def choose_frame(source: Source) -> Frame:
    """A provisional mean, and float32 if the type and the size of the values allow it."""
    place, xp = source.place, source.place.xp
    dtype = place.work_dtype(source.dtype)
    if source.sparse:  # centring would fill it in
        return Frame(place, xp.float64, None)
    pilot = source.sample(_PILOT_ROWS)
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


def rough_mean(X: Array, place: Place, dtype: Any) -> Array:
    """Of a few rows from all over a block."""
    some = X[:: -(-X.shape[0] // _BLOCK_PILOT_ROWS), :]
    return place.xp.sum(place.cast(some, dtype), axis=0) / some.shape[0]


def moments(source: Source, frame: Frame, *, diagonal: bool = False, rows: int = 0) -> Moments:
    """One pass over `source`. Raises NotFiniteError, so no separate scan is needed.

    If `frame` has no shift, each block finds its own. That needs no look at the rows
    beforehand, and follows a mean that drifts.
    """
    xp, rows = source.place.xp, rows or _block_rows(source, diagonal)
    if source.sparse:
        origin = source.place.zeros(source.shape[1])
        part = origin, *source.sum(partial(_sparse_part, source.place), source.shape[0])
    elif frame.shift is not None:
        origin = xp.astype(frame.shift, xp.float64)
        part = origin, *source.sum(partial(_part, frame, diagonal), rows)
    else:
        merge = partial(_merged, source.place, diagonal)
        part = source.reduce(partial(_own_part, frame, diagonal), merge, rows)
    with np.errstate(all="ignore"):
        found = _centred(source.place, diagonal, *part)
    spread = found.covariance if diagonal else xp.linalg.diagonal(found.covariance)
    if not bool(xp.all(xp.isfinite(spread))):
        raise NotFiniteError
    return found


def _block_rows(source: Source, diagonal: bool) -> int:
    """Tall enough to repay a columns x columns result, short enough to add up in float32."""
    count, width = source.shape
    if not source.place.is_host:
        return 2048
    rows = max(64, 2**21 // width) if diagonal else max(8192, 2**21 // width)
    enough_for_two = count * width * (width + 100) > 3e8
    return min(rows, -(-count // 2)) if enough_for_two else rows


def _part(frame: Frame, diagonal: bool, block: Block) -> tuple[Array, ...]:
    place = frame.place
    weights = block.weights
    weight = place.zeros(()) + block.X.shape[0] if weights is None else place.xp.sum(weights)
    return weight, *scatter(block.X, frame.shift, weights, place.xp, diagonal=diagonal)


def _own_part(frame: Frame, diagonal: bool, block: Block) -> tuple[Array, ...]:
    if not block.X.shape[0]:
        return ()
    with np.errstate(all="ignore"):
        shift = rough_mean(block.X, frame.place, frame.dtype)
        weight, total, second = _part(Frame(frame.place, frame.dtype, shift), diagonal, block)
    if frame.place.is_host and not np.isfinite(total).all():  # spare the rest of a long pass
        raise NotFiniteError
    return shift, weight, total, second


def _sparse_part(place: Place, block: Block) -> tuple[Array, ...]:
    xp, X = place.xp, place.cast(block.X, place.xp.float64)
    weights = place.zeros(X.shape[0]) + (1.0 if block.weights is None else block.weights)
    return xp.sum(weights), X.T @ weights, X.multiply(X).T @ weights


@np.errstate(all="ignore")
def _merged(place: Place, diagonal: bool, parts: Iterable[tuple[Array, ...]]) -> tuple[Array, ...]:
    """Add up (shift, weight, sum, scatter) about the first shift.

    Moving a part's origin by s adds `u s' + s u'` to its scatter, with u = sum + weight s / 2.
    These pairs wait at the end of the part, so that one product can make many corrections.
    """
    xp = place.xp
    origin: Array = None
    pairs: list[Array] = []
    for shift, *part in filter(None, parts):
        pairs += part[3:]
        if origin is None:
            origin, weight, total, second = (
                xp.astype(xp.asarray(x), xp.float64, copy=False) for x in (shift, *part[:3])
            )
            continue
        step = shift - origin
        lever = part[1] + part[0] / 2 * step
        weight, total = weight + part[0], total + part[1] + part[0] * step
        second += part[2]
        if diagonal:
            second += 2 * lever * step
            continue
        pairs += [lever, step]
        if len(pairs) >= _MOST_PENDING:
            second += xp.stack(pairs).T @ xp.stack(_swapped(pairs))
            pairs = []
    return origin, weight, total, second, *pairs


def _centred(place: Place, diagonal: bool, *part: Array) -> Moments:
    origin, weight, total, second, *pairs = part
    xp, offset = place.xp, total / weight
    if diagonal:
        return Moments(origin + offset, xp.abs(second / weight - offset * offset))
    update = xp.stack([*pairs, total]), xp.stack([*_swapped(pairs), -offset])
    return Moments(origin + offset, symmetric(second, 1 / weight, update))


def _swapped(pairs: list[Array]) -> list[Array]:
    return [pairs[i ^ 1] for i in range(len(pairs))]
