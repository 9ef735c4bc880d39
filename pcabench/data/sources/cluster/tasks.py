"""What runs on a worker: each task reads one piece of the rows as a local source."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.data.sources.base import ArraySource, Block, Source
from pcabench.data.sources.cluster import devices
from pcabench.data.sources.disk import DiskRows, DiskSource, Part
from pcabench.errors import InputError
from pcabench.runtime.arrays import HOST, Array, HostArray, to_host
from pcabench.runtime.budget import held_bytes, spare_bytes


@dataclass(frozen=True)
class Capacity:
    threads: int
    room: int
    gpu: bool


def capacity(dask_worker: Any) -> Capacity:
    limit = dask_worker.memory_manager.memory_limit
    room = min(0.9 * limit - held_bytes(), spare_bytes()) if limit else spare_bytes() / 2
    return Capacity(dask_worker.state.nthreads, max(0, int(room)), devices.has_gpu(dask_worker))


@dataclass(frozen=True, eq=False)
class FileRows:
    """A piece that is read from files: `rows` of these parts, put end to end."""

    parts: list[Part]
    rows: range
    sizes: dict[Path, int]
    """Of the files as the client sees them. Their headers were read there."""

    def open(self) -> Source:
        for path, size in self.sizes.items():
            if not (path.is_file() and path.stat().st_size == size):
                raise InputError(
                    f"A Dask worker has {'another' if path.exists() else 'no'} file at {path}. "
                    "Every worker must see the same files, at the same paths, as the client."
                )
        source = DiskSource(DiskRows(self.parts, self.parts[0].dtype))
        every = len(self.rows) == source.shape[0]
        return source if every else source.select(np.arange(self.rows.start, self.rows.stop))


@dataclass(frozen=True, eq=False)
class RowInfo:
    """Which rows of a piece are meant, and their labels and weights."""

    chosen: HostArray | None
    labels: HostArray | None
    weights: HostArray | None


@dataclass(frozen=True)
class Pass:
    """A function for each block. It stays pickled on its way, so the scheduler loads none of it."""

    function: bytes
    block_rows: int


@dataclass(frozen=True)
class Span:
    """A piece's promised shape, and the number that its first chosen row has in the source."""

    shape: tuple[int, int]
    start: int


def total(work: Pass, span: Span, piece: Any, info: RowInfo) -> list[HostArray]:
    source, function = _opened(work, span, piece, info)
    return devices.to_numpy(source.sum(function, work.block_rows), source.place)


def reduced(merge: bytes, work: Pass, span: Span, piece: Any, info: RowInfo) -> Any:
    source, function = _opened(work, span, piece, info)
    own = devices.to_device(pickle.loads(merge), source.place)
    return devices.to_numpy(own(source.scan(function, work.block_rows)), source.place)


def merged(merge: bytes, *parts: Any) -> Any:
    """`merge` may work in the first part, which Dask may need again and may hold read-only."""
    with np.errstate(all="ignore"):  # callers find NaN and overflow in the totals
        return pickle.loads(merge)([*deepcopy(parts[:1]), *parts[1:]])


def each(work: Pass, span: Span, piece: Any, info: RowInfo) -> list[Any]:
    source, function = _opened(work, span, piece, info)
    return devices.to_numpy(list(source.map(function, work.block_rows)), source.place)


def kept(width: int, dtype: Any, work: Pass, span: Span, piece: Any, info: RowInfo) -> Array:
    """The chosen rows as one array, after each of the functions in `work`."""
    source = _local(span, piece, info)
    functions, dtype = devices.to_device((pickle.loads(work.function), dtype), source.place)
    if not functions and info.chosen is None and isinstance(source, ArraySource):
        return source.resident()
    for function in functions:
        source = source.derive(function, width, dtype)
    return source.gather(work.block_rows)


def made(make: bytes, *pieces: Array) -> Any:
    return applied(make, np.concatenate([to_host(piece) for piece in pieces]))


def applied(function: bytes, value: Any) -> Any:
    return pickle.loads(function)(value)


def added(parts: list[list[HostArray]]) -> list[HostArray]:
    return [np.asarray(sum(terms[1:], terms[0])) for terms in zip(*parts, strict=True)]


def colocated(info: RowInfo, piece: Any) -> RowInfo:
    """Depending on the piece puts `info` on the worker that holds it."""
    return info


def aligned(piece: HostArray) -> HostArray:
    """An array lies at any address in the message that brought it, which BLAS cannot read."""
    return np.require(piece, requirements="A")


def rows_of(piece: Array) -> int:
    return piece.shape[0]


def _opened(work: Pass, span: Span, piece: Any, info: RowInfo) -> tuple[Source, Any]:
    source = _local(span, piece, info)
    function = devices.to_device(pickle.loads(work.function), source.place)
    return source, partial(_renumbered, function, span.start)


def _renumbered(function: Callable[[Block], Any], start: int, block: Block) -> Any:
    return function(replace(block, start=start + block.start))


def _local(span: Span, piece: Any, info: RowInfo) -> Source:
    source = piece.open() if isinstance(piece, FileRows) else ArraySource(_checked(piece, span))
    if info.chosen is not None:
        source = source.select(info.chosen.astype(np.intp))
    elif isinstance(piece, np.ndarray) and not piece.flags.aligned:  # it came from another worker
        source = source.derive(aligned, span.shape[1], piece.dtype)
    if source.place.is_host and (place := devices.worker_place()) is not HOST:
        source = ArraySource(place.put(source.whole().X))
    labels = None if info.labels is None else source.place.put(info.labels.astype(np.int64))
    weights = None if info.weights is None else source.place.put(aligned(info.weights))
    return source if labels is None and weights is None else source.labelled(labels, weights)


def _checked(piece: Array, span: Span) -> Array:
    """Dask takes a chunk's shape on trust, and a wrong one would pair rows with other labels."""
    if tuple(piece.shape) != span.shape:
        raise InputError(
            f"A chunk of the Dask array has the shape {tuple(piece.shape)}, "
            f"where the array says {span.shape}."
        )
    return piece
