"""Score a logistic regression by its distance from the optimum, found by Newton's method."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from pcabench.data.arrays import HostArray
from pcabench.data.source import Block, Source
from pcabench.data.threads import own_threads
from pcabench.engine.records import LinearModel
from pcabench.measure.referee import usable

# Newton's method has converged when a step promises less than this share of the objective.
_SETTLED = 1e-7
_MOST_STEPS = 200
# Rounding may tip a row whose best two logits are this close, as a share of the usual spread.
_TIE = 1e-2


class LogisticReferee:
    """Finds the optimum once, from the first answer that it is shown, and keeps it.

    The objective is scikit-learn's: mean log loss plus |W|^2 / (2 C rows).
    """

    def __init__(self, source: Source, C: float) -> None:
        self._source = source
        self._rows, dims = source.shape
        classes = 1 + int(max(source.map(lambda block: np.asarray(block.labels).max(initial=0))))
        self._shape = 1 if classes == 2 else classes, dims
        self._penalty = np.append(np.full(dims, 1 / (C * self._rows)), 0.0)
        self._block_rows = max(256, 2**18 // dims)
        self._optimum: float | None = None

    def gap(self, model: LinearModel) -> float:
        """The relative excess of the model's objective over the optimum."""
        shape = self._shape
        if not (usable(model.coef, shape) and usable(model.intercept, shape[:1])):
            return np.inf
        W = np.column_stack([model.coef, model.intercept]).astype(np.float64)
        with own_threads():
            value = self._objective(W)
            if self._optimum is None:
                nothing = np.zeros_like(W)
                self._optimum = self._polish(W if value < self._objective(nothing) else nothing)
        return max(value / self._optimum - 1, 0.0)

    def _objective(self, W: HostArray) -> float:
        def loss(block: Block) -> tuple[HostArray]:
            logs = _log_probabilities(_widen(block), W)
            return (-logs[block.labels, np.arange(logs.shape[1])].sum(),)

        (total,) = self._source.sum(loss, self._block_rows)
        return float(total / self._rows + np.sum(self._penalty * W * W) / 2)

    def _polish(self, W: HostArray) -> float:
        value, spread = self._objective(W), self._spread()
        for _ in range(_MOST_STEPS):
            step, promise = self._newton_step(W, *spread)
            length = 1.0
            while (trial := self._objective(W + length * step)) > value and length > 1e-9:
                length /= 2
            if trial < value:
                W, value = W + length * step, trial
            elif promise > _SETTLED * value:
                break
            if promise <= _SETTLED * value:
                return value
        raise ArithmeticError("the referee could not find the optimum")

    def _spread(self) -> tuple[HostArray, HostArray]:
        """The eigenpairs of a sample's covariance, to precondition with."""
        sample = self._source.sample(max(4096, 16 * self._source.shape[1])).gather()
        sample = sample - sample.mean(axis=0, dtype=np.float64)
        if sample.shape[1] > 4096:
            return np.mean(sample**2, axis=0), np.empty((0, 0))
        variances, basis = np.linalg.eigh(sample.T @ sample / len(sample))
        return np.abs(variances), basis

    def _newton_step(
        self, W: HostArray, variances: HostArray, basis: HostArray
    ) -> tuple[HostArray, float]:
        """The step by conjugate gradients, and the decrease that it promises."""
        free = slice(-len(W), None)  # with two classes only the second has coefficients
        probabilities: dict[int, HostArray] = {}

        def slopes(block: Block) -> tuple[HostArray, HostArray]:
            X = _widen(block)
            p = probabilities[block.start] = np.exp(_log_probabilities(X, W))
            residual = p.copy()
            residual[block.labels, np.arange(len(X))] -= 1
            return residual[free] @ X, (p * (1 - p))[free] @ X

        def hessian_times(flat: HostArray) -> HostArray:
            V = flat.reshape(W.shape)

            def part(block: Block) -> tuple[HostArray]:
                X, p = _widen(block), probabilities[block.start][free]
                moved = p * (V @ X.T)
                return ((moved - p * moved.sum(axis=0)) @ X,)

            (total,) = self._source.sum(part, self._block_rows)
            return (total / self._rows + self._penalty * V).ravel()

        gradient, bend = (x / self._rows for x in self._source.sum(slopes, self._block_rows))
        gradient += self._penalty * W
        mass = bend[:, -1:] + 1e-14
        centres = bend[:, :-1] / mass

        def precondition(flat: HostArray) -> HostArray:
            G = flat.reshape(W.shape)
            slope = G[:, :-1] - G[:, -1:] * centres
            scale = mass * variances + self._penalty[0]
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
        step = np.nan_to_num(flat).reshape(W.shape) + common
        return step, abs(float(np.sum(step * gradient))) / 2


def prediction_faults(X: HostArray, said: HostArray, model: LinearModel) -> tuple[str, ...]:
    """Whether a backend's classes for the rows `X` are those that its own coefficients give."""
    logs = _log_probabilities(
        np.column_stack([X, np.ones(len(X))]), np.column_stack([model.coef, model.intercept])
    )
    best = logs.max(axis=0)
    if np.all(best - logs[said, np.arange(len(X))] <= _TIE * np.mean(best - logs.min(axis=0))):
        return ()
    return ("the predictions do not follow from the coefficients",)


def _widen(block: Block) -> HostArray:
    """The block in float64, with a column of ones for the intercept."""
    X = np.empty((block.X.shape[0], block.X.shape[1] + 1))
    X[:, :-1], X[:, -1] = block.X, 1
    return X


def _log_probabilities(X: HostArray, W: HostArray) -> HostArray:
    """Classes x rows."""
    logits = W @ X.T
    if len(W) == 1:
        logits = np.vstack([np.zeros_like(logits), logits])
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))
