"""The few hot primitives that have a version for a particular kind of array."""

from typing import Any, Literal

import numpy as np
import scipy.linalg

from pcabench.data.arrays import Array, copy_into, is_sparse
from pcabench.engine.syrk import add_lower_product
from pcabench.engine.thin import combine_rows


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
        if part.dtype == np.float16:
            copy_into(moved, part)
            part = moved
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


def product_into(out: Array, X: Array, matrix: Array) -> None:
    """`out[...] = X @ matrix`, without a temporary where the library can."""
    if isinstance(X, np.ndarray):
        np.matmul(X, matrix, out=out)
    else:
        out[...] = X @ matrix


def column_squares(X: Array, weights: Array, xp: Any) -> Array:
    """`weights @ X**2`."""
    return combine_rows(weights[None, :], X.multiply(X) if is_sparse(X) else xp.square(X))[0, :]
