"""The backends by name: ours, and any that other packages add through an entry point."""

from functools import cache
from importlib import metadata
from pkgutil import resolve_name

from pcabench.backends.protocol import Backend
from pcabench.errors import InputError, UnavailableError
from pcabench.extras import install_command
from pcabench.runtime.resources import Resources

ENTRY_POINT_GROUP = "pcabench.backends"
_BUILT_IN = {
    "numpy": "pcabench.backends.engine:NumpyBackend",
    "sklearn": "pcabench.backends.sklearn:SklearnBackend",
    "sklearnex": "pcabench.backends.sklearnex:SklearnexBackend",
    "faiss": "pcabench.backends.faiss:FaissBackend",
    "cupy": "pcabench.backends.cupy:CupyBackend",
    "cuml": "pcabench.backends.cuml:CumlBackend",
    "cuml-incremental": "pcabench.backends.cuml_incremental:CumlIncrementalBackend",
    "sklearn-cupy": "pcabench.backends.sklearn_cupy:SklearnCupyBackend",
    "torch": "pcabench.backends.torch:TorchBackend",
    "torch-linalg": "pcabench.backends.torch_linalg:TorchLinalgBackend",
    "dask": "pcabench.backends.dask:DaskBackend",
}

_resolve = cache(resolve_name)


def _targets() -> dict[str, str]:
    added = {point.name: point.value for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}
    return _BUILT_IN | {name: added[name] for name in sorted(added) if name not in _BUILT_IN}


def backend_names() -> list[str]:
    return list(_targets())


def get_backend(name: str, resources: Resources | None = None) -> Backend:
    """The backend of this name, whether or not it can run here."""
    target = _BUILT_IN.get(name) or _targets().get(name)
    if target is None:
        raise InputError(f"There is no backend {name!r}. Choose from {', '.join(backend_names())}.")
    try:
        backend: Backend = _resolve(target)()
    except (ImportError, AttributeError) as error:
        raise UnavailableError(f"The backend {name} does not load: {error}.") from error
    if resources is not None:
        backend.resources = resources
    return backend


def usable_backend(name: str, resources: Resources | None = None) -> Backend:
    """The backend of this name, or an error that says how to get it."""
    backend = get_backend(name, resources)
    if reason := backend.why_unavailable():
        cure = f" Install it with: {install_command(backend.extra)}" if backend.extra else ""
        raise UnavailableError(f"The backend {name} cannot run here: {reason}.{cure}")
    return backend
