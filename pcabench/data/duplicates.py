"""Find the rows that must stay on one side of a split, in time linear in the data."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pcabench.data.arrays import HostArray
from pcabench.data.dataset import Dataset
from pcabench.data.source import ArraySource, Block

_PROBES = 8
# One text embedded in two batches differs in its last digits. Rows count as copies when they
# differ by less than this share of the spread of the data.
_SAME = 1e-4


def units(data: Dataset) -> HostArray:
    """A number for each row, shared by copies of a vector or a text and within a group."""
    rows = len(data.X)
    leaders = [exact_copies(data.X), _near_copies(data.X)]
    leaders += [_first_alike(column) for column in (data.groups, data.texts) if column is not None]
    ends = np.tile(np.arange(rows), len(leaders)), np.concatenate(leaders)
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(rows, rows))
    return connected_components(links, directed=False)[1]


def _first_alike(keys: HostArray) -> HostArray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _hashes(values: HostArray) -> HostArray:
    words = np.ascontiguousarray(values + 0.0, np.float64).view(np.uint32)  # -0.0 is 0.0
    return words @ np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)


def exact_copies(X: HostArray) -> HostArray:
    """Hash a few columns of every row, then all columns of the rows that collide."""
    few = ArraySource(X[:, :: -(-X.shape[1] // _PROBES)]).map(lambda block: _hashes(block.X), 8192)
    keys, leader = np.concatenate(list(few)), np.arange(len(X))
    ordered = np.sort(keys)
    suspects = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    if len(suspects):
        whole = ArraySource(X).select(suspects).map(lambda block: _hashes(block.X), 1024)
        leader[suspects] = suspects[_first_alike(np.concatenate(list(whole)))]
    return leader


def _near_copies(X: HostArray) -> HostArray:
    """Bucket the rows by a few random projections, and check each against its bucket's first."""
    source = ArraySource(X)
    dtype = source.place.work_dtype(X.dtype)
    probes = np.random.default_rng(0).standard_normal((X.shape[1], _PROBES)).astype(dtype)
    seen = source.derive(lambda block: block @ probes, _PROBES, dtype).gather(8192)
    spread = float(np.median(np.abs(seen - seen[0])))
    leader = np.arange(len(X))
    if spread == 0:
        return leader
    candidate = _first_alike(_hashes(np.round(seen / (0.02 * spread))))
    suspects = np.flatnonzero(candidate != leader)

    def is_close(block: Block) -> HostArray:
        others = X[candidate[suspects[block.start : block.start + len(block.X)]]]
        return np.linalg.norm(block.X.astype(np.float64) - others, axis=1) <= _SAME * spread

    close = suspects[np.concatenate(list(source.select(suspects).map(is_close, 1024)))]
    leader[close] = candidate[close]
    return leader
