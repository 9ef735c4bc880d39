"""What kind of array this is, where it lives, and how to bring it to the host."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import array_api_compat
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array of any array API library, or a SciPy or CuPy sparse matrix."""
HostArray: TypeAlias = NDArray[Any]

# Values to convert at a time: few enough to stay in the cache, enough to repay five calls.
_HALF_CHUNK = 2**17


def is_sparse(X: Array) -> bool:
    if isinstance(X, np.ndarray):
        return False
    # A matrix cannot be sparse unless its library is loaded, so nothing is imported to ask.
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(module.issparse(X) for module in modules if hasattr(module, "issparse") and module)


def to_host(x: Array) -> HostArray:
    """The array as NumPy; the one place where a dense array leaves its device."""
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    if array_api_compat.is_cupy_array(x):
        return x.get()
    return np.from_dlpack(x, device="cpu", copy=True)


def from_torch(x: Any) -> Any:
    """A torch tensor as NumPy, shared where it can be. Anything else is returned as it is."""
    if not array_api_compat.is_torch_array(x):
        return x
    x = x.detach().to_dense()
    unknown_to_numpy = str(x.dtype).startswith(("torch.bfloat16", "torch.float8"))
    return (x.float() if unknown_to_numpy else x).numpy(force=True)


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

    def put(self, x: Array, dtype: Any = None) -> Array:
        """A host array on this device."""
        array = self.xp.asarray(x, device=self.device)
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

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
        """float32 where that holds every value of `dtype` exactly, otherwise float64."""
        return _work_dtype(self.xp, dtype)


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
