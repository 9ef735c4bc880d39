"""The few hot primitives that have a version for a particular kind of array."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import numpy as np

from pcabench.data.arrays import Array, HostArray, copy_into
from pcabench.data.threads import each, reads_in_place, shares, spans
from pcabench.engine.fortran import add_lower_product
from pcabench.engine.tiles import (
    SMALL_PRODUCT,
    TiledScatter,
    add_narrow_scatter,
    aligned,
    multiply_tiles,
)

CACHED_VALUES = 2**17
"""So many values are still in a core's own cache when they are used again."""
_NARROW = 88
# Between calls of fewer multiplications, threads queue for the GIL.
_LEAST_MULTIPLIED = 2**24
_SHORT_BUFFER = 256
_MIRROR_ROWS = 128
_ABOVE = ~np.tri(_MIRROR_ROWS, dtype=bool)


@contextmanager
def unbuffered() -> Iterator[None]:
    """To broadcast over rows shorter than its buffer, NumPy copies them into it, for no gain."""
    with np.errstate():  # which also restores the buffer's size
        np.setbufsize(_SHORT_BUFFER)
        yield


@unbuffered()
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


def row_sum(weights: HostArray, X: HostArray) -> HostArray:
    """`weights @ X`. `@` holds the GIL for a short result, and `dot` copies a strided operand."""
    return weights.dot(X) if X.flags.forc else weights @ X


def _column_sums(ones: HostArray, X: HostArray) -> HostArray:
    """BLAS, too, is quicker where short rows are joined."""
    rows, width = X.shape
    if width > _NARROW or rows % 16 or not X.flags.c_contiguous:
        return row_sum(ones[:rows], X)
    return ones[: rows // 16].dot(X.reshape(-1, 16 * width)).reshape(16, width).sum(axis=0)


def scatter(
    X: Array,
    shift: Array,
    weights: Array | None,
    xp: Any,
    *,
    diagonal: bool = False,
    only: HostArray | None = None,
) -> tuple[Array, Array]:
    """The weighted sum of the rows of `X - shift`, and their scatter, in the type of `shift`.

    The lower triangle of the scatter is all that counts. On the host, `only` may name the rows.
    """
    dtype = shift.dtype
    roots = None if weights is None else xp.sqrt(xp.astype(weights, dtype))
    if not isinstance(X, np.ndarray):
        moved = xp.astype(X, dtype, copy=False) - shift
        if roots is not None:
            moved *= roots[:, None]
        total = xp.sum(moved, axis=0) if roots is None else roots @ moved
        return total, xp.sum(moved * moved, axis=0) if diagonal else moved.T @ moved

    rows, width = len(X if only is None else only), X.shape[1]
    tiled = width > _NARROW and rows >= 900 and X.strides[1] == X.itemsize and reads_in_place()
    kind = TiledScatter if tiled else _Scatter
    second = _Squares(X, dtype) if diagonal else kind(X, dtype)
    total, ones = np.zeros(width), np.ones(second.rows, dtype)
    for start in range(0, rows, second.rows):
        span = slice(start, start + second.rows)
        part = X[span if only is None else only[span]]
        move_into(moved := second.room_for(part), part, shift)
        if roots is not None:
            moved *= roots[span, None]
        total += _column_sums(ones, moved) if roots is None else row_sum(roots[span], moved)
        second.add(moved)
    return total, second.result()


class _Scatter:
    """Adds up `X.T @ X` from a few hundred rows at a time, which are still in the cache."""

    def __init__(self, X: HostArray, dtype: Any) -> None:
        width = X.shape[1]
        values = max(_LEAST_MULTIPLIED // max(width, 32), CACHED_VALUES)
        self.rows = min(len(X), max(448, values // width // 512 * 512))
        self.room_for = partial(buffer_like, space=aligned((self.rows * width,), dtype))
        self._lower = np.zeros((width, width), dtype)

    def add(self, X: HostArray) -> None:
        done = (
            add_narrow_scatter(self._lower, X) if X.flags.c_contiguous and reads_in_place() else 0
        )
        if done:
            self._lower += X[done:].T @ X[done:]
        else:
            add_lower_product(self._lower, X)

    def result(self) -> HostArray:
        return self._lower


class _Squares:
    """Adds up the diagonal alone."""

    def __init__(self, X: HostArray, dtype: Any) -> None:
        self.rows = min(len(X), max(32, CACHED_VALUES // X.shape[1]))
        self.room_for = partial(buffer_like, space=np.empty(self.rows * X.shape[1], dtype))
        self._ones, self._total = np.ones(self.rows, dtype), np.zeros(X.shape[1])

    def add(self, X: HostArray) -> None:
        self._total += _column_sums(self._ones, np.square(X, out=X))

    def result(self) -> HostArray:
        return self._total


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
            np.copyto(panel[:, top:], panel[:, top:].T, where=_ABOVE[: end - top, : end - top])

    count = shares(lower.size, 2**18)
    each(finish, [slice(i, None, count) for i in range(count)])
    return lower


def product_into(out: Array, X: Array, matrix: Array) -> None:
    """`out[...] = X @ matrix`, without a temporary where the library can."""
    if not isinstance(X, np.ndarray):
        out[...] = X @ matrix
        return
    tiled = matrix.shape[1] > 1 and X.size * matrix.shape[1] > SMALL_PRODUCT and reads_in_place()
    done = multiply_tiles(out, X, matrix) if tiled else 0
    np.matmul(X[done:], matrix, out=out[done:])


def product(X: Array, matrix: Array) -> Array:
    """`X @ matrix`, on our own threads: those of BLAS would spin on into the next step."""
    if not isinstance(X, np.ndarray):
        return X @ matrix
    if X.size * matrix.shape[1] <= SMALL_PRODUCT and X.dtype == matrix.dtype:
        return X @ matrix
    out = np.empty((len(X), matrix.shape[1]), matrix.dtype)
    count = min(shares(X.size * max(matrix.shape[1], 16), 1.2e7), max(len(X) // 256, 2))
    parts = spans(len(X), count - (count > 1 and count % 2))
    each(lambda rows: product_into(out[rows], X[rows], matrix), parts)
    return out
