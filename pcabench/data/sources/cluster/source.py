"""A source whose functions run on the workers that have its rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import cloudpickle
import numpy as np
from dask.task_spec import TaskRef

from pcabench.data.sources.base import DEFAULT_BLOCK_ROWS, ArraySource, Block, Source
from pcabench.data.sources.cluster import tasks
from pcabench.data.sources.cluster.jobs import (
    Cluster,
    Column,
    Graph,
    Held,
    Inline,
    add_task,
    computed,
)
from pcabench.runtime.arrays import HOST, Array, HostArray

# This many sums are added by one task, and at most this many reach the client.
_FAN_IN = 8
# The labels and weights of more rows than this are sent once, not with each pass.
_INLINE_ROWS = 2048
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Pieces:
    """A matrix cut between rows: piece i has the rows from `edges[i]` up to `edges[i + 1]`."""

    cluster: Cluster
    values: Column
    edges: HostArray
    width: int
    dtype: Any


class ClusterSource(Source):
    """The pieces, and the order in which their sums are added, do not depend on who computes them.

    So an answer is the same to the last bit, whichever workers come and go meanwhile.
    """

    place = HOST
    streamed = remote = True

    def __init__(
        self,
        pieces: Pieces,
        chosen: HostArray | None = None,
        labels: HostArray | None = None,
        weights: HostArray | None = None,
    ) -> None:
        self._pieces, self._chosen, self._labels, self._weights = pieces, chosen, labels, weights
        self.cluster = pieces.cluster
        self._starts = pieces.edges if chosen is None else np.searchsorted(chosen, pieces.edges)
        self._used: list[int] = np.flatnonzero(np.diff(self._starts)).tolist()
        self.shape, self.dtype = (int(self._starts[-1]), pieces.width), pieces.dtype

    def map[T](self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        work = tasks.Pass(cloudpickle.dumps(function), rows)
        # Results may be as large as the rows, so only a few pieces' are held at a time.
        for first in range(0, len(self._used), wave := 2 * self.cluster.threads):
            plan = partial(self._plan, (tasks.each, work), slice(first, first + wave))
            yield from chain.from_iterable(self.cluster.results(plan))

    def sum(
        self, function: Callable[[Block], tuple[Array, ...]], rows: int = DEFAULT_BLOCK_ROWS
    ) -> list[Array]:
        return self._merged((tasks.total,), function, tasks.added, rows)

    def reduce[T](
        self,
        function: Callable[[Block], T],
        merge: Callable[[Iterable[T]], T],
        rows: int = DEFAULT_BLOCK_ROWS,
    ) -> T:
        return self._merged((tasks.reduced, cloudpickle.dumps(merge)), function, merge, rows)

    def _merged(self, call: tuple[Any, ...], function: Any, merge: Any, rows: int) -> Any:
        """`call` for each piece, and then `merge` up a tree."""
        work, pickled = tasks.Pass(cloudpickle.dumps(function), rows), cloudpickle.dumps(merge)

        def plan(graph: Graph) -> list[str]:
            keys = self._plan((*call, work), _ALL, graph)
            while len(keys) > _FAN_IN:
                groups = [map(TaskRef, keys[i : i + _FAN_IN]) for i in range(0, len(keys), _FAN_IN)]
                keys = [add_task(graph, tasks.merged, pickled, *group) for group in groups]
            return keys

        return tasks.merged(pickled, *self.cluster.results(plan))

    def _plan(self, call: tuple[Any, ...], wave: slice, graph: Graph) -> list[str]:
        """A task for each piece with chosen rows; `wave` counts among those pieces."""
        positions = range(len(self._used))[wave]
        used, edges = [self._used[i] for i in positions], self._pieces.edges
        spans = [
            tasks.Span((int(edges[i + 1] - edges[i]), self.shape[1]), int(self._starts[i]))
            for i in used
        ]
        columns = (
            spans,
            self._pieces.values.refer(graph, used),
            self._row_info.refer(graph, positions),
        )
        return [add_task(graph, *call, *own) for own in zip(*columns, strict=True)]

    @cached_property
    def _row_info(self) -> Column:
        info = [self._row_info_of(i) for i in self._used]
        nothing = all(x is None for x in (self._chosen, self._labels, self._weights))
        if nothing or self.shape[0] <= _INLINE_ROWS:
            return Inline(info)
        plan = partial(_colocate, info, self._pieces.values, self._used)
        return computed(self.cluster, plan)

    def _row_info_of(self, piece: int) -> tasks.RowInfo:
        own, first = slice(*self._starts[piece : piece + 2]), self._pieces.edges[piece]
        return tasks.RowInfo(
            None if self._chosen is None else _narrowed(self._chosen[own] - first),
            None if self._labels is None else _narrowed(self._labels[own]),
            None if self._weights is None else self._weights[own],
        )

    def select(self, rows: HostArray) -> "ClusterSource":
        chosen = rows if self._chosen is None else self._chosen[rows]
        labels, weights = (None if x is None else x[rows] for x in (self._labels, self._weights))
        return ClusterSource(self._pieces, chosen, labels, weights)

    def labelled(self, labels: Array, weights: Array | None = None) -> "ClusterSource":
        return ClusterSource(self._pieces, self._chosen, labels, weights)

    def labels_only(self) -> Source:
        return ArraySource(np.zeros((self.shape[0], 0)), self._labels, self._weights)

    def held(
        self, functions: Sequence[Callable[[Array], Array]], width: int, dtype: Any
    ) -> "ClusterSource":
        """These rows, after `functions`, in the workers' memory."""
        if not functions and self._chosen is None and isinstance(self._pieces.values, Held):
            return self
        values = computed(self.cluster, self._as_arrays(functions, width, dtype))
        pieces = replace(
            self._pieces, values=values, edges=np.unique(self._starts), width=width, dtype=dtype
        )
        return ClusterSource(materialised(pieces), None, self._labels, self._weights)

    def together(self, make: Callable[[HostArray], Any]) -> Callable[..., Any]:
        """Have one worker `make` something of all rows. Returns how to apply functions to it."""
        arrays, recipe = self._as_arrays((), self.shape[1], self.dtype), cloudpickle.dumps(make)
        made = computed(
            self.cluster,
            lambda graph: [add_task(graph, tasks.made, recipe, *map(TaskRef, arrays(graph)))],
        )

        def plan(function: bytes, graph: Graph) -> list[str]:
            return [add_task(graph, tasks.applied, function, *made.refer(graph, [0]))]

        return lambda function: self.cluster.results(partial(plan, cloudpickle.dumps(function)))[0]

    def _as_arrays(
        self, functions: Sequence[Callable[[Array], Array]], width: int, dtype: Any
    ) -> Callable[[Graph], list[str]]:
        work = tasks.Pass(cloudpickle.dumps(functions), DEFAULT_BLOCK_ROWS)
        unlabelled = ClusterSource(self._pieces, self._chosen)
        return partial(unlabelled._plan, (tasks.kept, width, dtype, work), _ALL)


def held(source: Source) -> ClusterSource:
    """A cluster's source, or rows derived from one, computed once and kept on the workers."""
    return root_of(source).held(source.unfolded()[1], source.shape[1], source.dtype)


def root_of(source: Source) -> ClusterSource:
    root = source.unfolded()[0]
    assert isinstance(root, ClusterSource)
    return root


def materialised(pieces: Pieces) -> Pieces:
    """Return once the workers hold every piece, so that a clock sees the work where it is done."""

    def plan(graph: Graph) -> list[str]:
        values = pieces.values.refer(graph, range(len(pieces.edges) - 1))
        return [add_task(graph, tasks.rows_of, value) for value in values]

    pieces.cluster.results(plan)
    return pieces


def _colocate(info: list[tasks.RowInfo], rows: Column, used: list[int], graph: Graph) -> list[str]:
    anchors = rows.refer(graph, used) if isinstance(rows, Held) else [None] * len(used)
    return [add_task(graph, tasks.colocated, *pair) for pair in zip(info, anchors, strict=True)]


def _narrowed(numbers: HostArray) -> HostArray:
    """In the smallest type that holds them, since the scheduler keeps a copy."""
    return numbers.astype(np.result_type(*map(np.min_scalar_type, (numbers.min(), numbers.max()))))
