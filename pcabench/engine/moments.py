"""Mean and covariance in one pass, as accurate in float32 as the data allows.

Rows are centred on a provisional mean from a small sample before they are multiplied, so a
large mean cancels no digits. Blocks are multiplied in their own precision and added in float64.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from pcabench.data.arrays import Array, Place
from pcabench.data.source import Block, Source
from pcabench.engine.kernels import column_squares, scatter
from pcabench.engine.thin import combine_rows
from pcabench.errors import NotFiniteError

_PILOT_ROWS = 256
# Values in this range can be squared and summed in float32, with room for smaller columns.
_FLOAT32_SAFE = (1e-10, 1e12)


@dataclass(frozen=True)
class Frame:
    """The precision and origin in which blocks are multiplied."""

    place: Place
    dtype: Any
    shift: Array | None

    def enter(self, X: Array) -> Array:
        X = self.place.cast(X, self.dtype)
        return X if self.shift is None else X - self.shift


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
    if not _FLOAT32_SAFE[0] < typical < _FLOAT32_SAFE[1]:
        dtype = xp.float64
    return Frame(place, dtype, xp.astype(total / pilot.shape[0], dtype))


def _pilot_part(place: Place, block: Block) -> tuple[Array, Array]:
    xp = place.xp
    X = place.cast(block.X, xp.float64)
    return xp.sum(X, axis=0), xp.sum(xp.abs(X))


def moments(source: Source, frame: Frame, *, diagonal: bool = False) -> Moments:
    """One pass over `source`. Raises NotFiniteError, so no separate scan is needed."""
    xp, width = source.place.xp, source.shape[1]
    # Tall enough to repay a columns x columns result, short enough to add up in float32.
    rows = max(64, 2**18 // width) if diagonal else 8192
    if source.shape[0] * width**2 > 1e9:  # enough work to share between two threads at least
        rows = min(rows, -(-source.shape[0] // 2))
    if source.sparse:
        rows = source.shape[0]
    weight, total, second = source.sum(
        partial(_diagonal_part if diagonal else _full_part, frame), rows
    )
    offset = total / weight
    second /= weight
    if not bool(xp.all(xp.isfinite(second if diagonal else xp.linalg.diagonal(second)))):
        raise NotFiniteError
    if diagonal:
        second = xp.abs(second - offset * offset)
    else:
        second = xp.where(xp.tril(xp.ones_like(second, dtype=xp.bool)), second, second.T)
        second -= offset[:, None] * offset[None, :]
    return Moments(offset if frame.shift is None else offset + frame.shift, second)


def _full_part(frame: Frame, block: Block) -> tuple[Array, ...]:
    xp = frame.place.xp
    if block.weights is None:
        weight = frame.place.zeros(()) + block.X.shape[0]
    else:
        weight = xp.sum(block.weights)
    return weight, *scatter(block.X, frame.shift, block.weights, frame.dtype, xp)


def _diagonal_part(frame: Frame, block: Block) -> tuple[Array, ...]:
    xp = frame.place.xp
    X = frame.enter(block.X)
    if block.weights is None:
        weights = xp.ones(X.shape[0], dtype=frame.dtype, device=frame.place.device)
    else:
        weights = xp.astype(block.weights, frame.dtype)
    total = combine_rows(weights[None, :], X)[0, :]
    return xp.sum(weights, dtype=xp.float64), total, column_squares(X, weights, xp)
