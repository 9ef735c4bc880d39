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

from pcabench.data.sources.base import Block, Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.ops import HOST_OPS, ops_for
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import Array, Place
from pcabench.runtime.threads import block_size_for_cores, cpu_count, own_threads

_PILOT_ROWS, _MAX_PENDING = 64, 256


@dataclass(frozen=True)
class Moments:
    """Weighted float64 moments, divided by the total weight, at the policy's `place.wide`."""

    mean: Array
    covariance: Array
    """Columns x columns, or only the diagonal where that was asked for."""
    rounded: int = 0
    """How many rows were multiplied in 8 bits."""


class _Part(NamedTuple):
    """The weight, sum and scatter of some rows less `shift`. `left' right` is yet to be added."""

    shift: Array
    weight: Array
    total: Array
    second: Array
    rounded: int = 0
    left: tuple[Array, ...] = ()
    right: tuple[Array, ...] = ()


def _rough_mean(X: Array, place: Place, dtype: Any) -> Array:
    """Of a few rows from all over a block."""
    some = X[:: -(-X.shape[0] // _PILOT_ROWS), :]
    return place.xp.sum(place.cast(some, dtype), axis=0) / some.shape[0]


@own_threads()  # a lone block would wake the threads of both NumPy's BLAS and SciPy's
def moments(source: Source, policy: DtypePolicy, *, diagonal: bool = False) -> Moments:
    """One pass over `source`. Raises NotFiniteError, so no separate scan is needed.

    If `policy` has no shift, each block finds its own. That needs no look at the rows
    beforehand, and follows a mean that drifts. Sparse rows give only the diagonal.
    """
    wide, (count, width) = policy.place.wide, source.shape
    # Tall enough to repay a columns x columns result, short enough to add up in float32.
    # One thread adds up the results, so more cores get taller blocks.
    taller = min(max(cpu_count() // tuned.CORES_PER_ADDER, 1), 8)
    taller *= 1 if policy.steps is None else 2
    rows = max(64 if diagonal else 8192 * taller, 2**21 // width)
    rows = block_size_for_cores(count, rows, cores_for_a_square(count, width))
    part = partial(_part, policy, diagonal)
    if source.sparse:
        part, rows = partial(_sparse_part, wide), count
    whole = policy.rows(source).reduce(part, partial(_merged, wide), rows)
    assert whole is not None
    with np.errstate(all="ignore"):
        found, xp = _about_the_mean(whole, wide), wide.xp
    column_variances = found.covariance if diagonal else xp.linalg.diagonal(found.covariance)
    if not bool(xp.all(xp.isfinite(column_variances))):
        raise NotFiniteError
    return found


def cores_for_a_square(depth: int, size: int) -> float:
    """Each needs enough to do, and leaves a `size` x `size` part that one thread must add."""
    work = depth * size * (size + 100)
    return min(work / tuned.SCATTER_PER_CORE, math.sqrt(depth / tuned.ROWS_PER_ADDITION))


@np.errstate(all="ignore")
def _part(policy: DtypePolicy, diagonal: bool, block: Block) -> _Part | None:
    place, X, weights = policy.place, block.X, block.weights
    if not X.shape[0]:
        return None
    weight = X.shape[0] if weights is None else place.widen(place.xp.sum(weights))
    shift = _rough_mean(X, place, policy.dtype) if policy.shift is None else policy.shift
    if policy.steps is not None and weights is None:
        found = HOST_OPS.scatter_in_int8(X, shift, policy.steps, block.start)
        return _Part(place.widen(shift), weight, *found)
    total, second = policy.ops.scatter(
        X, shift, weights, diagonal=diagonal, tensor_cores=policy.tensor_cores
    )
    return _Part(place.widen(shift), weight, total, second)


@np.errstate(all="ignore")
def _sparse_part(place: Place, block: Block) -> _Part | None:
    # The transposed copy is ours, and sorted, which makes adding up duplicates quick.
    columns, (rows, width) = block.X.T.tocsr(copy=True), block.X.shape
    columns.sum_duplicates()
    columns.data = place.widen(columns.data)
    weights = place.zeros(rows) + (1.0 if block.weights is None else block.weights)
    total = columns @ weights
    columns.data *= columns.data
    return _Part(place.zeros(width), place.xp.sum(weights), total, columns @ weights)


def _merged(place: Place, parts: Iterable[_Part | None]) -> _Part | None:
    """Add up parts in float64, about the first one's shift.

    Moving a part's origin by s adds `u s' + s u'` to its scatter, with u = sum + weight s / 2.
    These corrections wait, so that one product can make many of them.
    """
    xp, filled = place.xp, filter(None, parts)
    if (first := next(filled, None)) is None:
        return None
    # Only what a cluster sent is read-only, and needs the copy.
    origin, weight, total = first[:3]
    second = place.widen(first.second, copy=not is_writeable_array(first.second))
    left, right, rounded = list(first.left), list(first.right), first.rounded
    with np.errstate(all="ignore"):
        for part in filled:
            step = part.shift - origin
            lever = part.total + part.weight / 2 * step
            weight, total = weight + part.weight, total + part.total + part.weight * step
            second += part.second
            rounded += part.rounded
            if second.ndim == 1:
                second += 2 * lever * step
                continue
            left += [lever, step, *part.left]
            right += [step, lever, *part.right]
            if len(left) >= _MAX_PENDING:
                second += xp.stack(left).T @ xp.stack(right)
                left, right = [], []
    return _Part(origin, weight, total, second, rounded, tuple(left), tuple(right))


def _about_the_mean(part: _Part, place: Place) -> Moments:
    xp, offset = place.xp, part.total / part.weight
    if part.second.ndim == 1:
        return Moments(part.shift + offset, xp.abs(part.second / part.weight - offset * offset))
    update = xp.stack([*part.left, part.total]), xp.stack([*part.right, -offset])
    covariance = ops_for(place).symmetric(part.second, 1 / part.weight, update)
    return Moments(part.shift + offset, covariance, part.rounded)
