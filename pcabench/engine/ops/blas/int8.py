"""The scatter of rows that are rounded to 8-bit integers, which VNNI multiplies four times as fast.

The rounding has subtractive dither: a random offset for each row, and one for each column, goes in
before it and comes out of the product afterwards. Whatever the values are, signs and copies
included, a row's errors are then uniform over a step, and independent of every other row's.
"""

from functools import cache
from typing import Any

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.ops.blas.fortran import add_lower_product
from pcabench.engine.ops.blas.scatter import move_into, row_sum, scatter, unbuffered
from pcabench.engine.ops.blas.tiles import aligned
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.threads import spans

LEVELS = 125
"""So many steps fit on either side of the shift, beside the dither."""
_PHASES, _LINE, _BAND = 256, 64, 128


@cache
def kernel() -> Any:
    """NumKong, if it is installed, the processor has VNNI, and a known answer comes out right."""
    try:
        import numkong
    except ImportError:
        return None
    if not any(map(numkong.get_capabilities().get, ("icelake", "alder"))):
        return None
    extreme = np.random.default_rng(0).choice(np.array([-128, -1, 127], np.int8), (37, 200))
    found, known = numkong.dots_symmetric(extreme), extreme.astype(np.int32) @ extreme.T
    return numkong if np.array_equal(np.triu(found), np.triu(known)) else None


def scatter_in_int8(
    X: HostArray,
    shift: HostArray,
    steps: HostArray | None,
    seed: int,
    only: HostArray | None = None,
) -> tuple[HostArray, HostArray, int]:
    """As `scatter` in float32, but with each column rounded to its step for the product.

    The scatter is unbiased, and the sum is not rounded. Rows with a value beyond LEVELS steps are
    multiplied as they are. The third result counts the others.
    """
    rows, width = len(X if only is None else only), X.shape[1]
    if steps is None or rows < tuned.MIN_INT8_BLOCK or not (numkong := kernel()):
        return *scatter(X, shift, None, only=only), 0
    random, runs = np.random.default_rng(seed), spans(rows, -(-rows // tuned.INT8_RUN_ROWS))
    # The kernel takes a column to a row, and fills the upper triangle. With the columns in reverse
    # that is our lower one. The rows' dither is one more column.
    columns = aligned((width + 1, _odd_lines(-(-rows // len(runs)))), np.int8)
    product, sums = np.zeros((2, width + 1, width + 1), np.int32)
    sums = sums if rows < 2**17 else sums.astype(np.int64)
    total, lower, rounded = np.zeros(width), np.zeros((width, width), np.float32), 0
    levers, moves = [], []
    for run in runs:
        count, origin = run.stop - run.start, shift + steps * (random.random(width, "f4") - 0.5)
        part, chosen = (X[run], None) if only is None else (X, only[run])
        own = _round_into(columns[::-1], part, chosen, origin, steps, random)
        lowest, highest = columns[1:].min(axis=0), columns[1:].max(axis=0)
        beyond = np.flatnonzero((lowest == -128) | (highest == 127))
        if len(beyond) > tuned.MAX_BEYOND_INT8 * count and not rounded:
            return *scatter(X, shift, None, only=only), 0
        columns[:, beyond], rounded = 0, rounded + count - len(beyond)
        numkong.dots_symmetric(columns, out=numkong.from_dlpack(product))
        sums += product
        if len(beyond):
            rest = part[beyond if chosen is None else chosen[beyond]]
            add_lower_product(lower, np.subtract(rest, origin, dtype=np.float32))
        moves.append(move := origin.astype(np.float64) - shift)
        levers.append(own + count / 2 * move)
        total += own + count * move
    # Thin corrections move each run's origin to `shift`, and take out the rows' dither.
    sums = sums[::-1, ::-1]
    levers.append(steps * (sums[-1, -1] / (2 * _PHASES) - sums[-1, :-1]) / _PHASES)
    left = np.array([*levers, *moves, steps], np.float32)
    right = np.roll(left, len(levers), axis=0)
    for top in range(0, width, _BAND):
        band = slice(top, end := min(top + _BAND, width))
        panel = sums[band, :end].astype(np.float32)
        panel *= steps[:end]
        panel *= steps[band, None]
        panel += left[:, band].T @ right[:, :end]
        lower[band, :end] += panel
    lower.flat[:: width + 1] -= rounded / 12 * steps**2
    return total, lower, rounded


@unbuffered
def _round_into(
    columns: HostArray,
    X: HostArray,
    only: HostArray | None,
    origin: HostArray,
    steps: HostArray,
    random: np.random.Generator,
) -> HostArray:
    """Fill `columns` with the rounded ones, then the dither. Return the sum of `X - origin`."""
    rows, width = len(X if only is None else only), X.shape[1]
    dither = random.integers(-_PHASES // 2, _PHASES // 2, rows, np.int8)
    columns[width, :rows], columns[:, rows:] = dither, 0
    offsets, scale = dither[:, None] / np.float32(_PHASES), 1 / steps
    shape = tuned.INT8_CHUNK_ROWS, _odd_lines(width)
    space, whole = aligned(shape, np.float32), aligned(shape, np.int8)
    space[:, width:], total, ones = 0, np.zeros(width), np.ones(len(space), np.float32)
    for start in range(0, rows, len(space)):
        span = slice(start, min(start + len(space), rows))
        part = X[span if only is None else only[span]]
        move_into(moved := space[: len(part), :width], part, origin)
        total += row_sum(ones[: len(part)], space[: len(part)])[:width]
        moved *= scale
        moved += offsets[span]
        kernel().astype(space, "int8", out=whole)  # to the nearest, or to the end of the range
        columns[:width, span] = whole[: len(part), :width].T
    if not np.isfinite(total).all():
        raise NotFiniteError
    return total


def _odd_lines(length: int) -> int:
    """Rows of an odd number of cache lines spread over the cache."""
    return (-(-length // _LINE) | 1) * _LINE
