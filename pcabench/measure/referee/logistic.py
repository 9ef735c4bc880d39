"""Score a logistic regression by its distance from the optimum, found by Newton's method.

Objective and gradient always come from all rows in float64, so the optimum is theirs.
The Hessian only steers, and comes from a rounded sample for as long as that steers well.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, cg

from pcabench.data.sources.base import ArraySource, Block, Source
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.measure.referee import usable
from pcabench.measure.referee.rows import Rows, log_probabilities
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import spare_bytes
from pcabench.runtime.threads import own_threads

# Newton's method has converged when a step promises less than this share of the objective.
_SETTLED = 1e-7
# Huge values can hide more from that step, so the gradient must also prove this share.
_PROVEN = 1e-5
_MOST_STEPS, _QUICK_STEPS, _MOST_UNKNOWNS = 200, 20, 2000
# With the whole Hessian, a step that promises so little only follows rounding.
_SPENT = 1e-20
_SAMPLE_VALUES, _ROWS_AN_UNKNOWN = 2**24, 50
# A sample steers well while each step promises under this share of what the last one did.
_CONTRACTION = 0.3
# Within this ratio of variances, products with float32 rows give the Hessian to four digits.
_FLOAT32_SPREAD = 1e6
# Rounding may tip a row whose best two logits are this close, as a share of the usual spread.
_TIE = 1e-2

type _Map = Callable[[HostArray], HostArray]


class LogisticReferee:
    """Finds the optimum once, from the first answer that it is shown, and keeps it.

    The objective is scikit-learn's: mean log loss plus |W|^2 / (2 C rows). The features are the
    source's rows, or their scores `through` a decomposition, which are never stored.
    """

    def __init__(self, source: Source, C: float, through: Decomposition | None = None) -> None:
        self._source, self._through = source, through
        self._all = Rows(source) if through is None else Rows(source, through.mean, through.axes)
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
            logs = log_probabilities(logits)
            own, residuals = (block.labels, np.arange(logs.shape[1])), np.exp(logs)
            residuals[own] = np.expm1(logs[own])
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

    def _guide(self) -> tuple[Rows, HostArray, HostArray]:
        """Rows for the Hessian, and their spread."""
        if self._source.sparse and self._through is None:
            W = np.zeros((1, len(self._penalty)))  # where each row's p (1 - p) is a quarter
            squares = 4 * self._all.curvature(W, W[0, :-1], whole=False)
            return self._all, squares[0, :-1], np.empty((0, 0))
        mean, variances, basis = _spread((held := self._sample()).X)
        if len(np.unique(np.asarray(held.labels))) < self._classes:
            return self._all, variances, basis
        least, most = variances.min() + self._penalty[0], variances.max()
        dtype = np.float32 if 1e-12 < most < min(1e12, _FLOAT32_SPREAD * least) else np.float64
        X = np.subtract(held.X, mean, out=np.empty(held.X.shape, dtype), casting="same_kind")
        return (
            Rows(ArraySource(X, held.labels), -mean, None, dtype),
            variances,
            basis.astype(dtype),
        )

    def _polish(self, W: HostArray, known: tuple[float, HostArray] | None = None) -> float:
        """With quick steps, for as long as they make headway."""
        (guide, *spread), rows, promised = self._guide(), self._all, math.inf
        value, gradient = known or self._objective(W)
        for _ in range(_QUICK_STEPS):
            times, centres, mass = _local(guide, W)
            scale = mass * spread[0] + self._penalty[0]
            inverse = partial(_preconditioned, centres, mass, scale, spread[1])
            step = self._newton_step(W, gradient, times, inverse, 1e-2)
            promise = abs(float(np.sum(step * gradient))) / 2
            if self._is_optimal(value, promise, gradient, centres, mass):
                return value - promise
            for length in 0.5 ** np.arange(30):
                if (trial := self._objective(W + length * step))[0] <= value:
                    break
            if trial[0] < value:
                W, (value, gradient) = W + length * step, trial
            elif guide is rows:
                break
            slow = _CONTRACTION * promised < promise < 1e-2 * value
            misled = length < 1 and (guide.count < rows.count or length < 1e-3)
            guide, promised = rows if slow or misled else guide, promise
        return self._polish_with_care(W, value, gradient)

    def _polish_with_care(self, W: HostArray, value: float, gradient: HostArray) -> float:
        """Where a few rows hold the curvature, only the true Hessian shows the way."""
        whole = (self._classes - 1) * W.shape[1] <= _MOST_UNKNOWNS
        for _ in range(_MOST_STEPS):
            times, centres, mass = _local(self._all, W)
            origin = np.sum(centres * mass, axis=0) / mass.sum()
            curvature = self._all.curvature(W, origin, whole=whole)
            if whole:
                inverse = partial(_solved, origin, *self._diagonalised(curvature))
            else:
                scale = np.abs(curvature[:, :-1] - mass * (centres - origin) ** 2)
                scale += self._penalty[0] + 1e-14 * curvature[:, :-1] + 1e-100
                inverse = partial(_preconditioned, centres, mass, scale, np.empty((0, 0)))
            step = self._newton_step(W, gradient, times, inverse, 1e-6, 10 if whole else 500)
            if np.sum(step * gradient) >= 0:
                step = -inverse(gradient)
            promise = abs(float(np.sum(step * gradient))) / 2
            if self._is_optimal(value, promise, gradient, centres, mass):
                return value - promise
            W = W + self._line_minimum(W, step) * step
            before, (value, gradient) = value, self._objective(W)
            if whole and promise <= _SPENT * value and value >= before * (1 - 1e-15):
                return value
        raise ArithmeticError("the referee could not find the optimum")

    def _is_optimal(self, value: float, promise: float, *slope: HostArray) -> bool:
        proven = not self._penalty[0] or self._excess(*slope) <= _PROVEN * value
        return proven and promise <= _SETTLED * value

    def _excess(self, gradient: HostArray, centres: HostArray, mass: HostArray) -> float:
        """The penalty curves the objective at least so much, which bounds what a slope can hide."""
        slope = gradient[:, :-1] - gradient[:, -1:] * centres
        by_intercepts = np.sum(gradient[:, -1:] ** 2 / mass)
        return float(np.sum(slope**2) / (2 * self._penalty[0] + 1e-300) + by_intercepts)

    def _line_minimum(self, W: HostArray, step: HostArray) -> float:
        """Roughly, and by the slope, which shows a fall that the value is too coarse for."""
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(60):
            falling = np.sum(self._objective(W + length * step)[1] * step) < 0
            low, high = (length, high) if falling else (low, length)
            if high - low <= low / 64:
                break
            length = 2 * low if high == math.inf else (low + high) / 2
        return low

    def _diagonalised(self, hessian: HostArray) -> tuple[HostArray, HostArray]:
        """With the penalty: its eigenvalues, and vectors that hold the scale of each unknown."""
        coupling = np.eye(self._classes - 1) - (self._classes > 2) / self._classes
        hessian = hessian + np.kron(coupling, np.diag(self._penalty))
        scale = (hessian.diagonal() + 1e-100) ** -0.5
        values, vectors = eigh(hessian * scale * scale[:, None])
        return np.maximum(values, 1e-15), vectors * scale[:, None]

    def _newton_step(
        self,
        W: HostArray,
        gradient: HostArray,
        loss_times: _Map,
        inverse: _Map,
        tolerance: float,
        most: int = 500,
    ) -> HostArray:
        """By conjugate gradients, with a rough `inverse` of the Hessian."""

        def operator(function: _Map) -> LinearOperator:
            def flat(vector: HostArray) -> HostArray:
                return function(vector.reshape(W.shape)).ravel()

            return LinearOperator((W.size, W.size), flat, dtype=np.float64)

        # Moving all classes alike only adds to the penalty, so that part is solved directly.
        common = _between_classes(W) - W
        with np.errstate(all="ignore"):
            flat, _ = cg(
                operator(lambda V: loss_times(V) + self._penalty * V),
                _between_classes(-gradient - self._penalty * common).ravel(),
                M=operator(inverse),
                rtol=tolerance,
                maxiter=most,
            )
        return np.nan_to_num(flat, posinf=0, neginf=0).reshape(W.shape) + common


def _local(rows: Rows, W: HostArray) -> tuple[_Map, HostArray, HostArray]:
    """The loss's Hessian, and for each class the centre and the amount of its curvature."""
    times, bend = rows.hessian(W)
    mass = bend[:, -1:] + 1e-30
    return times, bend[:, :-1] / mass, mass


def _between_classes(W: HostArray) -> HostArray:
    return W - W.mean(axis=0) if len(W) > 1 else W


def _preconditioned(
    centres: HostArray, mass: HostArray, scale: HostArray, basis: HostArray, G: HostArray
) -> HostArray:
    slope = G[:, :-1] - G[:, -1:] * centres
    if basis.size:
        coef = (slope.astype(basis.dtype) @ basis / scale).astype(basis.dtype) @ basis.T
    else:
        coef = slope / scale
    intercept = G[:, -1:] / mass - np.sum(coef * centres, 1, keepdims=True)
    return _between_classes(np.hstack([coef, intercept]))


def _solved(origin: HostArray, values: HostArray, vectors: HostArray, G: HostArray) -> HostArray:
    free, step = slice(len(G) > 1, None), np.zeros_like(G)
    moved = G[free] - G[free, -1:] * np.append(origin, 0)
    step[free] = (vectors @ (moved.ravel() @ vectors / values)).reshape(moved.shape)
    step[:, -1] -= step[:, :-1] @ origin
    return _between_classes(step)


def _spread(X: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The mean, and the eigenpairs of the covariance or only its diagonal, to precondition with."""
    X = X[:: max(1, len(X) // max(2048, 8 * X.shape[1]))]
    mean = X.mean(axis=0, dtype=np.float64)
    X = X - mean
    if X.shape[1] > 4096:
        return mean, np.mean(X**2, axis=0), np.empty((0, 0))
    variances, basis = np.linalg.eigh(X.T @ X / len(X))
    return mean, np.abs(variances), basis


def prediction_faults(X: HostArray, y_pred: HostArray, model: LinearModel) -> tuple[str, ...]:
    """Whether a backend's classes for the rows `X` are those that its own coefficients give."""
    logs = log_probabilities(model.coef @ X.astype(np.float64).T + model.intercept[:, None])
    best = logs.max(axis=0)
    if np.all(best - logs[y_pred, np.arange(len(X))] <= _TIE * np.mean(best - logs.min(axis=0))):
        return ()
    return ("the predictions do not follow from the coefficients",)
