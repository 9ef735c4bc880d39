"""The few hot primitives that have a version for a particular kind of array."""

from typing import Any, Literal

import array_api_compat
import numpy as np
import scipy.linalg

from pcabench.data.arrays import Array, Place, is_sparse
from pcabench.data.threads import blas_architecture
from pcabench.engine.syrk import add_lower_product

# OpenBLAS's kernels that multiply small matrices where they lie.
_READS_IN_PLACE = ("skylakex", "cooperlake", "sapphirerapids")


def _tiling(outputs: int, X: Array) -> tuple[int, int]:
    """Rows and outputs a call for a thin product with `X`; no rows if one call is best.

    With few outputs, BLAS spends most of a large product repacking X. Small enough products
    avoid that on some processors. On the others, so does taking one output at a time from rows
    that stay in the cache.
    """
    if not isinstance(X, np.ndarray) or not 1 < outputs <= 16 or X.strides[1] != X.itemsize:
        return 0, outputs
    if blas_architecture() not in _READS_IN_PLACE:
        return (min(max(2**18 // X[0].nbytes, 8), len(X)) if outputs <= 3 else 0), 1
    rows = min(1200 // outputs, 1_000_000 // (outputs * X.shape[1])) // 16 * 16
    return (rows if X.shape[1] >= 32 and rows < len(X) else 0), outputs


def _tiles(table: Array, X: Array, rows: int, outputs: int) -> tuple[Array, Array, int]:
    """An outputs x rows table and `X` as stacks of tiles, and how many rows those hold."""
    count = len(X) // rows
    cut = count * rows
    stacked = table[:, :cut].reshape(-1, outputs, count, rows).transpose(2, 0, 1, 3)
    return stacked, X[:cut].reshape(count, 1, rows, -1), cut


def scores_into(out: Array, W: Array, X: Array) -> None:
    """`out[...] = W @ X.T`, for a `W` of few rows."""
    rows, outputs = _tiling(W.shape[0], X)
    if rows:
        stacked, tiles, cut = _tiles(out, X, rows, outputs)
        np.matmul(W.reshape(-1, outputs, W.shape[1]), tiles.mT, out=stacked)
        np.matmul(W, X[cut:].T, out=out[:, cut:])
    elif isinstance(X, np.ndarray):
        np.matmul(W, X.T, out=out)
    else:
        out[...] = (X @ W.T).T if is_sparse(X) else W @ X.T


def combine_rows(R: Array, X: Array) -> Array:
    """`R @ X`, for an `R` of few rows."""
    if isinstance(X, np.ndarray) and X.strides[0] == X.itemsize and X.strides[1] > X.itemsize:
        out = np.empty((len(R), X.shape[1]), np.result_type(R, X))
        scores_into(out, R, X.T)
        return out
    rows, outputs = _tiling(R.shape[0], X)
    if rows:
        stacked, tiles, cut = _tiles(R, X, rows, outputs)
        return (stacked @ tiles).sum(axis=0).reshape(len(R), -1) + R[:, cut:] @ X[cut:]
    return (X.T @ R.T).T if is_sparse(X) else R @ X


def scatter(
    X: Array, shift: Array, weights: Array | None, dtype: Any, xp: Any
) -> tuple[Array, Array]:
    """The weighted sum of the rows of `X - shift`, and the lower triangle of their scatter."""
    roots = None if weights is None else xp.sqrt(xp.astype(weights, dtype))
    if not isinstance(X, np.ndarray):
        moved = xp.astype(X, dtype, copy=False) - shift
        if roots is None:
            return xp.sum(moved, axis=0), moved.T @ moved
        moved *= roots[:, None]
        return roots @ moved, moved.T @ moved

    # A few hundred rows at a time are still in the cache when they are multiplied.
    rows, width = X.shape
    step = min(rows, max(448, 2**17 // width))
    order: Literal["C", "F"] = "F" if abs(X.strides[0]) < abs(X.strides[1]) else "C"
    buffer, ones = np.empty(step * width, dtype), np.ones(step, dtype)
    total, lower = np.zeros(width), np.zeros((width, width), dtype)
    for start in range(0, rows, step):
        part = X[start : start + step]
        moved = buffer[: part.size].reshape(part.shape, order=order)
        np.subtract(part, shift, out=moved, dtype=dtype)
        scale = ones[: len(part)] if roots is None else roots[start : start + step]
        if roots is not None:
            moved *= scale[:, None]
        total += scale @ moved
        add_lower_product(lower, moved)
    return total, lower


def eigh_float32(matrix: Array, xp: Any) -> tuple[Array, Array]:
    """All eigenpairs, ascending, in about half the time of float64."""
    rounded = xp.astype(matrix, xp.float32, copy=False)
    if isinstance(rounded, np.ndarray):  # NumPy would compute in float64 all the same
        return scipy.linalg.eigh(rounded.T, check_finite=False, driver="evd")
    return xp.linalg.eigh(rounded)


def inverses(stack: Array, xp: Any) -> Array:
    """Of a stack of positive definite matrices, which may be overwritten."""
    if not isinstance(stack, np.ndarray):
        return xp.linalg.inv(stack)
    factor, invert = scipy.linalg.get_lapack_funcs(["potrf", "trtri"], [stack])
    for matrix in stack:  # NumPy's own takes four times as long
        if factor(matrix.T, overwrite_a=True)[1] or invert(matrix.T, overwrite_c=True)[1]:
            matrix[...] = np.eye(len(matrix))
    return stack.mT @ stack


def largest(table: Array, count: int, xp: Any) -> Array:
    """The positions of each row's `count` largest values, in any order."""
    if _writes_in_place(table):
        return table.argpartition(table.shape[1] - count, axis=1)[:, -count:]
    return xp.argsort(table, axis=1)[:, -count:]


def product_into(out: Array, X: Array, matrix: Array) -> None:
    """`out[...] = X @ matrix`, without a temporary where the library can."""
    if isinstance(X, np.ndarray):
        np.matmul(X, matrix, out=out)
    else:
        out[...] = X @ matrix


def column_squares(X: Array, weights: Array, xp: Any) -> Array:
    """`weights @ X**2`."""
    return combine_rows(weights[None, :], X.multiply(X) if is_sparse(X) else xp.square(X))[0, :]


def _writes_in_place(x: Array) -> bool:
    return isinstance(x, np.ndarray) or array_api_compat.is_cupy_array(x)


def exp_in_place(x: Array, xp: Any) -> None:
    """Exponentiate shifted logits, keeping clear of subnormal numbers, which are very slow."""
    lowest = -50.0 if x.dtype == xp.float32 else -500.0
    if _writes_in_place(x):
        xp.exp(x.clip(lowest, None, out=x), out=x)
    else:
        x[...] = xp.exp(xp.clip(x, min=lowest))


class OwnClass:
    """Each row's own entry in a C-ordered classes x rows array."""

    def __init__(self, labels: Array, classes: int, place: Place) -> None:
        xp, rows = place.xp, labels.shape[0]
        self._xp = xp
        self._flat = xp.astype(labels, xp.int64) * rows + xp.arange(rows, device=place.device)
        # The standard has no scatter, so arrays without one go through a mask.
        self._mask = None
        if not _writes_in_place(labels):
            self._mask = xp.arange(classes, device=place.device)[:, None] == labels[None, :]

    def get(self, table: Array) -> Array:
        return self._xp.take(self._xp.reshape(table, (-1,)), self._flat)

    def set(self, table: Array, values: Array | float) -> None:
        if self._mask is None:
            table.reshape(-1)[self._flat] = values
        else:
            table[...] = self._xp.where(self._mask, values, table)


def class_totals(labels: Array, weights: Array | None, classes: int, place: Place) -> Array:
    """The weight, or the count, of each class."""
    xp = place.xp
    if _writes_in_place(labels):
        return xp.bincount(labels, weights, minlength=classes)
    member = xp.arange(classes, device=place.device)[:, None] == labels[None, :]
    return xp.sum(xp.astype(member, xp.float64) * (1.0 if weights is None else weights), axis=1)
