"""Cut an array, files or a Dask array into the pieces of a source on a cluster."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pcabench.data.sources.base import Source
from pcabench.data.sources.cluster import is_dask, tasks
from pcabench.data.sources.cluster.chunks import as_matrix, in_whole_rows
from pcabench.data.sources.cluster.jobs import (
    Cluster,
    Graph,
    Held,
    Inline,
    Lazy,
    add_task,
    computed,
)
from pcabench.data.sources.cluster.source import ClusterSource, Pieces, materialised
from pcabench.data.sources.disk import DiskRows, DiskSource
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import HostArray, is_sparse

# Each piece costs a task and a columns x columns sum, so they are as large as is comfortable.
_MAX_BYTES, _MIN_ROWS = 2**28, 256
# A Dask array's neighbouring chunks are joined up to this size.
_JOINED_BYTES = 2**25


def partition(X: Any, cluster: Cluster) -> Source:
    """Files and Dask arrays are read by the workers. Rows that only the client has are sent."""
    if is_dask(X):
        return _from_chunks(as_matrix(X), cluster)
    if isinstance(X, DiskSource):
        source = _from_files(X.matrix, cluster)
        return source if X.rows is None else source.select(X.rows)
    if is_sparse(X) or getattr(X, "sparse", False):
        raise UnsupportedError("The dask backend takes dense data. Use the numpy backend.")
    X = LazyRows(X, X.dtype) if isinstance(X, Source) else X
    edges = _edges(X, cluster.threads)
    values = Held(partial(_sent, X, edges, cluster))
    return ClusterSource(materialised(Pieces(cluster, values, edges, X.shape[1], X.dtype)))


def _edges(X: Any, threads: int) -> HostArray:
    """Equal pieces, the same number for each thread."""
    rows = X.shape[0]
    count = max(1, min(threads * -(-X.nbytes // (threads * _MAX_BYTES)), rows // _MIN_ROWS))
    return rows * np.arange(count + 1) // count


def _sent(X: Any, edges: HostArray, cluster: Cluster) -> list[Any]:
    spans, futures = list(pairwise(edges)), []
    for first in range(0, len(spans), step := len(cluster.workers) or 1):
        sent = cluster.send([np.asarray(X[a:b]) for a, b in spans[first : first + step]])
        graph: Graph = {}
        futures += cluster.start(graph, [add_task(graph, tasks.aligned, each) for each in sent])
    return futures


def _from_files(matrix: DiskRows, cluster: Cluster) -> ClusterSource:
    edges, starts = _edges(matrix, cluster.threads), matrix.starts
    # A Parquet row group is decoded from its start, so cut between parts where one ends nearby.
    after = np.searchsorted(starts, edges)
    left, right = starts[np.maximum(after - 1, 0)], starts[after]
    nearest = np.where(edges - left < right - edges, left, right)
    edges = np.unique(np.where(abs(nearest - edges) <= edges[1] // 8, nearest, edges))
    sizes = {path: path.stat().st_size for path in {part.path for part in matrix.parts}}
    values = []
    for a, b in pairwise(edges.tolist()):
        first = int(np.searchsorted(starts, a, "right")) - 1
        parts = matrix.parts[first : np.searchsorted(starts, b)]
        rows = range(a - starts[first], b - starts[first])
        values.append(tasks.FileRows(parts, rows, {part.path: sizes[part.path] for part in parts}))
    return ClusterSource(Pieces(cluster, Inline(values), edges, matrix.shape[1], matrix.dtype))


def _from_chunks(X: Any, cluster: Cluster) -> ClusterSource:
    X = in_whole_rows(X)
    if np.isnan(X.shape[0]):
        lengths = cluster.results(partial(_lengths, Lazy(X), X.numblocks[0]))
        X = type(X)(X.dask, X.name, (tuple(lengths), X.chunks[1]), meta=X)
    if (joined := _joined(X, cluster.threads)) != X.chunks[0]:
        X = X.rechunk({0: joined}, method="tasks")
    edges = np.cumsum([0, *X.chunks[0]])
    chunks, every = Lazy(X), range(X.numblocks[0])
    values = computed(cluster, partial(chunks.keys, every)) if chunks.persisted else chunks
    return ClusterSource(Pieces(cluster, values, edges, X.shape[1], X.dtype))


def _lengths(chunks: Lazy, count: int, graph: Graph) -> list[str]:
    return [add_task(graph, tasks.rows_of, chunk) for chunk in chunks.refer(graph, range(count))]


def _joined(X: Any, threads: int) -> tuple[int, ...]:
    """Row counts without very small chunks, as long as every thread keeps a few."""
    most = min(_JOINED_BYTES // (X.shape[1] * X.itemsize), X.shape[0] // (4 * threads))
    counts: list[int] = []
    for count in X.chunks[0]:
        if counts and counts[-1] + count <= most:
            counts[-1] += count
        else:
            counts.append(count)
    return tuple(counts)
