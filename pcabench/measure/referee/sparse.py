"""The referee for a decomposition of sparse rows, which are never made dense."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import aslinearoperator, eigsh

from pcabench.engine.records import Decomposition
from pcabench.measure.referee.decomposition import DecompositionReferee, DecompositionScore
from pcabench.runtime.arrays import Array, HostArray

# Up to this size, or four times the count that is asked for, all eigenvalues are the quicker.
_ALL_EIGENVALUES = 1500


class SparseDecompositionReferee(DecompositionReferee):
    def __init__(self, X: Array, *, centre: bool) -> None:
        # A cast alone would share the caller's indices, which the next line sorts.
        self._X = csr_array(X, dtype=np.float64, copy=True)
        self._X.sum_duplicates()
        self._rows, self._size, self._centre = X.shape[0], min(X.shape), centre
        self._mean = self._X.mean(axis=0)
        self._origin = self._mean * centre
        self._total = self._X.data @ self._X.data - self._rows * (self._origin @ self._origin)
        self._values = np.empty(0)

    def _scatter_along(self, axes: HostArray) -> HostArray:
        return np.sum((self._X @ axes.T - axes @ self._origin) ** 2, axis=0)

    def score(self, fitted: Decomposition, k: int) -> DecompositionScore:
        if k > len(self._values):
            self._values = np.sort(np.maximum(self._eigenvalues(k), 0))[::-1]
        return super().score(fitted, k)

    def _eigenvalues(self, k: int) -> HostArray:
        """At least the `k` largest of the scatter matrix, found on its shorter side."""
        wrap, (rows, dims) = aslinearoperator, self._X.shape
        moved = wrap(self._X) - wrap(np.ones((rows, 1))) @ wrap(self._origin[None])
        square, size = moved @ moved.T if rows < dims else moved.T @ moved, min(rows, dims)
        if size > max(_ALL_EIGENVALUES, 4 * k):
            start = np.random.default_rng(0).standard_normal(size)
            return eigsh(square, k, v0=start, tol=1e-8, return_eigenvectors=False)
        panels = np.array_split(np.eye(size), -(-size // 64), axis=1)
        return np.linalg.eigvalsh(np.hstack([square @ panel for panel in panels]))
