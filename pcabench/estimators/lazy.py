"""A fitted estimator answers a Dask array with a lazy Dask array."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any

import array_api_compat
import numpy as np

from pcabench.data.arrays import Array, HostArray
from pcabench.data.cluster import is_dask


def lazy_for_dask(method: Callable[[Any, Any], Array]) -> Callable[..., Array]:
    @wraps(method)
    def apply(self: Any, X: Any) -> Array:
        if not is_dask(X):
            return method(self, X)
        from pcabench.data.cluster.chunks import as_matrix, map_rows

        # A copy, so that fitting again does not change an answer that is yet to be computed.
        fitted = copy(self).set_params(backend="auto")
        like = _applied(fitted, method.__name__, one_row_like(X))  # a wrong width is refused now
        vars(fitted).pop("feature_names_in_", None)
        return map_rows(partial(_applied, fitted, method.__name__), as_matrix(X), like)

    return apply


def one_row_like(X: Any) -> Any:
    """Stands in for a Dask array or data frame where its width, type and names are checked."""
    import pandas as pd

    from pcabench.data.cluster.chunks import as_matrix

    matrix = as_matrix(X)
    row = np.zeros((1, matrix.shape[1]), matrix.dtype)
    return pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row


def _applied(estimator: Any, method: str, rows: Array) -> HostArray:
    result = getattr(estimator, method)(rows)
    return result.get() if array_api_compat.is_cupy_array(result) else np.asarray(result)
