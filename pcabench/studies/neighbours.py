"""Cosine recall@10: how many of a row's nearest neighbours it keeps after reduction.

Centring changes cosines, whatever the width, so the rows are reduced by truncated SVD.
"""

import numpy as np

from pcabench.data.arrays import Array, HostArray, is_sparse
from pcabench.data.cluster.rows import SpreadRows
from pcabench.data.source import ArraySource, Block
from pcabench.engine.project import project
from pcabench.engine.records import Decomposition

NEIGHBOURS = 10
MOST_QUERIES = 2_000
MOST_SEARCHED = 50_000
_CELLS_A_BLOCK = 2**22
# Beyond this ratio of squared mean to variance, all cosines agree in float32's digits.
_FAR_MEAN = 100


def sampled(rows: HostArray, most: int, rng: np.random.Generator) -> HostArray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


class NeighbourSearch:
    """Held-out rows look for their neighbours among each other and among `others`."""

    def __init__(self, X: Array, queries: HostArray, others: HostArray, svd: Decomposition) -> None:
        self.queries, self.searched = queries, len(queries) + len(others)
        both = X[np.concatenate([queries, others])]
        some = both[:: -(-self.searched // 256)]
        square = np.mean(_products(some.astype(np.float64), some))
        resolved = 1e-20 < square < min(_FAR_MEAN * svd.total_variance, 1e20)
        dtype = np.float32 if resolved else np.float64
        both = both.astype(dtype, copy=False)
        self._scores = project(ArraySource(both), svd)
        self._recall = Recall(both, len(queries))

    def recalls(self, k: int) -> HostArray:
        """For each query, the share of the rows found with `k` components that are right."""
        return self._recall.of(self._scores[:, :k])


class Recall:
    """The first so many `queries` of some rows search among all of them."""

    def __init__(self, original: Array, queries: int) -> None:
        self._original, self._queries = _unit(original), queries
        self._count = min(NEIGHBOURS, original.shape[0] - 1)
        # A row as near as the tenth counts too, so copies and ties cannot lower the recall.
        self._nearest = self._cosines(self._search(self._original)).min(axis=1, keepdims=True)
        self._nearest -= 8 * np.finfo(original.dtype).eps

    def of(self, vectors: Array) -> HostArray:
        """For each query, the share of the rows found by these other vectors that are right."""
        return np.mean(self._cosines(self._search(_unit(vectors))) >= self._nearest, axis=1)

    def _search(self, vectors: Array) -> HostArray:
        columns = vectors.T.tocsr() if is_sparse(vectors) else vectors.T

        def nearest(block: Block) -> HostArray:
            distances = -block.X @ columns
            distances = distances.toarray() if is_sparse(distances) else distances
            np.fill_diagonal(distances[:, block.start :], np.inf)  # no row is its own neighbour
            return np.argpartition(distances, self._count - 1, axis=1)[:, : self._count].copy()

        rows = min(256, max(16, _CELLS_A_BLOCK // vectors.shape[0]))
        return np.concatenate(list(ArraySource(vectors[: self._queries]).map(nearest, rows)))

    def _cosines(self, found: HostArray) -> HostArray:
        rows = self._original
        return np.stack([_products(rows[: len(found)], rows[near]) for near in found.T], axis=1)


class RemoteSearch:
    """The same search, on one worker of the cluster that has the rows."""

    def __init__(
        self, X: SpreadRows, queries: HostArray, others: HostArray, svd: Decomposition
    ) -> None:
        self.queries, self.searched = queries, len(queries) + len(others)
        rows = np.union1d(queries, others)
        among = np.searchsorted(rows, queries), np.searchsorted(rows, others)
        self._apply = X.together(rows, lambda held: NeighbourSearch(held, *among, svd))

    def recalls(self, k: int) -> HostArray:
        return self._apply(lambda search: search.recalls(k))


def _products(left: Array, right: Array) -> HostArray:
    """Of each row with the row beside it."""
    return np.ravel(left.multiply(right).sum(axis=1)) if is_sparse(left) else np.vecdot(left, right)


def _unit(vectors: Array) -> Array:
    lengths = np.sqrt(_products(vectors, vectors))[:, None]
    unit = vectors / np.where(lengths > 0, lengths, 1)
    return unit.tocsr() if is_sparse(unit) else unit
