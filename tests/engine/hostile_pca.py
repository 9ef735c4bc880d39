"""Hostile columns on every route of PCA and SVD, against a float64 SVD.

python -m tests.engine.hostile_pca [--trials N] [--seed S] [--tall]
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np
import scipy.sparse

from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.ops.blas import int8
from pcabench.engine.pca.decompose import decompose
from pcabench.measure.clock import TimeLimitExceeded, give_up_after
from pcabench.measure.referee.decomposition import DecompositionReferee
from pcabench.measure.referee.sparse import SparseDecompositionReferee
from pcabench.runtime.threads import own_threads
from tests.problems import awkward_to_round, dense, hostile_columns

# For each kind, the ranges of rows and columns, and thresholds that take small data down its route.
KINDS = {
    "tall": ((200, 3000), (4, 400), {}),
    "wide": ((10, 350), (150, 600), {}),
    "tall lanczos": ((600, 1500), (280, 450), {"MULTIPLYING": 0.0}),
    "wide lanczos": ((280, 450), (500, 700), {"MULTIPLYING": 0.0}),
    "sparse": ((30, 1000), (20, 500), {}),
    "streamed": ((50, 20_000), (4, 100), {}),
    "passes": ((100, 1500), (100, 500), {"MULTIPLYING": 1.0}),
    "streamed passes": ((30, 400), (650, 750), {"STREAMED_COVARIANCE": 0}),
    "sample": ((60_000, 120_000), (12, 24), {"SURVEY_COLUMNS": 0}),
}
# Rows tall enough for 8 bits. With no forecast, the check alone must refuse the wrong ones.
_NARROW, _TALL = {"MIN_INT8_COLUMNS": 0, "MULTIPLYING": 0.0}, ((30_000, 250_000), (16, 96))
ROUNDED = {
    "int8": (*_TALL, _NARROW),
    "int8 without a forecast": (*_TALL, _NARROW | {"MAX_INT8_FORECAST": np.inf}),
    "streamed int8": (*_TALL, _NARROW | {"MAX_INT8_FORECAST": np.inf}),
    "sample int8": (*_TALL, _NARROW | {"SURVEY_COLUMNS": 0, "ROWS_PER_PILOT_ROW": 20}),
}
PATIENCE = 60


@dataclass
class Problem:
    kind: str
    X: np.ndarray
    k: int
    centre: bool
    tol: float

    def fit(self):
        source = ArraySource(self.X, streamed=self.kind.startswith("streamed"))
        with patch.dict(vars(heuristics), (KINDS | ROUNDED)[self.kind][2]):
            return decompose(source, self.k, centre=self.centre, tol=self.tol)

    def errors(self, fitted):
        """The shortfall, and the worst variance's error as a share of itself."""
        X = dense(self.X)
        X -= X.mean(axis=0) * self.centre
        exact = np.linalg.svd(X, compute_uv=False)[: self.k] ** 2
        if not exact[0]:
            return 0.0, 0.0
        span = np.linalg.qr(fitted.axes.T.astype(np.float64))[0]
        # As the manual says: the weakest tenth, and what the SVD cannot resolve, get more room.
        sizes = np.maximum(exact, max(exact[-1 - self.k // 10], 1e-20 * exact[0]))
        errors = np.abs(fitted.singular_values**2 - exact) / sizes
        # A variance of zero need only be left out of the rank.
        errors[(exact < 1e-20 * exact[0]) & (np.arange(self.k) >= fitted.rank)] = 0
        return 1 - np.sum((X @ span) ** 2) / exact.sum(), errors.max()

    def refereed(self, fitted):
        if scipy.sparse.issparse(self.X):
            return SparseDecompositionReferee(self.X, centre=self.centre).score(fitted, self.k)
        return DecompositionReferee(ArraySource(self.X), centre=self.centre).score(fitted, self.k)


def drawn(seed):
    """Hostile columns, and at times a shared drift, a huge cell or huge rows."""
    rng, kind = np.random.default_rng(seed), list(KINDS)[seed % len(KINDS)]
    rows, dims = (int(low * (high / low) ** rng.random()) for low, high in KINDS[kind][:2])
    X = hostile_columns(rows, dims, int(rng.integers(2**31)))
    if rng.random() < 0.15:
        X += np.linspace(0, 10 ** rng.uniform(1, 3), rows, dtype=np.float32)[:, None]
    if rng.random() < 0.15:
        X[rng.integers(rows), rng.integers(dims)] = 1e7
    if rng.random() < 0.1:
        X[rng.integers(rows, size=3)] *= 1e3
    X = X.astype(np.float64) if rng.random() < 0.2 else X
    if kind == "sparse":  # a few columns stay full, with their offsets
        X = scipy.sparse.csr_array(X * ((rng.random(X.shape) < 0.1) | (rng.random(dims) < 0.1)))
    most = min(rows, dims, 40) if kind.endswith(("passes", "lanczos")) else min(rows, dims)
    k = int(np.ceil(most * rng.random() ** 2))
    tol = 1e-3 if kind == "sample" else rng.choice([1e-6, 0, 1e-3], p=[0.7, 0.15, 0.15])
    return Problem(kind, X, k, rng.random() < 0.7, float(tol))


def kernel_on_any_processor():
    """Without VNNI, NumKong gives the same integers, only more slowly."""
    with patch("numkong.get_capabilities", lambda: {"icelake": True}):
        kernel = cache(int8.kernel.__wrapped__)
        assert kernel()
    return kernel


def drawn_tall(seed):
    """Rows whose rounding errors would not average out by themselves."""
    rng, kind = np.random.default_rng(seed), list(ROUNDED)[seed % len(ROUNDED)]
    rows, dims = (int(low * (high / low) ** rng.random()) for low, high in ROUNDED[kind][:2])
    X = awkward_to_round(rows, dims, int(rng.integers(2**31)))
    k, tol = int(np.ceil(dims * rng.random() ** 2)), 1e-3 if kind == "sample int8" else 1e-6
    return Problem(kind, X, k, rng.random() < 0.8, tol)


def faults(problem, fitted):
    shortfall, error = problem.errors(fitted)
    found = {
        "wrong": shortfall > max(problem.tol, 1e-9) or error > max(3e-4, 100 * problem.tol),
        "unconverged": not fitted.converged,
        "failed by the referee": not problem.refereed(fitted).met,
    }
    return {name: bool(happened) for name, happened in found.items()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2250)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tall", action="store_true", help="draw rows for the 8-bit covariance")
    given, counts, routes = parser.parse_args(arguments), Counter(hung=0), Counter()
    if given.tall:
        int8.kernel = kernel_on_any_processor()
    for seed in range(given.seed, given.seed + given.trials):
        problem = (drawn_tall if given.tall else drawn)(seed)
        try:
            with give_up_after(PATIENCE):
                fitted = problem.fit()
        except TimeLimitExceeded:
            counts["hung"] += 1
            print(f"seed {seed}: hung", flush=True)
            continue
        with own_threads():
            counts.update(found := faults(problem, fitted))
        routes[fitted.solver] += 1
        if names := ", ".join(name for name in found if found[name]):
            shortfall, error = problem.errors(fitted)
            print(
                f"seed {seed}: {names}; {problem.kind} {problem.X.dtype} {problem.X.shape}, "
                f"k={problem.k}, tol={problem.tol:g}, {fitted.solver}; "
                f"shortfall {shortfall:.1e}, worst variance {error:.1e}",
                flush=True,
            )
    print(", ".join(f"{name}: {int(count)}" for name, count in counts.items()))
    print(f"{given.trials:,} fits:", ", ".join(f"{n} {name}" for name, n in routes.most_common()))


if __name__ == "__main__":
    main()
