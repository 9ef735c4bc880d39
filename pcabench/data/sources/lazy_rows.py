"""A source that users can index like a matrix, and the way back from a matrix to a source."""

from typing import Any

import numpy as np

from pcabench.data.sources.base import ArraySource, Block, Source
from pcabench.runtime.arrays import Array, HostArray, to_host
from pcabench.runtime.budget import need_memory


class LazyRows:
    """A read-only matrix whose rows are read, or computed, only when they are asked for."""

    ndim = 2

    def __init__(self, source: Source, dtype: Any) -> None:
        self.source, self.shape, self.dtype = source, source.shape, np.dtype(dtype)
        self.itemsize: int = self.dtype.itemsize
        self.nbytes = self.shape[0] * self.shape[1] * self.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape[0]:,} x {self.shape[1]:,} {self.dtype})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.asarray(to_host(self[:]), dtype)

    def __getitem__(self, index: Any) -> HostArray:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        if isinstance(rows, slice):
            span = range(len(self))[rows]
            wanted = np.arange(span.start, span.stop, span.step)
        else:
            wanted = np.arange(len(self))[rows]
        need_memory(wanted.size * self.shape[1] * self.itemsize, f"Holding {wanted.size:,} rows")
        if wanted.ndim == 1 and (np.diff(wanted) > 0).all():
            found = to_host(self.source.select(wanted).gather())
        else:
            distinct, places = np.unique(wanted, return_inverse=True)
            found = to_host(self.source.select(distinct).gather())[places]
        return found[(..., *columns)]


class DeviceRows(LazyRows):
    """A matrix in a device's memory. `dtype` is the type that its rows have on the host."""

    def __init__(self, X: Array, dtype: Any) -> None:
        super().__init__(ArraySource(X), dtype)

    def __getitem__(self, rows: slice | HostArray) -> Array:
        """These rows, still on the device."""
        return Block(self.source.resident()).take(rows, 0).X


def source_of(X: Array | Source) -> Source:
    if isinstance(X, LazyRows):
        return X.source
    return X if isinstance(X, Source) else ArraySource(X)
