"""Which backend takes an array that may be on a device already."""

from typing import Any

from array_api_compat import is_torch_array

from pcabench.backends.protocol import Backend
from pcabench.backends.registry import usable_backend
from pcabench.data.sources.cluster import is_dask
from pcabench.runtime.arrays import Place, on_device
from pcabench.runtime.resources import Resources


def own_place(X: Any) -> Place | None:
    """That of a tensor or of a CuPy matrix."""
    return Place.of(X) if on_device(X) else None


def backend_and_place(
    name: str, X: Any, resources: Resources | None = None
) -> tuple[Backend, Place]:
    """The named backend, or for "auto" our engine where `X` is; and the device to make active."""
    own = own_place(X)
    if name == "auto" and is_torch_array(X):
        name = "numpy" if X.device.type == "cpu" else "torch"
    elif name == "auto":
        on_gpu = own is not None or hasattr(X, "__cuda_array_interface__")
        name = "dask" if is_dask(X) else "cupy" if on_gpu else "numpy"
    backend = usable_backend(name, resources)
    if own is None or own.xp is not backend.place.xp:
        return backend, backend.place
    if is_torch_array(X):  # CuPy's backends follow the active device instead
        backend.place = own  # type: ignore[misc]
    return backend, own
