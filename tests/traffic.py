"""Count what crosses between the host and array-api-strict's devices, which NumPy cannot read."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from pcabench.backends.engine import DeviceEngine
from pcabench.runtime.arrays import Place, host_dtype

_READS = ("__dlpack__", "__float__", "__int__", "__bool__", "__index__")


def strict_place(device="device1"):
    xp = pytest.importorskip("array_api_strict")
    return Place.of(xp.zeros(1, device=xp.Device(device)))


class StrictBackend(DeviceEngine):
    """The engine as the backends `cupy` and `torch` run it, on a strict device."""

    name = "strict"

    def __init__(self, device="device1"):
        self._place = strict_place(device)

    @property
    def place(self):
        return self._place

    def uploads(self, blocks):
        return (replace(block, X=self.place.put(block.X)) for block in blocks)


@dataclass
class Traffic:
    """The bytes of each transfer. The host waits for the device once for each download."""

    uploads: list[int] = field(default_factory=list)
    downloads: list[int] = field(default_factory=list)

    @property
    def waits(self):
        return len(self.downloads)

    def __str__(self):
        up, down = self.uploads, self.downloads
        return f"{len(up):,} uploads of {sum(up):,} B, {len(down):,} waits for {sum(down):,} B"


@contextmanager
def counting():
    """The `Traffic` of this block. Reading a single value counts as a download."""
    xp, traffic = pytest.importorskip("array_api_strict"), Traffic()
    kind, asarray = type(xp.zeros(1)), xp.asarray

    def size(x):
        return math.prod(x.shape) * host_dtype(x.dtype).itemsize

    def uploading(given, **options):
        made = asarray(given, **options)
        if isinstance(given, np.ndarray | list | tuple) and made.device != xp.Device("CPU_DEVICE"):
            traffic.uploads.append(size(made))
        return made

    def reading(method):
        def read(x, *arguments, **options):
            traffic.downloads.append(size(x))
            return method(x, *arguments, **options)

        return read

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xp, "asarray", uploading)
        for name in _READS:
            patch.setattr(kind, name, reading(getattr(kind, name)))
        yield traffic
