"""The one way onto a device, so that no backend on a card is flattered by its upload."""

from collections.abc import Iterator

import numpy as np

from pcabench.backends.protocol import Backend
from pcabench.data.sources.base import ArraySource, Block, Source
from pcabench.data.sources.staged import StagedSource
from pcabench.runtime.arrays import Array, HostArray
from pcabench.runtime.threads import each

_SMALL_BYTES = 2**23
# One thread copies far more slowly than the bus carries, so each takes this much at a time.
_BYTES_A_THREAD = 2**22


class DeviceBackend(Backend):
    def uploads(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Host blocks on the device, each sent while the next is being read."""
        raise NotImplementedError

    def staged(self, source: Source) -> Source:
        """Host rows as a source that uploads them on each pass."""
        return StagedSource(source, self.place, self.uploads)

    def send(self, X: Array) -> Array:
        """Upload in the stored type, which for float16 is half the bytes."""
        if isinstance(X, np.ndarray) and X.nbytes > _SMALL_BYTES:
            return self.staged(ArraySource(X)).gather()
        return self.place.put(X)

    def upload(self, X: Array) -> Array:
        return super().upload(self.send(X))


def copy_in_parallel(target: HostArray, rows: HostArray) -> None:
    count = max(1, rows.nbytes // _BYTES_A_THREAD)
    pairs = list(zip(np.array_split(target, count), np.array_split(rows, count), strict=True))
    each(lambda pair: np.copyto(*pair), pairs)
