"""Accept an estimator's input without copying it, and find the backend that should take it."""

import os
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import is_torch_array
from sklearn.utils.validation import check_is_fitted, validate_data

from pcabench.backends.placement import backend_and_place, own_place
from pcabench.backends.protocol import Backend
from pcabench.backends.registry import get_backend, usable_backend
from pcabench.data.sources.base import Source, source_bytes
from pcabench.data.sources.cluster import is_dask
from pcabench.data.sources.cluster.rows import SpreadRows
from pcabench.data.sources.lazy_rows import LazyRows, source_of
from pcabench.engine.project import Mapped
from pcabench.errors import InputError, NotFiniteError
from pcabench.estimators.lazy import one_row_like
from pcabench.runtime.arrays import (
    HOST,
    Array,
    Place,
    for_torch,
    host_dtype,
    is_sparse,
    off_device,
    to_host,
)
from pcabench.runtime.budget import KEPT_SHARE, fits
from pcabench.runtime.resources import Resources


def checked(estimator: Any, X: Any, *, fitting: bool, sparse: bool) -> Array:
    """`X` as a matrix in its own type and place.

    It is not scanned for NaN: the engine meets any in its sums, and raises then.
    """
    if isinstance(X, str | os.PathLike):
        from pcabench.io.load import open_rows

        X = open_rows(X)
    if _is_plain(X) and not hasattr(estimator, "feature_names_in_"):
        if fitting:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    if is_dask(X) and estimator.backend in ("auto", "dask"):
        validate_data(estimator, one_row_like(X), reset=fitting, skip_check_array=True)
        return SpreadRows(usable_backend("dask").upload(X))
    if isinstance(X, LazyRows):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        return X
    if own_place(X) is None:
        return validate_data(
            estimator,
            X,
            reset=fitting,
            accept_sparse="csr" if sparse else False,
            dtype="numeric",
            ensure_all_finite=False,
        )
    if X.ndim != 2 or 0 in X.shape or "complex" in str(X.dtype):
        shape = tuple(X.shape)
        raise InputError(f"X must be a real, non-empty matrix, not {X.dtype} of shape {shape}.")
    if is_torch_array(X):
        X = for_torch(X)
    validate_data(estimator, X, reset=fitting, skip_check_array=True)
    return X.tocsr() if is_sparse(X) else X


def _is_plain(X: Any) -> bool:
    """scikit-learn's own check takes longer than the product with a few rows."""
    return type(X) is np.ndarray and X.dtype.char in "fd" and X.ndim == 2 and X.size > 0


def need_fitted(estimator: Any) -> None:
    if not hasattr(estimator, "backend_"):
        check_is_fitted(estimator, "backend_")


def backend_for(name: str, X: Array, resources: Resources) -> tuple[Backend, Array]:
    """The named backend, or for "auto" our engine where `X` is; and `X` on its device."""
    if name == "auto" and isinstance(X, LazyRows):
        return get_backend("dask" if X.source.remote else "numpy", resources), X.source
    if name == "auto" and own_place(X) is None:
        return get_backend("numpy", resources), X
    backend = backend_and_place(name, X, resources)[0]
    # Another library's array goes by way of the host.
    own = own_place(X)
    placed = backend.admit(X if own and own.xp is backend.place.xp else off_device(X))
    if not backend.streams:  # not every library notices
        xp = Place.of(placed).xp
        if not bool(xp.all(xp.isfinite(placed.data if is_sparse(placed) else placed))):
            raise NotFiniteError
    return backend, placed


def source_for(name: str, X: Array) -> Source:
    """Rows to apply a fitted map to: where they are, unless a backend with a device was named.

    A cluster that was named reads files itself, but is not sent rows that are already here.
    """
    if is_torch_array(X) and X.device.type == "cpu" and name != "torch":
        X = to_host(X)
    if name != "auto" and own_place(X) is None:
        backend = get_backend(name)
        if backend.device == "gpu" or (backend.remote and isinstance(X, LazyRows)):
            X = backend.admit(X)
    return source_of(X)


def delivered(X: Array, rows: Mapped) -> Array:
    """Where the caller's `X` is. Rows from disk that would not fit in memory stay lazy."""
    if isinstance(X, LazyRows) and not fits(source_bytes(rows), KEPT_SHARE):
        return LazyRows(rows, result_dtype(X))
    if rows.streamed and not rows.place.is_host:  # the device has no room for them
        return beside(X, np.concatenate(list(rows.map(lambda block: to_host(block.X)))))
    return beside(X, rows.gather())


def beside(X: Array, result: Array) -> Array:
    """`result` where the caller's `X` is."""
    if (own := own_place(X)) is None:
        return to_host(result)
    return result if Place.of(result) == own else own.put(to_host(result))


def host_vector(values: Any) -> Any:
    return off_device(values.compute() if is_dask(values) else values)


def result_dtype(X: Array) -> Any:
    return HOST.work_dtype(host_dtype(X.dtype))


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    if isinstance(value, Real) and (float(value) > 0 or (or_zero and value == 0)):
        return float(value)
    raise InputError(f"{name} must be {'0 or more' if or_zero else 'above 0'}, not {value!r}.")
