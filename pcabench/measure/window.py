"""Memory shared with a worker, which carries arrays faster than a socket does."""

import mmap
import os
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

WINDOW_BYTES = 2**23


class Window:
    """It holds one array at a time, so the receiver copies that before it sends anything."""

    def __init__(self, descriptor: int | None = None) -> None:
        """A new one, or that of the parent process under the same file descriptor."""
        self.descriptor = _new_file() if descriptor is None else descriptor
        self._memory = mmap.mmap(self.descriptor, WINDOW_BYTES)

    def pack(self, value: object) -> object:
        """What to pickle in place of `value`, so that unpickling gives it.

        That calls only NumPy and mmap, so the worker of any version of pcabench can read it.
        """
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return value
        if not 0 < value.nbytes <= WINDOW_BYTES:
            return value
        np.ndarray(value.shape, value.dtype, self._memory)[...] = value
        memory = _Call(mmap.mmap, self.descriptor, value.nbytes)
        return _Call(np.ndarray, value.shape, value.dtype.str, memory)

    def close(self) -> None:
        if not self._memory.closed:
            self._memory.close()
            os.close(self.descriptor)


class _Call:
    """Unpickles as the result of the call."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        return self._call


def _new_file() -> int:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("pcabench")
    else:
        descriptor, name = tempfile.mkstemp()
        os.unlink(name)  # noqa: PTH108
    os.ftruncate(descriptor, WINDOW_BYTES)
    return descriptor
