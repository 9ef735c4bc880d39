"""What one pass over the vectors shows: unusable rows, zero rows and copies."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pcabench.data.sources.base import Block, Source
from pcabench.data.sources.lazy_rows import source_of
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

_PROBES = 8
# One text embedded in two batches differs in its last digits. Rows count as copies when they
# differ by less than this share of the spread of the data.
_SAME = 1e-4
_ROWS_AT_ONCE = 2**13
_VALUES_A_TILE = 100_000
_NO_PAIRS = np.zeros((2, 0), np.int64)


@dataclass(frozen=True, eq=False)
class Scan:
    of: Array
    faulty: HostArray
    """The rows that hold NaN or infinity. If there are any, copies are not looked for."""
    zeros: int
    exact_copies: int
    copies: HostArray
    """2 x pairs: a row, and an earlier one that equals it to within rounding."""


def scan_rows(X: Array) -> Scan:
    rows, dims = X.shape
    if not dims:
        return Scan(X, _NO_PAIRS[0], 0, 0, _NO_PAIRS)
    if is_sparse(X):
        return _scan_sparse(X)
    source, dtype = source_of(X), HOST.work_dtype(X.dtype)
    seen, keys = np.empty((rows, _PROBES), dtype), np.empty(rows, np.uint64)
    faulty, zero = np.zeros((2, rows), bool)
    values = 2**22 if X.dtype == dtype else 2**20  # a block that is cast must stay in the cache
    for own, *found in source.scan(_look, min(max(256, values // dims), _ROWS_AT_ONCE)):
        seen[own], keys[own], faulty[own], zero[own] = found
    if faulty.any():
        return Scan(X, np.flatnonzero(faulty), int(zero.sum()), 0, _NO_PAIRS)
    exact = _exact_copies(source, keys)
    copies = np.hstack([exact, _near_copies(seen)])
    return Scan(X, _NO_PAIRS[0], int(zero.sum()), exact.shape[1], copies)


def _look(block: Block) -> tuple[slice, HostArray, HostArray, HostArray, HostArray]:
    """Where the rows belong; their projections and hashes; which are faulty, and which zero."""
    place, (rows, dims) = Place.of(block.X), block.X.shape
    values, xp = place.cast(block.X, place.work_dtype(block.X.dtype)), place.xp
    with np.errstate(all="ignore"):
        seen, some = fetch([_projections(values), values[:, :: -(-dims // _PROBES)]])
        keys = _hashes(some)
    # A random projection is finite and not zero unless the row is worth a closer look.
    odd = np.flatnonzero(~np.isfinite(seen[:, 0]) | (seen[:, 0] == 0))
    faulty, zero = np.zeros((2, rows), bool)
    if len(odd):
        own = Block(values).take(odd, 0).X
        faulty[odd], zero[odd] = fetch(
            [~xp.all(xp.isfinite(own), axis=1), xp.all(own == 0, axis=1)]
        )
    return slice(block.start, block.start + rows), seen, keys, faulty, zero


def _projections(values: Array) -> Array:
    """The host's BLAS multiplies small tiles where they lie, and would repack a whole block."""
    place, (rows, dims) = Place.of(values), values.shape
    probes, tile = _probes(dims, host_dtype(values.dtype)), max(1, _VALUES_A_TILE // dims)
    if not place.is_host:
        return values @ place.put(probes)
    cut = rows - rows % tile
    tiled = values[:cut].reshape(-1, tile, dims) @ probes
    return np.concatenate([tiled.reshape(cut, _PROBES), values[cut:] @ probes])


@lru_cache(4)
def _probes(dims: int, dtype: np.dtype[Any]) -> HostArray:
    return np.random.default_rng(0).standard_normal((dims, _PROBES)).astype(dtype)


def _scan_sparse(X: Array) -> Scan:
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    zeros = X.shape[0] - len(np.unique(rows[X.data != 0]))
    copies = repeats(X @ np.random.default_rng(0).standard_normal(X.shape[1]))
    return Scan(X, np.unique(rows[~np.isfinite(X.data)]), zeros, copies.shape[1], copies)


def repeats(keys: HostArray) -> HostArray:
    """2 x pairs: each position whose key came before, and where it first did."""
    shared = _sharing(keys)
    _, first, inverse = np.unique(keys[shared], return_index=True, return_inverse=True)
    pairs = np.stack([shared, shared[first[inverse]]])
    return pairs[:, pairs[0] != pairs[1]]


def _sharing(keys: HostArray) -> HostArray:
    ordered = np.sort(keys)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return _NO_PAIRS[0]
    return np.flatnonzero(twice[np.searchsorted(twice, keys).clip(max=len(twice) - 1)] == keys)


def _hashes(values: HostArray) -> HostArray:
    words = np.ascontiguousarray(values + 0.0, np.float64).view(np.uint32)  # -0.0 is 0.0
    return np.einsum("ij,j", words, _multipliers(words.shape[1]))


@lru_cache(4)
def _multipliers(count: int) -> HostArray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def _exact_copies(source: Source, keys: HostArray) -> HostArray:
    """`keys` hash a few columns of every row. Hash all columns of the rows that collide."""
    if not len(suspects := _sharing(keys)):
        return _NO_PAIRS
    whole = source.select(suspects).map(lambda block: _hashes(to_host(block.X)), 1024)
    return suspects[repeats(np.concatenate(list(whole)))]


def _near_copies(seen: HostArray) -> HostArray:
    """Bucket the rows by their random projections, and check each against its bucket's first."""
    with np.errstate(all="ignore"):  # finite rows can have projections that are not
        spread = float(np.median(np.abs(seen[:: -(-len(seen) // _ROWS_AT_ONCE)] - seen[0])))
        if not spread > 0:
            return _NO_PAIRS
        parts = np.array_split(seen, -(-len(seen) // _ROWS_AT_ONCE))
        pairs = repeats(np.concatenate([_hashes(np.round(p / (0.02 * spread))) for p in parts]))
        # The mean square of a difference's projections estimates its squared length.
        apart = (seen[pairs[0]] - seen[pairs[1]]) / spread
        return pairs[:, np.mean(apart**2, axis=1) <= _SAME**2]
