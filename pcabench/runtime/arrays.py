"""What kind of array this is, where it lives, and how to bring it to the host."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import array_api_compat
import numpy as np
from numpy.typing import NDArray

from pcabench.runtime.interrupts import Undo

type Array = Any
"""An array of any array API library, or a SciPy or CuPy sparse matrix."""
type HostArray = NDArray[Any]

# Values to convert at a time: few enough to stay in the cache, enough to repay five calls.
_HALF_CHUNK = 2**17


def is_sparse(X: Array) -> bool:
    if isinstance(X, np.ndarray):
        return False
    # A matrix cannot be sparse unless its library is loaded, so nothing is imported to ask.
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(module.issparse(X) for module in modules if hasattr(module, "issparse") and module)


def to_host(x: Array) -> HostArray:
    """The array as NumPy, shared where it can be; the one place where it leaves its device."""
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    if array_api_compat.is_cupy_array(x):
        return x.get()
    if array_api_compat.is_torch_array(x):
        x = x.detach().to_dense()
        return (x.float() if _unknown_to_numpy(x.dtype) else x).numpy(force=True)
    return np.from_dlpack(x, device="cpu", copy=True)


def on_device(X: Any) -> bool:
    """Whether it is a tensor, or a dense or sparse CuPy matrix."""
    stored = getattr(X, "data", None) if is_sparse(X) else X
    return array_api_compat.is_torch_array(X) or array_api_compat.is_cupy_array(stored)


def off_device(X: Any) -> Any:
    """What is `on_device` as a NumPy or SciPy array, and anything else as it is."""
    if not on_device(X):
        return X
    return X.get() if is_sparse(X) else to_host(X)


def for_torch(X: Array) -> Array:
    """A tensor or host array as torch can compute on it: dense, and outside autograd.

    torch has few kernels for unsigned types beyond uint8, so those become floats.
    """
    X = X.detach().to_dense() if array_api_compat.is_torch_array(X) else X
    place = Place.of(X)
    if place.xp.isdtype(X.dtype, "unsigned integer") and X.itemsize > 1:
        return place.cast(X, place.work_dtype(X.dtype))
    return X


def fetch(arrays: Sequence[Array]) -> list[HostArray]:
    """Bring arrays of one type to the host in one transfer, and so with one wait."""
    if isinstance(arrays[0], np.ndarray | np.generic):
        return list(arrays)
    xp = Place.of(arrays[0]).xp
    packed = to_host(xp.concat([xp.reshape(x, (-1,)) for x in arrays]))
    parts = np.split(packed, np.cumsum([math.prod(x.shape) for x in arrays[:-1]], dtype=int))
    return [part.reshape(tuple(x.shape)) for part, x in zip(parts, arrays, strict=True)]


def _unknown_to_numpy(dtype: Any) -> bool:
    return str(dtype).startswith(("torch.bfloat16", "torch.float8"))


def host_dtype(dtype: Any) -> np.dtype[Any]:
    """The type that `to_host` gives for an array of any library's `dtype`."""
    if isinstance(dtype, np.dtype | type):
        return np.dtype(dtype)
    return np.dtype("float32" if _unknown_to_numpy(dtype) else str(dtype).rpartition(".")[2])


def copy_into(out: HostArray, X: HostArray) -> None:
    """`out[...] = X`, five times as fast where float16 rows become float32."""
    if X.dtype != np.float16 or out.dtype != np.float32 or X.ndim != 2 or X.size < 4096:
        out[...] = X
        return
    if abs(X.strides[0]) < abs(X.strides[1]):
        out, X = out.T, X.T
    step = max(1, _HALF_CHUNK // X.shape[1])
    for start in range(0, len(X), step):
        half, single = X[start : start + step], out[start : start + step]
        signed, bits = half.view(np.int16), single.view(np.int32)
        if signed.max() >= 0x7C00 or half.view(np.uint16).max() >= 0xFC00:  # infinity or NaN
            single[...] = half
            continue
        # Move sign, exponent and fraction to their places, then correct the exponent's bias.
        bits[...] = signed
        bits <<= 13
        bits &= ~0x70000000
        single *= 2.0**112


@dataclass(frozen=True)
class Place:
    """An array namespace and a device in it."""

    xp: Any
    device: Any

    @classmethod
    def of(cls, X: Array) -> "Place":
        dense = X.data if is_sparse(X) else X
        if isinstance(dense, np.ndarray):
            return HOST
        return cls(array_api_compat.array_namespace(dense), array_api_compat.device(dense))

    @property
    def is_host(self) -> bool:
        return self.xp is np

    @property
    def wide(self) -> "Place":
        """Where sums and small matrices are kept in float64: here, or else on the host."""
        return self if self.xp is np or _has_float64(self) else HOST

    @property
    def widest(self) -> Any:
        """float64, or float32 on a device that lacks it."""
        return self.xp.float64 if self.wide is self else self.xp.float32

    def widen(self, x: Array, *, copy: bool = False) -> Array:
        """An array of this place in float64, at `wide`."""
        if (wide := self.wide).is_host:
            return to_host(x).astype(np.float64, copy=copy)
        return wide.xp.astype(x, wide.xp.float64, copy=copy)

    def put(self, x: Array, dtype: Any = None) -> Array:
        """An array of the host or of this place, here. A device without float64 rounds it."""
        if self.xp is np:
            return np.asarray(to_host(x) if array_api_compat.is_array_api_obj(x) else x, dtype)
        if isinstance(x, np.ndarray):
            if dtype is None and x.dtype == np.float64 and self.wide.is_host:
                dtype = self.xp.float32
            x = x if dtype is None else x.astype(host_dtype(dtype), copy=False)
            if array_api_compat.is_torch_namespace(self.xp):  # it shares memory on its own terms
                plain = x.flags.writeable and x.dtype.isnative and min(x.strides, default=0) >= 0
                x = x if plain else x.astype(x.dtype.newbyteorder("="))
        return self.xp.asarray(x, dtype=dtype, device=self.device)

    @contextmanager
    def active(self, *, tf32: bool = False) -> Iterator[None]:
        """Make new arrays on this device, and multiply float32 in full unless `tf32` is allowed.

        Programs that train networks often leave torch's products at a lower precision.
        """
        if array_api_compat.is_cupy_namespace(self.xp):
            with self.xp.cuda.Device(self.device.id):
                yield
        elif array_api_compat.is_torch_namespace(self.xp):
            import torch

            kind = self.device.type
            products = (torch.backends.mkldnn if kind == "cpu" else torch.backends.cuda).matmul
            before, wanted = products.fp32_precision, "tf32" if tf32 and kind != "cpu" else "ieee"
            changed = before.replace("none", "ieee") != wanted
            autocast = torch.is_autocast_enabled(kind)

            def restore() -> None:
                torch.set_autocast_enabled(kind, autocast)
                if changed:
                    products.fp32_precision = before

            with Undo(restore):
                torch.set_autocast_enabled(kind, False)
                if changed:
                    products.fp32_precision = wanted
                yield
        else:
            yield

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = None) -> Array:
        dtype = self.xp.float64 if dtype is None else dtype
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.xp.float64, device=self.device)

    def cast(self, X: Array, dtype: Any) -> Array:
        """Dense or sparse `X` in `dtype`, copied only if the type differs."""
        if X.dtype == dtype:
            return X
        if isinstance(X, np.ndarray):
            copy_into(out := np.empty_like(X, dtype, subok=False), X)
            return out
        return X.astype(dtype) if is_sparse(X) else self.xp.astype(X, dtype)

    def work_dtype(self, dtype: Any) -> Any:
        """float32 where that holds every value of `dtype` exactly, or is all there is."""
        return _work_dtype(self.xp, dtype) if self.wide is self else self.xp.float32


_float64_on: dict[tuple[Any, str], bool] = {}


def _has_float64(place: Place) -> bool:
    xp, name = place.xp, str(place.device)
    if (xp, name) not in _float64_on:  # not every library's devices can be hashed
        kinds = xp.__array_namespace_info__().dtypes(device=place.device, kind="real floating")
        _float64_on[xp, name] = "float64" in kinds
    return _float64_on[xp, name]


@cache
def _work_dtype(xp: Any, dtype: Any) -> Any:
    if xp.isdtype(dtype, "bool"):
        return xp.float32
    if xp.isdtype(dtype, "integral"):
        return xp.float32 if xp.iinfo(dtype).bits <= 16 else xp.float64
    return xp.float32 if xp.finfo(dtype).bits <= 32 else xp.float64


@cache
def epsilon(xp: Any, dtype: Any) -> float:
    """The relative rounding error of values of this type. Integers count as float64."""
    return float(xp.finfo(dtype if xp.isdtype(dtype, "real floating") else xp.float64).eps)


HOST = Place(np, "cpu")
