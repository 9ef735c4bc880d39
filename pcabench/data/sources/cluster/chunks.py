"""Dask arrays as the user gives them, and lazy maps over their rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import array_api_compat
import numpy as np
from dask.array.utils import meta_from_array

from pcabench.errors import InputError, UnsupportedError
from pcabench.runtime.arrays import Array


def as_matrix(X: Any) -> Any:
    """A Dask array or data frame as a Dask matrix of numbers. Nothing is computed."""
    X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    if X.ndim != 2 or 0 in X.shape or math.isnan(X.shape[1]) or X.dtype.kind not in "biuf":
        raise InputError(
            f"X must be a real, non-empty matrix of known width, not {X.dtype} of shape {X.shape}."
        )
    chunk = meta_from_array(X)
    if not (type(chunk) in (np.ndarray, np.memmap) or array_api_compat.is_cupy_array(chunk)):
        raise UnsupportedError(
            f"A Dask array's chunks must be dense NumPy or CuPy arrays, not {type(chunk).__name__}."
        )
    return X


def in_whole_rows(X: Any) -> Any:
    """With one chunk across, and shorter chunks where that would make them too large."""
    if X.numblocks[1] == 1:
        return X
    tall = max(X.chunks[0]) * X.shape[1] * X.itemsize > 2**28  # never, if the sizes are unknown
    return X.rechunk({0: "auto", 1: -1} if tall else {1: -1}, method="tasks")


def map_rows(function: Callable[[Array], Array], X: Any, like: Array) -> Any:
    """`function` of each chunk's rows, as a lazy array. `like` is its result for one row."""
    X, empty = in_whole_rows(X), like[:0]
    return X.map_blocks(
        partial(_unless_empty, function, empty),
        chunks=(X.chunks[0], *like.shape[1:]),
        drop_axis=[1] if like.ndim == 1 else [],
        meta=empty,
    )


def _unless_empty(function: Callable[[Array], Array], empty: Array, chunk: Array) -> Array:
    return function(chunk) if len(chunk) else empty
