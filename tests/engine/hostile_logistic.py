"""Logistic problems that defeat rounding, sampling or centring, and an oracle that they do not.

python -m tests.engine.hostile_logistic [--trials N] [--seed S] [--matrix-free]
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.optimize import brentq
from scipy.special import softmax

from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.logistic.fit import DEFAULT_GAP, fit_logistic
from pcabench.runtime.arrays import HOST
from pcabench.runtime.threads import own_threads
from tests.problems import dense, hostile_columns, labels_for

# The oracle's own error, as a share of the objective.
SLACK = 1e-9


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    C: float = 1.0
    weights: np.ndarray | None = None

    def __post_init__(self):
        X = dense(self.X)
        self.classes, self.centre = int(self.y.max()) + 1, np.median(X, axis=0)
        self.rows = np.column_stack([X - self.centre, np.ones(len(X))])
        self.shares = np.ones(len(X)) if self.weights is None else self.weights
        # With two classes, rows -w/2 and w/2 stand for the one row w.
        self.ridge = np.append(np.full(X.shape[1], (1 + (self.classes == 2)) / self.C), 0)
        self._optimum = None

    def fit(self, place=HOST, **options):
        X = self.X
        if not place.is_host:  # the devices of the tests have no sparse arrays
            X = place.put(X.toarray() if scipy.sparse.issparse(X) else X)
        weights = None if self.weights is None else place.put(self.weights)
        source = ArraySource(X, place.put(self.y), weights)
        return fit_logistic(source, self.classes, self.C, **options)

    def parameters(self, coef, intercept):
        coef = coef.astype(np.longdouble)
        W = np.column_stack([coef, intercept + coef @ self.centre]).astype(np.float64)
        return np.vstack([-W / 2, W / 2]) if len(W) == 1 else W

    def _logits(self, W):
        """In Fortran order, in which sums over a few classes are several times as quick."""
        return (W @ self.rows.T).T

    def value(self, W):
        logits = self._logits(W)
        logits -= logits[np.arange(len(logits)), self.y, None]
        return self.shares @ np.logaddexp.reduce(logits, axis=1) + np.sum(self.ridge * W * W) / 2

    def descend(self, W):
        """Newton's method, by QR of the Hessian's square root, for as long as any step helps."""
        (count, width), classes = self.rows.shape, self.classes
        plane = scipy.linalg.null_space(np.ones((1, classes)))
        ridge = np.tile(self.ridge, classes - 1)
        W = W - W.mean(axis=0)
        value = self.value(W)
        for _ in range(1000):
            p = softmax(logits := self._logits(W), axis=1)
            residuals = self._residuals(logits)
            gradient = plane.T @ ((self.shares * residuals.T) @ self.rows + self.ridge * W)
            roots = np.sqrt(self.shares[:, None] * p)[:, :, None] * (plane - (p @ plane)[:, None])
            roots = np.linalg.qr(roots, mode="r")
            root = (roots[..., None] * self.rows[:, None, None]).reshape(-1, len(ridge))
            upper = np.linalg.qr(np.vstack([root, np.diag(np.sqrt(ridge + 1e-60))]), mode="r")
            step = plane @ scipy.linalg.cho_solve((upper, False), gradient.ravel()).reshape(
                -1, width
            )
            found = self.value(W - (length := self._line_minimum(W, logits, step)) * step)
            if not found < value * (1 - 1e-15):
                return min(found, value)
            W, value = W - length * step, found
        raise ArithmeticError(f"no optimum of {count} rows")

    def _residuals(self, logits):
        own = (np.arange(self.classes)[:, None] == self.y).T
        others = np.where(own, 0, softmax(logits, axis=1))
        return others - own * others.sum(axis=1, keepdims=True)

    def _line_minimum(self, W, logits, step):
        moves = self._logits(step)

        def fall(length):
            loss = self.shares @ np.sum(self._residuals(logits - length * moves) * moves, axis=1)
            return loss + np.sum(self.ridge * (W - length * step) * step)

        longest = next((2.0**n for n in range(1, 60) if fall(2.0**n) < 0), None)
        if longest is None or fall(0) <= 0:
            return 0.0
        return brentq(fall, 0, longest, xtol=1e-300, rtol=1e-12, maxiter=300, disp=False)

    def optimum(self):
        if self._optimum is None:
            self._optimum = self.descend(np.zeros((self.classes, self.rows.shape[1])))
        return self._optimum

    def gap(self, coef, intercept):
        return self.value(self.parameters(coef, intercept)) / self.optimum() - 1


def drawn(seed, most_rows=6000, classes=(2, 5)):
    """Hostile columns, and at times huge cells or rows, near separation, extreme weights or C."""
    rng = np.random.default_rng(seed)
    rows, dims = int(30 * (most_rows / 30) ** rng.random()), int(rng.integers(4, 30))
    if rng.random() < 0.1:
        rows, dims = int(rng.integers(20, 50)), int(rng.integers(100, 200))
    X = hostile_columns(rows, dims, int(rng.integers(2**31)))
    plain = np.clip((X - np.median(X, axis=0)) / (X.std(axis=0) + 1e-3), -3, 3)
    plain[:, 0] += 1e-3 * rng.standard_normal(rows)  # all columns may be constant
    sharpness = 300 if rng.random() < 0.2 else 2
    y = labels_for(plain, int(rng.integers(*classes)), sharpness=sharpness, seed=rows)
    if rng.random() < 0.15:
        X[rng.integers(rows), rng.integers(dims)] = 1e7
    if rng.random() < 0.1:
        X[rng.integers(rows, size=3)] *= 1e4
    C = 10 ** rng.uniform(-6, 6) if rng.random() < 0.4 else 1.0
    weights = (10 ** rng.uniform(-4, 4, rows)).astype("f4").astype(float)
    weights = weights if rng.random() < 0.25 else None
    if rng.random() < 0.15:
        X = scipy.sparse.csr_array(X * (rng.random(X.shape) < 0.3))
    return Problem(X.astype(np.float64) if rng.random() < 0.2 else X, y, C, weights)


def drawn_with_many_classes(seed):
    """So many get a start, damping and Hessian blocks of their own."""
    while (problem := drawn(seed, 2000, (11, 21))).X.shape[1] > 30:  # the oracle would be slow
        seed += 10**6
    return problem


def faults(problem, model):
    gap = problem.gap(model.coef, model.intercept)
    found = {
        "wrong": model.converged and gap > DEFAULT_GAP,
        "bound too low": not model.gap >= gap - SLACK,
        "unconverged": not model.converged,
        "oracle beaten": gap < -SLACK,
    }
    return {name: bool(happened) for name, happened in found.items()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--matrix-free", action="store_true", help="as if they were too wide")
    parser.add_argument("--many", action="store_true", help="draw 11 to 20 classes")
    given, counts, gaps, most = parser.parse_args(arguments), Counter(), [], 0
    if given.matrix_free:
        heuristics.MAX_UNKNOWNS = 0
    for seed in range(given.seed, given.seed + given.trials):
        with own_threads():
            model = (problem := (drawn_with_many_classes if given.many else drawn)(seed)).fit()
            counts.update(found := faults(problem, model))
        most = max(most, model.iterations)
        gaps.append(problem.gap(model.coef, model.intercept))
        if any(found.values()):
            names = ", ".join(name for name in found if found[name])
            print(f"seed {seed}: {names}; gap {gaps[-1]:.1e}, bound {model.gap:.1e}", flush=True)
    print(", ".join(f"{name}: {int(count)}" for name, count in counts.items()))
    print(f"{len(gaps):,} fits, median gap {np.median(gaps):.0e}, worst {max(gaps):.1e}")
    print(f"the longest took {most} iterations")


if __name__ == "__main__":
    main()
