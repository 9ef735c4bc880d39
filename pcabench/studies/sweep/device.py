"""Where a sweep runs, and how its rows get there: once, or not at all if they are there."""

from dataclasses import replace
from typing import Any

from array_api_compat import is_array_api_obj, is_torch_array

from pcabench.backends.device import DeviceBackend
from pcabench.backends.protocol import Backend
from pcabench.data.dataset import Dataset
from pcabench.data.limits import check_width
from pcabench.data.sources.base import Source
from pcabench.data.sources.cluster import is_dask
from pcabench.data.sources.lazy_rows import DeviceRows
from pcabench.runtime.arrays import HOST, Place, host_dtype, is_sparse
from pcabench.runtime.budget import fits
from pcabench.selection.prepared import Prepared

# Of the device's memory to spare. The rest then has room for all scores of the training rows.
_UPLOADED_SHARE = 0.3


def left_in_place(X: Any, backend: Backend) -> Any:
    """A dense matrix on the backend's device as a data set that stays there; otherwise `X`."""
    if not (isinstance(backend, DeviceBackend) and is_array_api_obj(X)) or is_dask(X):
        return X
    if (place := Place.of(X)) != backend.place or X.ndim != 2 or 0 in X.shape:
        return X
    if is_torch_array(X):
        if X.is_complex() or X.dtype in (place.xp.uint16, place.xp.uint32, place.xp.uint64):
            return X  # the host refuses the first, and converts the others
        X = X.detach().to_dense()
    if (dtype := host_dtype(X.dtype)).kind not in "biuf":
        return X
    check_width(X.shape[1], "array")
    return Dataset(DeviceRows(place.cast(X, getattr(place.xp, dtype.name)), dtype))


def uploaded(prepared: Prepared, backend: Backend) -> Prepared:
    """With its rows on the backend's device, if they fit and every fold has the same."""
    X = prepared.data.X
    if not isinstance(backend, DeviceBackend) or isinstance(X, DeviceRows) or is_sparse(X):
        return prepared
    size = X.shape[0] * X.shape[1] * HOST.work_dtype(X.dtype)().itemsize
    if prepared.learner is not None or not fits(size, _UPLOADED_SHARE, backend.spare_bytes):
        return prepared
    held = backend.admit(X)
    rows = DeviceRows(held.gather() if isinstance(held, Source) else held, X.dtype)
    return replace(prepared, data=replace(prepared.data, X=rows), known_splits=prepared.splits)
