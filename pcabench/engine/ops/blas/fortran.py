"""BLAS and LAPACK routines that work in place, callable from several threads at once.

NumPy lacks them, and SciPy's Python wrappers hold the GIL. SciPy also exports the plain
functions, which ctypes calls without it. Fortran sees each C-ordered array transposed.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import DTypeLike
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack

from pcabench.runtime.arrays import HostArray

_PREFIXES = {"f": "s", "d": "d"}


@cache
def _function(name: str) -> Callable[..., None]:
    module = cython_blas if name in cython_blas.__pyx_capi__ else cython_lapack
    exported = LowLevelCallable.from_cython(module, name)
    if not exported.signature.startswith("void (") or "int *" not in exported.signature:
        raise RuntimeError(f"SciPy's {name} has an unknown signature: {exported.signature}")
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    address = address_of(exported.function, exported.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * exported.signature.count("*"))(address)


def _call(name: str, like: HostArray, *arguments: bytes | int | HostArray) -> None:
    """The routine for the type of `like`."""
    pointers = [
        ctypes.byref(ctypes.c_int(x))
        if isinstance(x, int)
        else x
        if isinstance(x, bytes)
        else x.ctypes.data  # ctypes would turn an interrupt in its own conversion into an error
        for x in arguments
    ]
    _function(_PREFIXES[like.dtype.char] + name)(*pointers)


def _succeeds(name: str, like: HostArray, *arguments: bytes | int | HostArray) -> bool:
    _call(name, like, *arguments, info := np.zeros(1, np.intc))
    return not info[0]


def _order(square: HostArray) -> int:
    if not (
        square.flags.c_contiguous and square.flags.writeable and square.shape == square.T.shape
    ):
        raise ValueError("The matrix must be square, writable and in C order.")
    return len(square)


def add_lower_product(total: HostArray, X: HostArray) -> None:
    """Add `X.T @ X` to the lower triangle of the C-ordered `total`, in their common float type."""
    rows, width = X.shape
    if not (_order(total) == width and total.dtype == X.dtype and X.flags.forc):
        raise ValueError("The arrays must be contiguous and agree in width and type.")
    form, lead = (b"N", width) if X.flags.c_contiguous else (b"T", rows)
    one = np.ones(1, X.dtype)
    _call("syrk", X, b"U", form, width, rows, one, X, lead, one, total, width)


def factor_in_place(matrix: HostArray) -> bool:
    """Put Cholesky's factor in the lower triangle. False unless `matrix` is positive definite."""
    size = _order(matrix)
    return _succeeds("potrf", matrix, b"U", size, matrix, size)


def invert_lower_in_place(matrix: HostArray) -> bool:
    size = _order(matrix)
    return _succeeds("trtri", matrix, b"U", b"N", size, matrix, size)


class Tridiagonal:
    """A symmetric matrix as `Q T Q'`. Finding Q and solving T are then independent jobs."""

    def __init__(self, matrix: HostArray) -> None:
        """`matrix` is overwritten."""
        self._matrix, self._size = matrix, (size := _order(matrix))
        self.diagonal, self.beside, self._scales = np.zeros((3, size), matrix.dtype)
        self._work = work = np.empty(32 * size, matrix.dtype)
        parts = self.diagonal, self.beside, self._scales
        _succeeds("sytrd", matrix, b"L", size, matrix, size, *parts, work, len(work))

    def rotation(self) -> HostArray:
        """Q', which takes the place of the matrix, so it can be asked for only once."""
        matrix, size, work = self._matrix, self._size, self._work
        _succeeds("orgtr", matrix, b"L", size, matrix, size, self._scales, work, len(work))
        return matrix

    def eigenpairs(self, dtype: DTypeLike) -> tuple[HostArray, HostArray]:
        """Of T, ascending, with a vector to a row. They are found in `dtype`, and rounded."""
        size, values, beside = self._size, self.diagonal.astype(dtype), self.beside.astype(dtype)
        vectors = np.empty((size, size), values.dtype)
        work, places = (
            np.empty(1 + 4 * size + size**2, values.dtype),
            np.empty(3 + 5 * size, np.intc),
        )
        room = work, len(work), places, len(places)
        if not _succeeds("stedc", values, b"I", size, values, beside, vectors, size, *room):
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
        own = self.diagonal.dtype
        return values.astype(own, copy=False), vectors.astype(own, copy=False)
