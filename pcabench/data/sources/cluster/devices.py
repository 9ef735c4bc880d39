"""Let a GPU worker run a function that a client without a GPU wrote for NumPy.

The engine's functions name their device only through the arrays, types and `Place` that they
hold. A copy with those exchanged is the function that the cupy backend would have made.
"""

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import array_api_compat
import cloudpickle
import numpy as np
from distributed import get_worker

from pcabench.runtime.arrays import HOST, Place, to_host


def has_gpu(worker: Any) -> bool:
    """Whether dask-cuda started this worker, which then sees its own card first."""
    return any(type(each).__module__.startswith("dask_cuda.") for each in worker.plugins.values())


def worker_place() -> Place:
    if not has_gpu(get_worker()):
        return HOST
    import cupy

    return Place.of(cupy.empty(0))


def to_device[T](value: T, place: Place) -> T:
    """`value` with its real arrays, types and places made for `place`."""
    return value if place.is_host else _exchanged(value, partial(_onto, place))


def to_numpy[T](value: T, place: Place) -> T:
    """`value` with its arrays, which are at `place`, as NumPy."""
    return value if place.is_host else _exchanged(value, _onto_host)


def _onto(place: Place, item: Any) -> Any:
    if isinstance(item, np.ndarray):  # labels and row numbers are for use on the host
        return place.put(item) if item.dtype.kind == "f" else item
    if isinstance(item, np.generic):
        return item.item()
    if isinstance(item, np.dtype) or (isinstance(item, type) and issubclass(item, np.generic)):
        return getattr(place.xp, np.dtype(item).name)
    return place if isinstance(item, Place) else None


def _onto_host(item: Any) -> Any:
    if isinstance(item, np.ndarray | np.generic):
        return item
    return to_host(item) if array_api_compat.is_array_api_obj(item) else None


def _exchanged[T](value: T, exchange: Callable[[Any], Any]) -> T:
    """A deep copy, closures included, with each item for which `exchange` has another replaced."""
    others: list[Any] = []

    class Out(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            if (other := exchange(item)) is None:
                return None
            others.append(other)
            return len(others) - 1

    class In(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return others[position]

    buffer = io.BytesIO()
    Out(buffer).dump(value)
    buffer.seek(0)
    return In(buffer).load()
