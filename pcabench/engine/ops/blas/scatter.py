"""The scatter of a block of rows, centred a few hundred rows at a time while they are cached."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Literal

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.ops.blas.fortran import add_lower_product
from pcabench.engine.ops.blas.tiles import TiledScatter, add_narrow_scatter, aligned
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import Array, HostArray, copy_into
from pcabench.runtime.threads import each, reads_in_place, shares

_SHORT_BUFFER = 256
_MIRROR_ROWS = 128
_ABOVE = ~np.tri(_MIRROR_ROWS, dtype=bool)


def unbuffered[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """To broadcast over rows shorter than its buffer, NumPy copies them into it, for no gain."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        with np.errstate():  # which also restores the buffer's size
            np.setbufsize(_SHORT_BUFFER)
            return function(*arguments, **options)

    return call


@unbuffered
def move_into(out: HostArray, X: HostArray, shift: HostArray) -> None:
    """`out[...] = X - shift`, in the type of `out`."""
    if X.dtype == np.float16:
        copy_into(out, X)
        X = out
    (rows, width), done = X.shape, 0
    if width <= tuned.NARROW and rows >= 512 and X.flags.c_contiguous and out.flags.c_contiguous:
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


def scatter(
    X: HostArray,
    shift: HostArray,
    weights: HostArray | None,
    *,
    diagonal: bool = False,
    tensor_cores: bool = False,
    only: HostArray | None = None,
) -> tuple[HostArray, HostArray]:
    """`only` may name the rows. Raises NotFiniteError, to spare the rest of a long pass."""
    dtype = shift.dtype
    roots = None if weights is None else np.sqrt(weights.astype(dtype))
    rows, width = len(X if only is None else only), X.shape[1]
    tiled = (
        width > tuned.NARROW
        and rows >= tuned.MIN_TILED_ROWS
        and X.strides[1] == X.itemsize
        and reads_in_place()
    )
    kind = TiledScatter if tiled else _Scatter
    second = _Squares(X, dtype) if diagonal else kind(X, dtype)
    total, ones = np.zeros(width), np.ones(second.rows, dtype)
    for start in range(0, rows, second.rows):
        span = slice(start, start + second.rows)
        part = X[span if only is None else only[span]]
        move_into(moved := second.room_for(part), part, shift)
        if roots is not None:
            moved *= roots[span, None]
        total += row_sum(ones[: len(moved)] if roots is None else roots[span], moved)
        second.add(moved)
    if not np.isfinite(total).all():
        raise NotFiniteError
    return total, second.result()


class _Scatter:
    """Adds up `X.T @ X` from a few hundred rows at a time, which are still in the cache."""

    def __init__(self, X: HostArray, dtype: Any) -> None:
        width = X.shape[1]
        values = max(tuned.MIN_MULTIPLIED // max(width, 32), tuned.HOST.cached_values)
        self.rows = min(len(X), max(tuned.SCATTER_ROWS, values // width // 512 * 512))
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
        self.rows = min(len(X), max(32, tuned.HOST.cached_values // X.shape[1]))
        self.room_for = partial(buffer_like, space=np.empty(self.rows * X.shape[1], dtype))
        self._ones, self._total = np.ones(self.rows, dtype), np.zeros(X.shape[1])

    def add(self, X: HostArray) -> None:
        self._total += row_sum(self._ones[: len(X)], np.square(X, out=X))

    def result(self) -> HostArray:
        return self._total


def symmetric(lower: HostArray, scale: Array, update: tuple[Array, Array] | None = None) -> Array:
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
