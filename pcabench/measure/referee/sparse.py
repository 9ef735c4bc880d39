"""The referees for sparse rows, which are never made dense. SciPy's solvers find the optima."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import aslinearoperator, eigsh
from scipy.special import log_softmax

from pcabench.data.arrays import Array, HostArray
from pcabench.data.threads import own_threads
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.measure.referee import usable
from pcabench.measure.referee.decomposition import DecompositionReferee, DecompositionScore

# Up to this size, or four times the count that is asked for, all eigenvalues are the quicker.
_ALL_EIGENVALUES = 1500
_SETTLED = 1e-7


class SparseDecompositionReferee(DecompositionReferee):
    def __init__(self, X: Array, *, centre: bool) -> None:
        # A cast alone would share the caller's indices, which the next line sorts.
        self._X = csr_array(X, dtype=np.float64, copy=True)
        self._X.sum_duplicates()
        self._rows, self._centre = X.shape[0], centre
        self._mean = self._X.mean(axis=0)
        self._origin = self._mean * centre
        self._total = self._X.data @ self._X.data - self._rows * (self._origin @ self._origin)
        self._best = np.array([self._total])

    def _scatter_along(self, axes: HostArray) -> HostArray:
        return np.sum((self._X @ axes.T - axes @ self._origin) ** 2, axis=0)

    def score(self, fitted: Decomposition, k: int) -> DecompositionScore:
        if k >= len(self._best):
            leading = np.sort(np.maximum(self._eigenvalues(k), 0))[::-1]
            self._best = np.append(np.cumsum(leading), self._total)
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


class SparseLogisticReferee:
    """As `LogisticReferee`: it finds the optimum once, from the first answer that it is shown."""

    def __init__(self, X: Array, labels: HostArray, C: float) -> None:
        rows, dims = X.shape
        self._X = hstack([csr_array(X, dtype=np.float64), csr_array(np.ones((rows, 1)))], "csr")
        self._own, classes = (np.arange(rows), labels), int(labels.max()) + 1
        self._outputs = 1 if classes == 2 else classes
        self._penalty = np.append(np.full(dims, 1 / (C * rows)), 0.0)[:, None]
        self._optimum: float | None = None
        self._seen: tuple[HostArray, HostArray] = np.empty(0), np.empty(0)

    def gap(self, model: LinearModel) -> float:
        shape = self._outputs, len(self._penalty) - 1
        if not (usable(model.coef, shape) and usable(model.intercept, shape[:1])):
            return np.inf
        flat = np.vstack([model.coef.T, model.intercept]).astype(np.float64).ravel()
        with own_threads():
            value = self._objective(flat)[0]
            if self._optimum is None:
                self._optimum = self._polish(flat if value < np.log(shape[0] + 1) else 0 * flat)
        return max(value / self._optimum - 1, 0.0)

    def _logs(self, flat: HostArray) -> HostArray:
        """Rows x classes. The solver asks many times at one point."""
        if not np.array_equal(flat, self._seen[0]):
            logits = self._X @ flat.reshape(-1, self._outputs)
            logits = np.hstack([0 * logits, logits]) if self._outputs == 1 else logits
            self._seen = flat.copy(), log_softmax(logits, axis=1)
        return self._seen[1]

    def _objective(self, flat: HostArray) -> tuple[float, HostArray]:
        W, logs = flat.reshape(-1, self._outputs), self._logs(flat)
        residual = np.exp(logs)
        residual[self._own] -= 1
        value = np.sum(self._penalty * W * W) / 2 - logs[self._own].mean()
        return float(value), self._pulled_back(residual[:, -self._outputs :], W)

    def _hessian_times(self, flat: HostArray, direction: HostArray) -> HostArray:
        V, p = direction.reshape(-1, self._outputs), np.exp(self._logs(flat)[:, -self._outputs :])
        moved = p * (self._X @ V)
        return self._pulled_back(moved - p * moved.sum(axis=1, keepdims=True), V)

    def _pulled_back(self, by_row: HostArray, W: HostArray) -> HostArray:
        return (self._X.T @ by_row / len(by_row) + self._penalty * W).ravel()

    def _polish(self, flat: HostArray) -> float:
        # The penalty bends the objective at least so much, which bounds what a gradient can hide.
        enough = np.sqrt(2 * self._penalty[0, 0] * _SETTLED * self._objective(flat)[0])
        options = {"gtol": enough, "maxiter": 500, "max_trust_radius": np.inf}
        found = minimize(
            self._objective,
            flat,
            method="trust-ncg",
            jac=True,
            hessp=self._hessian_times,
            options=options,
        )
        if np.linalg.norm(found.jac) > 10 * enough:
            raise ArithmeticError("the referee could not find the optimum")
        return float(found.fun)
