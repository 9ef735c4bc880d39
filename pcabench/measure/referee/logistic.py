"""Score a logistic regression by its distance from the optimum, found by Newton's method.

Objective and gradient always come from all rows in float64, so the optimum is theirs.
The Hessian only steers, and comes from a rounded sample for as long as that steers well.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from pcabench.data.arrays import Array, HostArray
from pcabench.data.budget import KEPT_SHARE, fits, spare_bytes
from pcabench.data.source import ArraySource, Block, Source
from pcabench.data.threads import own_threads
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.measure.referee import usable

# Newton's method has converged when a step promises less than this share of the objective.
_SETTLED = 1e-7
_MOST_STEPS = 200
_SAMPLE_VALUES, _ROWS_AN_UNKNOWN = 2**24, 50
# A sample steers well while each step promises under this share of what the last one did.
_CONTRACTION = 0.3
# Within this ratio of variances, products with float32 rows give the Hessian to four digits.
_FLOAT32_SPREAD = 1e6
# Rounding may tip a row whose best two logits are this close, as a share of the usual spread.
_TIE = 1e-2


class _Rows:
    """Sums over labelled rows. W has the intercepts as its last column."""

    def __init__(
        self,
        source: Source,
        mean: HostArray | None = None,
        axes: HostArray | None = None,
        dtype: Any = np.float64,
    ) -> None:
        """The features are `(rows - mean) @ axes.T`."""
        self._source, self.count, self._dtype = source, source.shape[0], dtype
        self._axes = None if axes is None else axes.astype(np.float64)
        self._mean = np.zeros(source.shape[1]) if mean is None else mean.astype(np.float64)

    def features(self, X: Array) -> HostArray:
        assert self._axes is not None
        return self._source.place.cast(X, np.float64) @ self._axes.T - self._axes @ self._mean

    def mean_of(
        self, W: HostArray, function: Callable[[Block, HostArray], tuple[float, HostArray]]
    ) -> tuple[float, HostArray]:
        """`function` turns a block's logits into a number, and factors for its features and 1."""
        coef = W[:, :-1] if self._axes is None else W[:, :-1] @ self._axes
        intercept = (W[:, -1:] - coef @ self._mean[:, None]).astype(self._dtype)
        coef = coef.astype(self._dtype)

        def part(block: Block) -> tuple[Array, ...]:
            X = self._source.place.cast(block.X, self._dtype)
            logits = coef @ X.T
            logits += intercept
            number, factors = function(block, logits)
            return np.float64(number), factors @ X, factors.sum(axis=1)

        width = 0 if self._source.sparse else self._source.shape[1]
        rows = max(256, 2**18 // (width + len(W)))
        number, by_column, by_row = (x / self.count for x in self._source.sum(part, rows))
        by_column -= by_row[:, None] * self._mean
        by_column = by_column if self._axes is None else by_column @ self._axes.T
        return float(number), np.column_stack([by_column, by_row])

    def hessian(self, W: HostArray) -> tuple[Callable[[HostArray], HostArray], HostArray]:
        """The loss's Hessian as a function, and the mean of p (1 - p) times the features and 1."""
        free = len(W)  # with two classes only the second has coefficients
        keep, kept = fits(8 * self.count * free, KEPT_SHARE / 2), dict[int, HostArray]()

        def probabilities(logits: HostArray) -> HostArray:
            """In float64, since 1 - p cancels."""
            return np.exp(_log_probabilities(logits.astype(np.float64)))[-free:]

        def bends(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            p = probabilities(logits)
            if keep:
                kept[block.start] = p
            return 0.0, (p * (1 - p)).astype(self._dtype)

        def bent(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            p = kept[block.start] if keep else probabilities(logits[:free])
            moved = logits[-free:].astype(np.float64, copy=False)
            moved -= np.einsum("cr,cr->r", p, moved)
            moved *= p
            return 0.0, moved.astype(self._dtype, copy=False)

        def times(V: HostArray) -> HostArray:
            return self.mean_of(V if keep else np.vstack([W, V]), bent)[1]

        return times, self.mean_of(W, bends)[1]


class LogisticReferee:
    """Finds the optimum once, from the first answer that it is shown, and keeps it.

    The objective is scikit-learn's: mean log loss plus |W|^2 / (2 C rows). The features are the
    source's dense rows, or any rows' scores `through` a decomposition, which are never stored.
    """

    def __init__(self, source: Source, C: float, through: Decomposition | None = None) -> None:
        self._source, self._through = source, through
        self._all = _Rows(source) if through is None else _Rows(source, through.mean, through.axes)
        dims = source.shape[1] if through is None else len(through.axes)
        tops = source.labels_only().map(lambda b: np.asarray(b.labels).max(initial=0), 2**20)
        self._classes = 1 + int(max(tops))
        self._shape = 1 if self._classes == 2 else self._classes, dims
        self._penalty = np.append(np.full(dims, 1 / (C * source.shape[0])), 0.0)
        self._optimum: float | None = None

    def gap(self, model: LinearModel) -> float:
        """The relative excess of the model's objective over the optimum."""
        shape = self._shape
        if not (usable(model.coef, shape) and usable(model.intercept, shape[:1])):
            return np.inf
        W = np.column_stack([model.coef, model.intercept]).astype(np.float64)
        with own_threads():
            value, gradient = self._objective(W)
            if self._optimum is None:
                useful = value < math.log(self._classes)  # better than no model at all
                self._optimum = (
                    self._polish(W, (value, gradient)) if useful else self._polish(0 * W)
                )
        return max(value / self._optimum - 1, 0.0)

    def _objective(self, W: HostArray) -> tuple[float, HostArray]:
        def losses(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            logs = _log_probabilities(logits)
            own, residuals = (block.labels, np.arange(logs.shape[1])), np.exp(logs)
            residuals[own] -= 1
            return -logs[own].sum(), residuals[-len(W) :]

        loss, gradient = self._all.mean_of(W, losses)
        return loss + float(np.sum(self._penalty * W * W)) / 2, gradient + self._penalty * W

    def _sample(self) -> Block:
        """The features of all rows if they are few, or else of some."""
        source, through = self._source, self._through
        width = self._shape[1] if source.sparse else source.shape[1]
        most = min(_SAMPLE_VALUES, spare_bytes() // 128) // width
        count = max(min(most, _ROWS_AN_UNKNOWN * math.prod(self._shape) + 10_000), 256)
        sample = source.sample(count)
        if through is not None:
            sample = sample.derive(self._all.features, self._shape[1], np.float64)
        return sample.whole()

    def _guide(self, held: Block) -> tuple[_Rows, HostArray, HostArray]:
        """Rows for the Hessian, and their spread."""
        mean, variances, basis = _spread(held.X)
        if len(np.unique(np.asarray(held.labels))) < self._classes:
            return self._all, variances, basis
        least, most = variances.min() + self._penalty[0], variances.max()
        dtype = np.float32 if 1e-12 < most < min(1e12, _FLOAT32_SPREAD * least) else np.float64
        X = np.subtract(held.X, mean, out=np.empty(held.X.shape, dtype), casting="same_kind")
        return (
            _Rows(ArraySource(X, held.labels), -mean, None, dtype),
            variances,
            basis.astype(dtype),
        )

    def _polish(self, W: HostArray, known: tuple[float, HostArray] | None = None) -> float:
        (guide, *spread), rows, promised = self._guide(self._sample()), self._all, math.inf
        value, gradient = known or self._objective(W)
        for _ in range(_MOST_STEPS):
            step = self._newton_step(guide, W, gradient, *spread)
            promise = abs(float(np.sum(step * gradient))) / 2
            if promise <= _SETTLED * value:
                return value - promise
            length = 1.0
            while (trial := self._objective(W + length * step))[0] > value and length > 1e-9:
                length /= 2
            if trial[0] < value:
                W, (value, gradient) = W + length * step, trial
            elif guide is rows:
                break
            slow = _CONTRACTION * promised < promise < 1e-2 * value
            misled = length < 1 and (guide.count < rows.count or length < 1e-3)
            guide, promised = rows if slow or misled else guide, promise
        raise ArithmeticError("the referee could not find the optimum")

    def _newton_step(
        self, rows: _Rows, W: HostArray, gradient: HostArray, variances: HostArray, basis: HostArray
    ) -> HostArray:
        """By conjugate gradients."""
        loss_times, bend = rows.hessian(W)
        mass = bend[:, -1:] + 1e-14
        centres, scale = bend[:, :-1] / mass, mass * variances + self._penalty[0]

        def hessian_times(flat: HostArray) -> HostArray:
            V = flat.reshape(W.shape)
            return (loss_times(V) + self._penalty * V).ravel()

        def precondition(flat: HostArray) -> HostArray:
            G = flat.reshape(W.shape)
            slope = G[:, :-1] - G[:, -1:] * centres
            if basis.size:
                coef = (slope.astype(basis.dtype) @ basis / scale).astype(basis.dtype) @ basis.T
            else:
                coef = slope / scale
            step = np.hstack([coef, G[:, -1:] / mass - np.sum(coef * centres, 1, keepdims=True)])
            return (step - step.mean(axis=0) if len(W) > 1 else step).ravel()

        # Moving all classes alike only adds to the penalty, so that part is solved directly.
        common = np.zeros_like(W)
        if len(W) > 1:
            common -= W.mean(axis=0)
        target = -(gradient + self._penalty * common)
        shape = (W.size, W.size)
        flat, _ = cg(
            LinearOperator(shape, hessian_times, dtype=np.float64),
            (target - target.mean(axis=0) if len(W) > 1 else target).ravel(),
            M=LinearOperator(shape, precondition, dtype=np.float64),
            rtol=1e-2,
            maxiter=500,
        )
        return np.nan_to_num(flat).reshape(W.shape) + common


def _spread(X: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The mean, and the eigenpairs of the covariance or only its diagonal, to precondition with."""
    X = X[:: max(1, len(X) // max(2048, 8 * X.shape[1]))]
    mean = X.mean(axis=0, dtype=np.float64)
    X = X - mean
    if X.shape[1] > 4096:
        return mean, np.mean(X**2, axis=0), np.empty((0, 0))
    variances, basis = np.linalg.eigh(X.T @ X / len(X))
    return mean, np.abs(variances), basis


def prediction_faults(X: HostArray, said: HostArray, model: LinearModel) -> tuple[str, ...]:
    """Whether a backend's classes for the rows `X` are those that its own coefficients give."""
    logs = _log_probabilities(model.coef @ X.astype(np.float64).T + model.intercept[:, None])
    best = logs.max(axis=0)
    if np.all(best - logs[said, np.arange(len(X))] <= _TIE * np.mean(best - logs.min(axis=0))):
        return ()
    return ("the predictions do not follow from the coefficients",)


def _log_probabilities(logits: HostArray) -> HostArray:
    """Classes x rows, from the same or from one row for two classes."""
    if len(logits) == 1:
        logits = np.vstack([np.zeros_like(logits), logits])
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))
