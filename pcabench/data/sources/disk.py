"""Vectors that stay on disk, and the source that reads them ahead of the computing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from pcabench.data.sources.base import DEFAULT_BLOCK_ROWS, Block
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.data.sources.scanned import ScannedSource
from pcabench.runtime.arrays import HOST, HostArray
from pcabench.runtime.threads import in_background, ordered_map

type Piece = range | HostArray
"""Ascending numbers of stored rows."""

_BLOCK_BYTES = 2**23
# So many parts are read at once. The count is fixed, so that sums repeat on any machine.
_LANES = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Part(ABC):
    """Consecutive rows of one file. It holds no handle, so it can be sent to another process."""

    path: Path
    name: str
    stored_rows: int
    width: int
    dtype: np.dtype[Any]
    kept: HostArray | None = None
    """The stored rows that count, if some were dropped."""
    seekable: bool = True

    @property
    def rows(self) -> int:
        return self.stored_rows if self.kept is None else len(self.kept)

    def pieces(self, rows: HostArray | None, step: int) -> list[Piece]:
        """These of its rows, or all, in nearly equal pieces of at most `step`."""
        stored: Piece = range(self.stored_rows) if self.kept is None else self.kept
        if rows is not None:
            stored = rows if self.kept is None else self.kept[rows]
        total, count = len(stored), -(-len(stored) // step)
        return [stored[total * i // count : total * (i + 1) // count] for i in range(count)]

    @abstractmethod
    def read(self, pieces: list[Piece]) -> Generator[HostArray, None, None]:
        """The rows of each piece in turn, in `dtype`."""


class DiskRows(LazyRows):
    """The rows of these parts, one after another."""

    def __init__(self, parts: list[Part], dtype: Any) -> None:
        self.parts = [replace(part, dtype=np.dtype(dtype)) for part in parts]
        self.starts = np.cumsum([0, *(part.rows for part in parts)])
        self.shape, self.dtype = (int(self.starts[-1]), parts[0].width), np.dtype(dtype)
        super().__init__(DiskSource(self), dtype)

    def astype(self, dtype: Any) -> "DiskRows":
        return DiskRows(self.parts, dtype)

    def keep(self, rows: HostArray) -> "DiskRows":
        """Only these ascending rows."""
        parts = [
            replace(part, kept=own if part.kept is None else part.kept[own])
            for part, own in zip(self.parts, self.by_part(rows), strict=True)
        ]
        return DiskRows(parts, self.dtype)

    def by_part(self, rows: HostArray) -> list[HostArray]:
        """Ascending row numbers, as the numbers within each part."""
        shares = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        return [own - start for own, start in zip(shares, self.starts[:-1], strict=True)]


@dataclass(frozen=True)
class _Run:
    """Pieces that one thread must read in turn, and the row of the source where each starts."""

    part: Part
    pieces: list[Piece]
    starts: list[int]


class DiskSource(ScannedSource):
    streamed = True

    def __init__(self, matrix: DiskRows, rows: HostArray | None = None) -> None:
        self.matrix, self.rows = matrix, rows
        self.shape = (matrix.shape[0] if rows is None else len(rows), matrix.shape[1])
        self.dtype, self.place = matrix.dtype, HOST

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.matrix.parts, self.dtype, self.rows)

    def select(self, rows: HostArray) -> "DiskSource":
        return DiskSource(self.matrix, rows if self.rows is None else self.rows[rows])

    def scan[T](
        self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS
    ) -> Iterator[T]:
        width = self.shape[1]
        # A columns x columns result is not worth making for fewer rows than columns.
        most = max(_BLOCK_BYTES // (width * self.dtype.itemsize), min(width, 2**24 // width))
        reader = _ReadAhead(list(self._runs(min(rows, most))))
        with in_background(reader.lanes, reader.stop):
            yield from ordered_map(lambda at: function(reader.block(at)), range(reader.count))

    def _runs(self, step: int) -> Iterator[_Run]:
        parts, start = self.matrix.parts, 0
        chosen = [None] * len(parts) if self.rows is None else self.matrix.by_part(self.rows)
        for part, own in zip(parts, chosen, strict=True):
            pieces = part.pieces(own, step)
            *starts, start = np.cumsum([start, *map(len, pieces)]).tolist()
            if part.seekable:
                yield from (_Run(part, [p], [at]) for p, at in zip(pieces, starts, strict=True))
            elif pieces:
                yield _Run(part, pieces, starts)


def _reopened(parts: list[Part], dtype: Any, rows: HostArray | None) -> DiskSource:
    return DiskSource(DiskRows(parts, dtype), rows)


class _ReadAhead:
    """Deals the runs to a few reading threads, and takes a block from each of those in turn."""

    def __init__(self, runs: list[_Run]) -> None:
        lanes = [runs[lane::_LANES] for lane in range(_LANES)]
        turns = ([lane] * sum(len(run.pieces) for run in own) for lane, own in enumerate(lanes))
        self._order = [lane for lane in chain(*zip_longest(*turns)) if lane is not None]
        self._coming = [SimpleQueue[Block | Exception]() for _ in self._order]
        self._limits = [SimpleQueue[int | None]() for _ in lanes]
        self.lanes = [partial(self._read, lane, own) for lane, own in enumerate(lanes)]
        self.count = len(self._order)

    def block(self, at: int) -> Block:
        for limits in self._limits:
            limits.put(at + _LANES)
        if isinstance(found := self._coming[at].get(), Exception):
            raise found
        return found

    def stop(self) -> None:
        for limits in self._limits:
            limits.put(None)

    def _read(self, lane: int, runs: list[_Run]) -> None:
        places = [at for at, own in enumerate(self._order) if own == lane]
        limits, allowed = iter(self._limits[lane].get, None), -1
        with closing(_blocks(runs)) as blocks:
            try:
                for at in places:
                    if allowed < at and (allowed := next((n for n in limits if n >= at), -1)) < 0:
                        return  # it was stopped
                    self._coming[at].put(next(blocks))
            except Exception as error:
                for at in places:
                    self._coming[at].put(error)


def _blocks(runs: list[_Run]) -> Generator[Block, None, None]:
    for run in runs:
        with closing(run.part.read(run.pieces)) as matrices:
            yield from map(Block, matrices, run.starts)
