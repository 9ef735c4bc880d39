"""BLAS's accumulating symmetric product, callable from several threads at once.

NumPy's product cannot accumulate and mirrors its triangle on every call, and SciPy's Python
wrapper holds the GIL. SciPy also exports the plain function, which ctypes calls without it.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas

from pcabench.data.arrays import HostArray


@cache
def _function(name: str) -> Callable[..., None]:
    exported = LowLevelCallable.from_cython(cython_blas, name)
    if not exported.signature.startswith("void (char *, char *, int *, int *"):
        raise RuntimeError(f"SciPy's {name} has an unknown signature: {exported.signature}")
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    address = address_of(exported.function, exported.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def add_lower_product(total: HostArray, X: HostArray) -> None:
    """Add `X.T @ X` to the lower triangle of the C-ordered `total`, in their common float type."""
    rows, width = X.shape
    by_rows = X.flags.c_contiguous
    fits = total.shape == (width, width) and total.dtype == X.dtype and total.flags.c_contiguous
    if not (fits and X.flags.forc):
        raise ValueError("The arrays must be contiguous and agree in width and type.")
    one = np.ones(1, X.dtype)
    n, k, lead = (ctypes.byref(ctypes.c_int(v)) for v in (width, rows, width if by_rows else rows))
    syrk = _function({"f": "ssyrk", "d": "dsyrk"}[X.dtype.char])
    # Fortran sees each C-ordered array transposed.
    syrk(
        b"U",
        b"N" if by_rows else b"T",
        n,
        k,
        one.ctypes,
        X.ctypes,
        lead,
        one.ctypes,
        total.ctypes,
        n,
    )
