"""The few hot primitives that have a version for a particular kind of array."""

from typing import Any, Literal

import numpy as np
import scipy.linalg

from pcabench.data.arrays import Array, HostArray, copy_into
from pcabench.data.threads import each, reads_in_place, shares, spans
from pcabench.engine.syrk import add_lower_product

CACHED_VALUES = 2**17
"""So many values are still in a core's own cache when they are used again."""
# The most multiplications, and the most columns, that BLAS's in-place kernels are good for.
_IN_PLACE, _PANEL = 1_000_000, 64
_NARROW = 128
_MIRROR_ROWS = 128


def move_into(out: HostArray, X: HostArray, shift: HostArray) -> None:
    """`out[...] = X - shift`, in the type of `out`."""
    if X.dtype == np.float16:
        copy_into(out, X)
        X = out
    (rows, width), done = X.shape, 0
    if width <= _NARROW and rows >= 512 and X.flags.c_contiguous and out.flags.c_contiguous:
        # NumPy starts a loop for each row, so short rows are joined into long ones.
        done, joined = rows // 64 * 64, (-1, 64 * width)
        repeated = shift[None, :].repeat(64, axis=0).ravel()
        np.subtract(X[:done].reshape(joined), repeated, out=out[:done].reshape(joined))
    np.subtract(X[done:], shift, out=out[done:], dtype=out.dtype)


def buffer_like(X: HostArray, space: HostArray) -> HostArray:
    """The start of the flat array `space`, with the shape and the memory order of `X`."""
    order: Literal["C", "F"] = "F" if abs(X.strides[0]) < abs(X.strides[1]) else "C"
    return space[: X.size].reshape(X.shape, order=order)


def scatter(
    X: Array, shift: Array, weights: Array | None, xp: Any, *, diagonal: bool = False
) -> tuple[Array, Array]:
    """The weighted sum of the rows of `X - shift`, and their scatter, in the type of `shift`.

    Only the lower triangle of the scatter counts.
    """
    dtype = shift.dtype
    roots = None if weights is None else xp.sqrt(xp.astype(weights, dtype))
    if not isinstance(X, np.ndarray):
        moved = xp.astype(X, dtype, copy=False) - shift
        if roots is not None:
            moved *= roots[:, None]
        total = xp.sum(moved, axis=0) if roots is None else roots @ moved
        return total, xp.sum(moved * moved, axis=0) if diagonal else moved.T @ moved

    rows, width = X.shape
    step = min(rows, max(32 if diagonal else 448, CACHED_VALUES // width))
    space, ones = np.empty(step * width, dtype), np.ones(step, dtype)
    total = np.zeros(width)
    second = np.zeros(width) if diagonal else np.zeros((width, width), dtype)
    for start in range(0, rows, step):
        part = X[start : start + step]
        move_into(moved := buffer_like(part, space), part, shift)
        scale = ones[: len(part)] if roots is None else roots[start : start + step]
        if roots is not None:
            moved *= scale[:, None]
        total += scale @ moved
        if diagonal:
            second += ones[: len(part)] @ np.square(moved, out=moved)
        else:
            _add_scatter(second, moved)
    return total, second


def _add_scatter(lower: HostArray, X: HostArray) -> None:
    """Few columns go through general products, which need no repacking: twice as fast."""
    rows, width = X.shape
    tile = min(512, 2 ** (_IN_PLACE // (width * min(width, _PANEL))).bit_length() // 2)
    if 2 < width <= _NARROW and rows >= 2 * tile and X.flags.c_contiguous and reads_in_place():
        done = rows // tile * tile
        tiles, X = X[:done].reshape(-1, tile, width), X[done:]
        # A panel starts a row off the diagonal, or NumPy would call the symmetric product.
        lower[0, 0] += np.vecdot(tiles[..., 0], tiles[..., 0]).sum()
        for left in range(0, width, _PANEL):
            top, columns = max(left - 1, 1), slice(left, left + _PANEL)
            lower[top:, columns] += (tiles[..., top:].mT @ tiles[..., columns]).sum(axis=0)
    if len(X):
        add_lower_product(lower, X)


def symmetric(lower: Array, scale: Array, update: tuple[Array, Array] | None = None) -> Array:
    """`(lower + update[0].T @ update[1]) * scale`, made whole from its lower triangle in place."""
    if not isinstance(lower, np.ndarray):  # on a device both triangles were computed
        return (lower if update is None else lower + update[0].T @ update[1]) * scale

    def finish(band: slice) -> None:
        for top in range(0, len(lower), _MIRROR_ROWS)[band]:
            end = min(top + _MIRROR_ROWS, len(lower))
            panel = lower[top:end, :end]
            if update is not None:
                panel += update[0][:, top:end].T @ update[1][:, :end]
            panel *= scale
            lower[:top, top:end] = panel[:, :top].T
            np.copyto(panel[:, top:], panel[:, top:].T, where=~np.tri(end - top, dtype=bool))

    count = shares(lower.size, 2**18)
    each(finish, [slice(i, None, count) for i in range(count)])
    return lower


def eigh_float32(matrix: Array, xp: Any) -> tuple[Array, Array]:
    """All eigenpairs, ascending, in about half the time of float64."""
    rounded = xp.astype(matrix, xp.float32, copy=False)
    if isinstance(rounded, np.ndarray):  # NumPy would compute in float64 all the same
        return scipy.linalg.eigh(rounded.T, check_finite=False, driver="evd")
    return xp.linalg.eigh(rounded)


def product_into(out: Array, X: Array, matrix: Array) -> None:
    """`out[...] = X @ matrix`, without a temporary where the library can."""
    if not isinstance(X, np.ndarray):
        out[...] = X @ matrix
        return
    # With few outputs, repacking X would cost more than multiplying it.
    tile = min(24, _IN_PLACE // max(matrix.size, 1)) // 6 * 6
    by_rows = X.strides[1] == X.itemsize and out.flags.c_contiguous and matrix.flags.c_contiguous
    if 1 < matrix.shape[1] <= _PANEL and 0 < 2 * tile <= len(X) and by_rows and reads_in_place():
        done = len(X) // tile * tile
        stack = (done // tile, tile, -1)
        np.matmul(X[:done].reshape(stack), matrix, out=out[:done].reshape(stack))
        X, out = X[done:], out[done:]
    np.matmul(X, matrix, out=out)


def product(X: Array, matrix: Array) -> Array:
    """`X @ matrix`, on our own threads: those of BLAS would spin on into the next step."""
    if not isinstance(X, np.ndarray):
        return X @ matrix
    out = np.empty((len(X), matrix.shape[1]), matrix.dtype)
    count = min(shares(X.size * max(matrix.shape[1], 16), 1.2e7), max(len(X) // 256, 2))
    parts = spans(len(X), count - (count > 1 and count % 2))
    each(lambda rows: product_into(out[rows], X[rows], matrix), parts)
    return out
