"""A fitted estimator answers where its input is: lazily for Dask, or on a device."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, cast

import numpy as np

from pcabench.backends.placement import own_place
from pcabench.data.sources.cluster import is_dask
from pcabench.runtime.arrays import HOST, Array, HostArray, off_device
from pcabench.runtime.interrupts import interruptible


def on_its_device[F: Callable[..., Any]](method: F) -> F:
    """Make the device of the argument `X` the active one."""

    @wraps(method)
    def apply(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        with (own_place(X) or HOST).active():
            return method(self, X, *arguments, **options)

    return cast(F, interruptible(apply))


def where_it_is(method: Callable[[Any, Any], Array]) -> Callable[..., Array]:
    placed = on_its_device(method)

    @wraps(method)
    def apply(self: Any, X: Any) -> Array:
        if type(X) is np.ndarray:
            return method(self, X)
        if not is_dask(X):
            return placed(self, X)
        from pcabench.data.sources.cluster.chunks import as_matrix, map_rows

        # A copy, so that fitting again does not change an answer that is yet to be computed.
        fitted = copy(self).set_params(backend="auto")
        like = _applied(fitted, method.__name__, one_row_like(X))  # a wrong width is refused now
        vars(fitted).pop("feature_names_in_", None)
        return map_rows(partial(_applied, fitted, method.__name__), as_matrix(X), like)

    return interruptible(apply)


def one_row_like(X: Any) -> Any:
    """Stands in for a Dask array or data frame where its width, type and names are checked."""
    import pandas as pd

    from pcabench.data.sources.cluster.chunks import as_matrix

    matrix = as_matrix(X)
    row = np.zeros((1, matrix.shape[1]), matrix.dtype)
    return pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row


def _applied(estimator: Any, method: str, rows: Array) -> HostArray:
    return np.asarray(off_device(getattr(estimator, method)(rows)))
