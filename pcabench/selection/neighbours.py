"""Recall@10: how many of a row's nearest neighbours it keeps after reduction."""

from functools import partial

import numpy as np
from scipy.sparse import hstack

from pcabench.data.sources.base import ArraySource, Block
from pcabench.data.sources.cluster.rows import SpreadRows
from pcabench.engine.project import project
from pcabench.engine.records import Decomposition
from pcabench.runtime.arrays import HOST, Array, HostArray, Place, is_sparse, to_host

NEIGHBOURS = 10
MOST_QUERIES = 2_000
MOST_SEARCHED = 50_000
_CELLS_A_BLOCK = 2**22
# Beyond this ratio of squared mean to variance, all cosines agree in float32's digits.
_FAR_MEAN = 100
_TIED_DISTANCE = 1e-6


def sampled(rows: HostArray, most: int, rng: np.random.Generator) -> HostArray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


class NeighbourSearch:
    """Held-out rows look for their neighbours among each other and among `others`.

    Centring changes cosines, whatever the width, so the rows are reduced by truncated SVD.
    """

    def __init__(
        self,
        X: Array,
        queries: HostArray,
        others: HostArray,
        svd: Decomposition,
        place: Place = HOST,
    ) -> None:
        """Dense rows are searched at `place`, or at its `wide` if they need float64."""
        self.queries, self.searched = queries, len(queries) + len(others)
        both = X[np.concatenate([queries, others])]
        place, both = (HOST, both) if is_sparse(both) else (place, place.put(both))
        some = place.cast(both[:: -(-self.searched // 256), :], place.widest)
        square = float(place.xp.mean(_products(some, some)))
        if 1e-20 < square < min(_FAR_MEAN * svd.total_variance, 1e20):
            both = place.cast(both, place.xp.float32)
        else:
            both = both.astype(np.float64) if is_sparse(both) else place.widen(both)
        self._scores = project(ArraySource(both), svd)
        self._recall = Recall(both, len(queries))

    def recalls(self, k: int) -> HostArray:
        """For each query, the share of the rows found with `k` components that are right."""
        return self._recall.of(self._scores[:, :k])


class Recall:
    """An exact search by the first so many `queries` of some rows among all of them.

    It is by cosine, or by `euclidean` distance for float64 host rows of about unit variance.
    """

    def __init__(
        self, original: Array, queries: int, count: int = NEIGHBOURS, *, euclidean: bool = False
    ) -> None:
        self._place, self._queries = Place.of(original), queries
        self._count = min(count, original.shape[0] - 1)
        self._sides = _euclidean_sides if euclidean else _cosine_sides
        self._original = self._sides(original, queries)
        self.neighbours = self._search(*self._original)
        """Queries x count, by the original vectors."""
        xp = self._place.xp
        # A row as near as the last neighbour counts too, so ties cannot lower the recall.
        last = xp.min(self._similarities(self.neighbours), axis=1, keepdims=True)
        if euclidean:
            squares = _products(original, original)[:queries, None]
            reach = np.sqrt(np.maximum(squares - 2 * last, 0)) + _TIED_DISTANCE
            self._threshold = (squares - reach**2) / 2
        else:
            self._threshold = last - 8 * float(xp.finfo(original.dtype).eps)

    def search(self, vectors: Array) -> Array:
        """Queries x count, by other vectors for the same rows."""
        return self._search(*self._sides(vectors, self._queries))

    def of_found(self, found: Array) -> HostArray:
        """For each query, the share of the rows `found` that are true neighbours."""
        xp, right = self._place.xp, self._similarities(found) >= self._threshold
        return to_host(xp.astype(xp.count_nonzero(right, axis=1), xp.uint8)) / self._count

    def of(self, vectors: Array) -> HostArray:
        return self.of_found(self.search(vectors))

    def by_chance(self) -> float:
        """The mean recall of rows drawn at random. It holds all similarities at once."""
        queries, rows = self._original
        right = _distances_on_host(rows.T, Block(queries, 0)) <= -self._threshold
        return float(right.sum() / (right.size - len(right)))

    def _search(self, queries: Array, rows: Array) -> Array:
        columns = rows.T.tocsr() if is_sparse(rows) else rows.T
        nearest = partial(
            _nearest_on_host if self._place.is_host else _nearest_on_device, self._count, columns
        )
        block_rows = min(256, max(16, _CELLS_A_BLOCK // rows.shape[0]))
        return self._place.xp.concat(list(ArraySource(queries).map(nearest, block_rows)))

    def _similarities(self, found: Array) -> Array:
        xp, (queries, rows) = self._place.xp, self._original
        take = rows.__getitem__ if self._place.is_host else partial(xp.take, rows, axis=0)
        return xp.stack([_products(queries, take(found[:, i])) for i in range(self._count)], axis=1)


def _cosine_sides(vectors: Array, queries: int) -> tuple[Array, Array]:
    """The queries and all rows, in a form whose inner product is largest for the nearest."""
    unit = _unit(vectors)
    return unit[:queries, :], unit


def _euclidean_sides(vectors: Array, queries: int) -> tuple[Array, Array]:
    """The y nearest to x has the largest x . y - |y|^2 / 2."""
    stack = partial(hstack, format="csr") if is_sparse(vectors) else np.hstack
    halves = _products(vectors, vectors)[:, None] / 2
    return stack([vectors[:queries], -np.ones((queries, 1))]), stack([vectors, halves])


def _distances_on_host(columns: Array, block: Block) -> HostArray:
    """Inner products, negated. No row is its own neighbour."""
    distances = -block.X @ columns
    distances = distances.toarray() if is_sparse(distances) else distances
    np.fill_diagonal(distances[:, block.start :], np.inf)
    return distances


def _nearest_on_host(count: int, columns: Array, block: Block) -> HostArray:
    return np.argpartition(_distances_on_host(columns, block), count - 1, axis=1)[:, :count].copy()


def _nearest_on_device(count: int, columns: Array, block: Block) -> Array:
    """The array API has no partition, and a sort takes more passes than `count` maxima."""
    place = Place.of(columns)
    xp, every = place.xp, place.xp.arange(columns.shape[1], device=place.device)
    lowest = xp.full((), -np.inf, dtype=columns.dtype, device=place.device)
    own = every[block.start : block.start + block.X.shape[0]]
    cosines = xp.where(every == own[:, None], lowest, block.X @ columns)
    if hasattr(xp, "topk"):  # torch
        return xp.topk(cosines, count, dim=1).indices
    found = [xp.argmax(cosines, axis=1)]
    while len(found) < count:
        cosines = xp.where(every == found[-1][:, None], lowest, cosines)
        found.append(xp.argmax(cosines, axis=1))
    return xp.stack(found, axis=1)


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


def _products(left: Array, right: Array) -> Array:
    """Of each row with the row beside it."""
    if is_sparse(left):
        return np.ravel(left.multiply(right).sum(axis=1))
    place = Place.of(left)  # CuPy's `vecdot` is a matrix product for each row
    return np.vecdot(left, right) if place.is_host else place.xp.sum(left * right, axis=1)


def _unit(vectors: Array) -> Array:
    xp = Place.of(vectors).xp
    lengths = xp.sqrt(_products(vectors, vectors))[:, None]
    unit = vectors / xp.where(lengths > 0, lengths, xp.ones_like(lengths))
    return unit.tocsr() if is_sparse(unit) else unit
