"""Accept an estimator's input without copying it, and find the backend that should take it."""

from numbers import Real
from typing import Any

import array_api_compat
from sklearn.utils.validation import validate_data

from pcabench.backends.protocol import Backend
from pcabench.backends.registry import ENGINE_BACKENDS, get_backend, usable_backend
from pcabench.data.arrays import HOST, Array, Place, from_torch, is_sparse, to_host
from pcabench.data.source import ArraySource
from pcabench.errors import InputError, NotFiniteError


def on_gpu(X: Any) -> bool:
    return array_api_compat.is_cupy_array(getattr(X, "data", None) if is_sparse(X) else X)


def checked(estimator: Any, X: Any, *, fitting: bool, sparse: bool) -> Array:
    """`X` as a matrix in its own type and place.

    It is not scanned for NaN: the engine meets any in its sums, and raises then.
    """
    if not on_gpu(X):
        return validate_data(
            estimator,
            from_torch(X),
            reset=fitting,
            accept_sparse="csr" if sparse else False,
            dtype="numeric",
            ensure_all_finite=False,
        )
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise InputError(f"X must be a real, non-empty matrix, not {X.dtype} of shape {X.shape}.")
    validate_data(estimator, X, reset=fitting, skip_check_array=True)
    return X.tocsr() if is_sparse(X) else X


def backend_for(name: str, X: Array) -> tuple[Backend, Array]:
    """The named backend, or for "auto" our engine where `X` is; and `X` on its device."""
    if name == "auto":
        return get_backend("cupy" if on_gpu(X) else "numpy"), X
    backend = usable_backend(name)
    if name not in ENGINE_BACKENDS:  # not every library notices
        values = X.data if is_sparse(X) else X
        xp = Place.of(X).xp
        if not bool(xp.all(xp.isfinite(values))):
            raise NotFiniteError
    return backend, backend.upload(X.get() if backend.device == "cpu" and on_gpu(X) else X)


def source_for(name: str, X: Array) -> ArraySource:
    """Rows to apply a fitted map to: on the GPU if they are there or a GPU backend was named."""
    if name != "auto" and (backend := get_backend(name)).device == "gpu":
        X = backend.upload(X)
    return ArraySource(X)


def beside(X: Array, result: Array) -> Array:
    """`result` where the caller's `X` is."""
    return result if on_gpu(X) else to_host(result)


def host_vector(values: Any) -> Any:
    return to_host(values) if on_gpu(values) else from_torch(values)


def result_dtype(X: Array) -> Any:
    return HOST.work_dtype(X.dtype)


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    if isinstance(value, Real) and (float(value) > 0 or (or_zero and value == 0)):
        return float(value)
    raise InputError(f"{name} must be {'0 or more' if or_zero else 'above 0'}, not {value!r}.")
