"""Rows that a device computes on but cannot hold: each pass uploads them block by block."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pcabench.data.sources.base import DEFAULT_BLOCK_ROWS, Block, Source, itself
from pcabench.data.sources.scanned import ScannedSource
from pcabench.runtime.arrays import HostArray, Place

type Uploader = Callable[[Iterator[Block]], Iterator[Block]]

_BLOCK_VALUES = 2**24


class StagedSource(ScannedSource):
    streamed = True

    def __init__(self, host: Source, place: Place, uploader: Uploader | None = None) -> None:
        """`uploader` is a device's own quick way to do what `place.put` does."""
        self._host, self._uploader = host, uploader
        self.shape, self.place = host.shape, place
        self.dtype = place.put(np.zeros(0, host.dtype)).dtype

    def scan[T](
        self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS
    ) -> Iterator[T]:
        # A device wants few, large calls, whatever suits a CPU's cache.
        blocks = self._host.scan(itself, max(1, _BLOCK_VALUES // self.shape[1]))
        return map(function, (self._uploader or self._put)(blocks))

    def _put(self, blocks: Iterator[Block]) -> Iterator[Block]:
        return (replace(block, X=self.place.put(block.X)) for block in blocks)

    def select(self, rows: HostArray) -> "StagedSource":
        return StagedSource(self._host.select(rows), self.place, self._uploader)
