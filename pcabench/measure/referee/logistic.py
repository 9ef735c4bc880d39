"""Score a logistic regression by its distance from the optimum, found by Newton's method.

Objective and gradient always come from all rows, so the optimum is that of all rows. The
Hessian only steers, and comes from a sample for as long as that steers well.
"""

import math
from collections.abc import Callable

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
_SAMPLE_VALUES, _ROWS_AN_UNKNOWN = 2**24, 100
# A sample steers well while each step promises under this share of what the last one did.
_CONTRACTION = 0.3
# Rounding may tip a row whose best two logits are this close, as a share of the usual spread.
_TIE = 1e-2


class _Rows:
    """Sums over labelled rows in float64. W has the intercepts as its last column."""

    def __init__(self, source: Source, through: Decomposition | None = None) -> None:
        self._source, self.count = source, source.shape[0]
        self._axes = None if through is None else through.axes.astype(np.float64)
        mean = None if through is None else through.mean
        self._mean = np.zeros(source.shape[1]) if mean is None else mean.astype(np.float64)

    def features(self, X: Array) -> HostArray:
        assert self._axes is not None
        return self._source.place.cast(X, np.float64) @ self._axes.T - self._axes @ self._mean

    def mean_of(
        self, W: HostArray, function: Callable[[Block, HostArray], tuple[float, HostArray]]
    ) -> tuple[float, HostArray]:
        """`function` turns a block's logits into a number, and factors for its features and 1."""
        coef = W[:, :-1] if self._axes is None else W[:, :-1] @ self._axes
        intercept = W[:, -1:] - coef @ self._mean[:, None]

        def part(block: Block) -> tuple[Array, ...]:
            X = self._source.place.cast(block.X, np.float64)
            logits = coef @ X.T
            logits += intercept
            number, factors = function(block, logits)
            return np.float64(number), factors @ X, factors.sum(axis=1)

        width = 0 if self._source.sparse else self._source.shape[1]
        rows = max(256, 2**18 // (width + len(W)))
        number, by_column, by_row = (x / self.count for x in self._source.sum(part, rows))
        if self._axes is not None:
            by_column = (by_column - by_row[:, None] * self._mean) @ self._axes.T
        return float(number), np.column_stack([by_column, by_row])

    def hessian(self, W: HostArray) -> tuple[Callable[[HostArray], HostArray], HostArray]:
        """The loss's Hessian as a function, and the mean of p (1 - p) times the features and 1."""
        free = len(W)  # with two classes only the second has coefficients
        keep, kept = fits(8 * self.count * free, KEPT_SHARE / 2), dict[int, HostArray]()

        def bends(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            p = np.exp(_log_probabilities(logits))[-free:]
            if keep:
                kept[block.start] = p
            return 0.0, p * (1 - p)

        def bent(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            p = kept[block.start] if keep else np.exp(_log_probabilities(logits[:free]))[-free:]
            moved = logits[-free:]
            moved -= np.einsum("cr,cr->r", p, moved)
            moved *= p
            return 0.0, moved

        def times(V: HostArray) -> HostArray:
            return self.mean_of(V if keep else np.vstack([W, V]), bent)[1]

        return times, self.mean_of(W, bends)[1]


class LogisticReferee:
    """Finds the optimum once, from the first answer that it is shown, and keeps it.

    The objective is scikit-learn's: mean log loss plus |W|^2 / (2 C rows). The features are the
    source's dense rows, or any rows' scores `through` a decomposition, which are never stored.
    """

    def __init__(self, source: Source, C: float, through: Decomposition | None = None) -> None:
        self._source, self._through, self._all = source, through, _Rows(source, through)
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
            value, gradient = self._objective(self._all, W)
            if self._optimum is None:
                useful = value < math.log(self._classes)  # better than no model at all
                self._optimum = (
                    self._polish(W, (value, gradient)) if useful else self._polish(0 * W)
                )
        return max(value / self._optimum - 1, 0.0)

    def _objective(self, rows: _Rows, W: HostArray) -> tuple[float, HostArray]:
        def losses(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            logs = _log_probabilities(logits)
            own, residuals = (block.labels, np.arange(logs.shape[1])), np.exp(logs)
            residuals[own] -= 1
            return -logs[own].sum(), residuals[-len(W) :]

        loss, gradient = rows.mean_of(W, losses)
        return loss + float(np.sum(self._penalty * W * W)) / 2, gradient + self._penalty * W

    def _sample(self) -> Block:
        """The features of all rows if they are few, or else of some."""
        source, through = self._source, self._through
        width = self._shape[1] if source.sparse else source.shape[1]
        most = min(_SAMPLE_VALUES, spare_bytes() // 128) // width
        count = max(min(most, _ROWS_AN_UNKNOWN * math.prod(self._shape) + 20_000), 256)
        sample = source.sample(count)
        if through is not None:
            sample = sample.derive(self._all.features, self._shape[1], np.float64)
        held = sample.whole()
        return Block(source.place.cast(held.X, np.float64), 0, held.labels)

    def _polish(self, W: HostArray, known: tuple[float, HostArray] | None = None) -> float:
        held = self._sample()
        guide, spread = _Rows(ArraySource(held.X, held.labels)), _spread(held.X)
        rows, promised = guide if guide.count == self._all.count else self._all, math.inf
        if len(np.unique(np.asarray(held.labels))) < self._classes:
            guide = rows
        value, gradient = known or self._objective(rows, W)
        for _ in range(_MOST_STEPS):
            step = self._newton_step(guide, W, gradient, *spread)
            promise = abs(float(np.sum(step * gradient))) / 2
            if promise <= _SETTLED * value:
                return value - promise
            length = 1.0
            while (trial := self._objective(rows, W + length * step))[0] > value and length > 1e-9:
                length /= 2
            if trial[0] < value:
                W, (value, gradient) = W + length * step, trial
            elif guide is rows:
                break
            slow = _CONTRACTION * promised < promise < 1e-2 * value
            guide, promised = rows if slow or length < 1 else guide, promise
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
            coef = (slope @ basis / scale) @ basis.T if basis.size else slope / scale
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


def _spread(X: HostArray) -> tuple[HostArray, HostArray]:
    """The eigenpairs of the covariance, or only its diagonal, to precondition with."""
    X = X[:: max(1, len(X) // max(4096, 16 * X.shape[1]))]
    X = X - X.mean(axis=0)
    if X.shape[1] > 4096:
        return np.mean(X**2, axis=0), np.empty((0, 0))
    variances, basis = np.linalg.eigh(X.T @ X / len(X))
    return np.abs(variances), basis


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
