"""Products of many rows with a few vectors, at the speed at which the rows can be read."""

import numpy as np

from pcabench.engine.heuristics import SMALL_PRODUCT
from pcabench.runtime.arrays import Array
from pcabench.runtime.threads import each, reads_in_place, spans


def _tiling(outputs: int, X: Array) -> tuple[int, int]:
    """Rows and outputs a call for a thin product with `X`; no rows if one call is best.

    With few outputs, BLAS spends most of a large product repacking X. Small enough products
    avoid that on some processors. On the others, so does taking one output at a time from rows
    that stay in the cache.
    """
    if not 1 < outputs <= 16 or X.strides[1] != X.itemsize:
        return 0, outputs
    if X.shape[1] < 32 and outputs == 2:  # too narrow for any kernel of matrix products
        return min(2**18 // X[0].nbytes, len(X)), 1
    if not reads_in_place():
        return (min(max(2**18 // X[0].nbytes, 8), len(X)) if outputs <= 3 else 0), 1
    rows = min(1200 // outputs, SMALL_PRODUCT // (outputs * X.shape[1])) // 16 * 16
    return (rows if X.shape[1] >= 32 and rows < len(X) else 0), outputs


def _tiles(table: Array, X: Array, rows: int, outputs: int) -> tuple[Array, Array, int]:
    """An outputs x rows table and `X` as stacks of tiles, and how many rows those hold."""
    count = len(X) // rows
    cut = count * rows
    stacked = table[:, :cut].reshape(-1, outputs, count, rows).transpose(2, 0, 1, 3)
    return stacked, X[:cut].reshape(count, 1, rows, -1), cut


def _sparse_into(out: Array, W: Array, X: Array) -> None:
    """Threads share the outputs rather than the rows, so they have nothing to add up."""
    outputs = len(W)
    # SciPy's product with a few vectors at once is slower than with each of them by itself.
    groups = outputs if outputs <= 4 else 2 * -(-outputs // 48)

    def fill(span: slice) -> None:
        out[span] = (X @ W[span].T).T

    if X.nnz * outputs > 250_000:
        each(fill, spans(outputs, groups))
    else:
        for span in spans(outputs, groups):
            fill(span)


def _by_columns_into(out: Array, W: Array, X: Array) -> int:
    """The same saving for an `X` in Fortran order. Returns how many rows it has done."""
    rows = SMALL_PRODUCT // W.size // 64 * 64
    if not (
        1 < len(W) <= 16 and X.strides[0] == X.itemsize and 0 < rows < len(X) and reads_in_place()
    ):
        return 0
    stacked, tiles, cut = _tiles(out, X, rows, len(W))
    np.matmul(W, tiles.mT, out=stacked)
    return cut


def scores_into(out: Array, W: Array, X: Array) -> None:
    """`out[...] = W @ X.T`, for a `W` of few rows."""
    if not isinstance(X, np.ndarray):
        _sparse_into(out, W, X)
        return
    rows, outputs = _tiling(W.shape[0], X)
    if rows:
        stacked, tiles, cut = _tiles(out, X, rows, outputs)
        np.matmul(W.reshape(-1, outputs, W.shape[1]), tiles.mT, out=stacked)
    else:
        cut = _by_columns_into(out, W, X)
    np.matmul(W, X[cut:].T, out=out[:, cut:])


def combine_rows(R: Array, X: Array) -> Array:
    """`R @ X`, for an `R` of few rows."""
    if not isinstance(X, np.ndarray) or X.strides[0] == X.itemsize < X.strides[1]:
        out = np.empty((len(R), X.shape[1]), np.result_type(R.dtype, X.dtype))
        scores_into(out, R, X.T)
        return out
    rows, outputs = _tiling(R.shape[0], X)
    if rows:
        stacked, tiles, cut = _tiles(R, X, rows, outputs)
        return (stacked @ tiles).sum(axis=0).reshape(len(R), -1) + R[:, cut:] @ X[cut:]
    return R @ X
