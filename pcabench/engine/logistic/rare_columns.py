"""Fewer columns for the same sparse problem.

Most words and word pairs occur in one text or in none. The penalty keeps the coefficients in
the span of the rows, so a row's private columns act as one, and unused columns get nothing.
"""

import numpy as np
from scipy.sparse import csr_array

from pcabench.engine import heuristics as tuned
from pcabench.runtime.arrays import Array


def folding(X: Array) -> Array | None:
    """Orthonormal sparse columns whose span holds the rows of the CSR `X`, if they are few."""
    rows, width = X.shape
    counts = np.bincount(X.indices, minlength=width)
    shared, alone = np.flatnonzero(counts > 1), np.flatnonzero((counts == 1)[X.indices])
    alone = alone[X.data[alone] != 0]
    owners = np.repeat(np.arange(rows), np.diff(X.indptr))[alone]
    groups = np.cumsum(np.diff(owners, prepend=-1) > 0) - 1
    values = X.data[alone].astype(np.float64)
    lengths = np.sqrt(np.bincount(groups, values * values))
    kept = len(shared) + len(lengths)
    if not 0 < kept < tuned.FOLDED_SHARE * width or not np.all((lengths > 0) & (lengths < np.inf)):
        return None
    old = np.concatenate([shared, X.indices[alone]]).astype(X.indices.dtype)
    new = np.concatenate([np.arange(len(shared)), len(shared) + groups]).astype(X.indices.dtype)
    entries = np.concatenate([np.ones(len(shared)), values / lengths[groups]])
    return csr_array((entries, (old, new)), shape=(width, kept))
