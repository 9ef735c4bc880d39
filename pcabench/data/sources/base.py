"""Sources of row blocks: the only way in which the engine sees data.

A source supplies the blocks and adds up the parts. A new kind (a file, a cluster) implements
`map`; selection, sampling, projection and sums follow from that, by the classes in `views`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import (
    HOST,
    Array,
    HostArray,
    Place,
    fetch,
    host_dtype,
    is_sparse,
    to_host,
)
from pcabench.runtime.threads import ordered_map

DEFAULT_BLOCK_ROWS = 4096
# A device wants few, large calls where a CPU wants blocks that fit its cache.
_DEVICE_BLOCK_FACTOR, _DEVICE_BLOCK_VALUES = 64, 2**27


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a source from row `start` on, with their class codes and weights."""

    X: Array
    start: int = 0
    labels: Array | None = None
    weights: Array | None = None

    def take(self, rows: slice | HostArray, start: int) -> "Block":
        """A view for a slice, a copy for row numbers."""
        index = rows if isinstance(rows, slice) else Place.of(self.X).put(rows)

        def pick(x: Array | None) -> Array | None:
            if x is None:
                return None
            if isinstance(index, slice):
                return x[index] if x.ndim == 1 else x[index, :]
            if isinstance(x, np.ndarray) or is_sparse(x):
                return x[index]  # NumPy's `take` would first copy a strided array whole
            return Place.of(x).xp.take(x, index, axis=0)

        return Block(pick(self.X), start, pick(self.labels), pick(self.weights))


type Summand = Callable[[Block], tuple[Array, ...]]


class Source(ABC):
    """Rows that can be read any number of times, block by block."""

    shape: tuple[int, int]
    dtype: Any
    place: Place
    sparse: bool = False
    streamed: bool = False
    """A pass is costly and the rows may not fit in memory: hold only samples of them."""
    remote: bool = False
    """Functions run in other processes, so they must pickle and can write to nothing here."""

    @abstractmethod
    def map[T](self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        """One pass: `function` of each block, in row order.

        `rows` is the block size that suits `function`. A source may ignore it, and may hand
        out empty blocks.
        """

    def sum(self, function: Summand, rows: int = DEFAULT_BLOCK_ROWS) -> list[Array]:
        """One pass: the parts of all non-empty blocks, added at `place.wide` in a fixed order."""
        place, moves = self.place, self.place.wide is not self.place
        totals: list[Array] = []
        for parts in self.scan(partial(unless_empty, function), rows):
            if not totals:
                totals = [place.widen(part, copy=True) for part in parts]
            else:
                for i, part in enumerate(parts):
                    totals[i] += to_host(part) if moves else part
        return totals

    def totals(self, function: Summand, rows: int = DEFAULT_BLOCK_ROWS) -> list[HostArray]:
        """`sum`, on the host. The parts of a lone block may keep their own precision."""
        return fetch(self.sum(function, rows))

    def reduce[T](
        self,
        function: Callable[[Block], T],
        merge: Callable[[Iterable[T]], T],
        rows: int = DEFAULT_BLOCK_ROWS,
    ) -> T:
        """One pass: `merge` of the blocks' results in a fixed order, or of its own results."""
        return merge(self.scan(function, rows))

    def scan[T](
        self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS
    ) -> Iterator[T]:
        """`map`, in whatever fixed order of the blocks is quickest to read."""
        return self.map(function, rows)

    def gather(self, rows: int = DEFAULT_BLOCK_ROWS) -> Array:
        """One pass: all rows as one dense array."""
        out = self.place.xp.empty(self.shape, dtype=self.dtype, device=self.place.device)

        def store(block: Block) -> None:
            if block.X.shape[0]:
                out[block.start : block.start + block.X.shape[0], :] = block.X

        for _ in map(store, self.map(itself, rows)) if self.remote else self.scan(store, rows):
            pass
        return out

    def whole(self) -> Block:
        """All dense rows, with their labels and weights, in memory. It may take a pass."""
        blocks = list(self.map(itself))
        parts = ([getattr(b, name) for b in blocks] for name in ("X", "labels", "weights"))
        X, labels, weights = (None if p[0] is None else self.place.xp.concat(p) for p in parts)
        return Block(X, 0, labels, weights)

    def resident(self) -> Array:
        """The rows as the array that they already are, for methods that need all at once."""
        raise UnsupportedError("Wide and sparse data must be in memory to be decomposed.")

    def select(self, rows: HostArray) -> "Source":
        """The rows with these ascending numbers. Nothing is read until the result is."""
        from pcabench.data.sources.views import Selected

        return Selected(self, rows)

    def sample(self, count: int) -> "Source":
        """At most `count` rows from all over the source, the same ones each time."""
        if count >= self.shape[0]:
            return self
        return self.select(np.sort(np.random.default_rng(0).choice(self.shape[0], count, False)))

    def derive(self, function: Callable[[Array], Array], width: int, dtype: Any) -> "Source":
        """The rows that `function` makes of these, computed again on each pass."""
        from pcabench.data.sources.views import Derived

        return Derived(self, function, width, dtype)

    def labelled(self, labels: Array, weights: Array | None = None) -> "Source":
        """The same rows with these class codes and weights, which are on the source's device."""
        from pcabench.data.sources.views import Labelled

        return Labelled(self, labels, weights)

    @property
    def fits_float32(self) -> bool:
        """Whether float32 holds every value of its type."""
        return HOST.work_dtype(host_dtype(self.dtype)) is np.float32

    def widened(self) -> "Source":
        """These rows where float64 is to be had: as they are, or else fetched on each pass."""
        from pcabench.data.sources.views import OnHost

        return self if self.place.wide is self.place else OnHost(self)

    def unfolded(self) -> tuple["Source", tuple[Callable[[Array], Array], ...]]:
        """The source that holds the rows, and the functions that make these of them."""
        return self, ()

    def labels_only(self) -> "Source":
        """A source with these labels and weights, whose rows need not be worth reading."""
        return self


def itself(block: Block) -> Block:
    return block


def unless_empty(function: Summand, block: Block) -> tuple[Array, ...]:
    if not block.X.shape[0]:
        return ()
    with np.errstate(all="ignore"):  # callers find NaN and overflow in the totals
        return function(block)


class ArraySource(Source):
    """A dense or CSR array in host or device memory, or a memory map. It is never written to."""

    def __init__(
        self,
        X: Array,
        labels: Array | None = None,
        weights: Array | None = None,
        rows: HostArray | None = None,
        streamed: bool = False,
    ) -> None:
        self.streamed = streamed
        self._whole = Block(X, 0, labels, weights)
        self._rows = rows
        self.shape = (X.shape[0] if rows is None else len(rows), X.shape[1])
        self.dtype = X.dtype
        self.place = Place.of(X)
        self.sparse = is_sparse(X)
        self._views: dict[int, list[Block]] = {}

    def map[T](self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        apply: Callable[..., Iterator[T]] = ordered_map if self.place.is_host else map
        if (chosen := self._rows) is not None:
            return apply(
                lambda span: function(self._whole.take(chosen[span], span.start)), self._spans(rows)
            )
        if rows not in self._views:  # slicing a sparse matrix copies it, so do that once
            whole, spans = self._whole, self._spans(rows)
            self._views[rows] = [whole.take(s, s.start) for s in spans] if spans[1:] else [whole]
        return apply(function, self._views[rows])

    def totals(self, function: Summand, rows: int = DEFAULT_BLOCK_ROWS) -> list[HostArray]:
        if self.place.wide is self.place and len(self._spans(rows)) == 1:
            return fetch(function(self.whole()))
        return super().totals(function, rows)

    def _spans(self, rows: int) -> list[slice]:
        """Equal spans of at most `rows` rows. The thread count plays no part, so sums repeat."""
        total = self.shape[0]
        if not self.place.is_host:
            most = total if self.sparse else _DEVICE_BLOCK_VALUES // max(self.shape[1], 1)
            rows = max(min(rows * _DEVICE_BLOCK_FACTOR, most), 1)
        count = max(1, -(-total // rows))
        count += count > 1 and count % 2
        return [slice(total * i // count, total * (i + 1) // count) for i in range(count)]

    def whole(self) -> Block:
        return self._whole if self._rows is None else self._whole.take(self._rows, 0)

    def resident(self) -> Array:
        return self.whole().X

    def select(self, rows: HostArray) -> "ArraySource":
        whole = self._whole
        chosen = rows if self._rows is None else self._rows[rows]
        return ArraySource(whole.X, whole.labels, whole.weights, chosen, self.streamed)

    def labelled(self, labels: Array, weights: Array | None = None) -> Source:
        if self._rows is not None:
            return super().labelled(labels, weights)
        return ArraySource(self._whole.X, labels, weights, streamed=self.streamed)


def source_bytes(source: Source) -> int:
    """What its dense rows would take."""
    return source.shape[0] * source.shape[1] * host_dtype(source.dtype).itemsize
