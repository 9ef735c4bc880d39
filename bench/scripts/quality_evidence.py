"""How often the engine's own checks let a fit stop short of `tol`, as the referee finds it.

python -m bench.scripts.quality_evidence [--trials N] [--seed S]
"""

import argparse
import math

import numpy as np
import scipy.sparse
from sklearn.datasets import load_breast_cancer, load_digits

from bench.scripts.awkward_rows import KINDS, rows_of
from pcabench.data.sources.base import ArraySource
from pcabench.data.synthetic import synthetic
from pcabench.engine.logistic.fit import DEFAULT_GAP, fit_logistic
from pcabench.engine.pca.decompose import DEFAULT_SHORTFALL, decompose
from pcabench.measure.referee.decomposition import DecompositionReferee
from pcabench.measure.referee.logistic import LogisticReferee
from pcabench.runtime.threads import own_threads

LOOSE = 1e-3


def between(rng, least, most):
    """Evenly on a logarithmic scale."""
    return round(math.exp(rng.uniform(math.log(least), math.log(most))))


def shortfalls(X, counts, tol, centre=True):
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    referee = DecompositionReferee(ArraySource(dense), centre=centre)
    for k in counts:
        fitted = decompose(ArraySource(X), k, centre=centre, tol=tol)
        score = referee.score(fitted, k)
        yield fitted.solver, math.inf if score.faults else score.shortfall


def dense(rng):
    """Spectra from flat to steep, with a cluster of nearly equal values among the first."""
    rows, dims = between(rng, 30, 3000), between(rng, 10, 700)
    short = min(rows - 1, dims)
    values, first = np.arange(1, short + 1) ** -rng.uniform(0, 1.2), int(rng.integers(6))
    cluster = values[first : first + between(rng, 1, 20)]
    cluster[:] = values[first] * (1 - 10 ** rng.uniform(-7, -1) * rng.random(len(cluster)))
    sides = [rng.standard_normal((size, short)) for size in (rows, dims)]
    left, right = np.linalg.qr(sides[0] - sides[0].mean(axis=0))[0], np.linalg.qr(sides[1])[0]
    X = ((left * values) @ right.T + 10 ** rng.uniform(-4, 0)).astype(np.float32)
    return shortfalls(X, {between(rng, 1, short) for _ in range(3)}, DEFAULT_SHORTFALL)


def sparse(rng):
    """Word counts, in up to four copies that share no word, so that singular values repeat."""
    rows, words = between(rng, 100, 400), between(rng, 100, 300)
    shares = np.arange(1, words + 1) ** -rng.uniform(0.3, 1.2)
    used = np.arange(rows).repeat(8), rng.choice(words, 8 * rows, p=shares / shares.sum())
    counts = scipy.sparse.csr_array((np.ones(8 * rows, np.float32), used), (rows, words))
    X = scipy.sparse.block_diag([counts] * between(rng, 1, 4), "csr")
    return shortfalls(
        X, {between(rng, 1, 60) for _ in range(3)}, DEFAULT_SHORTFALL, rng.random() < 0.5
    )


def sampled(rng):
    dims = between(rng, 300, 400)
    X = rows_of(rng.choice(KINDS), int(rng.integers(2**31)), between(rng, 100_000, 150_000), dims)
    found = shortfalls(X, {between(rng, 4, dims // 2) for _ in range(4)}, LOOSE)
    return [(solver, error) for solver, error in found if solver.startswith("sample")]


def logistic(rng):
    """Tall and wide, with uneven columns and uneven or copied rows, under any penalty."""
    classes, rows = int(rng.choice([2, 2, 3, 3, 5, 10])), between(rng, 40, 3000)
    if rng.random() < 0.7:
        made = synthetic(rows, between(rng, 6, 400), classes, seed=int(rng.integers(2**31)))
        X, y = made.X, made.codes
    else:
        X, y = (load_digits if rng.random() < 0.5 else load_breast_cancer)(return_X_y=True)
        chosen = rng.permutation(len(X))[:rows]
        X, y = X[chosen], y[chosen] % classes
    X = X * 10 ** (rng.uniform(-1, 1, X.shape[1]) * (rng.random() < 0.2))
    X = (X * rng.lognormal(0, rng.random() < 0.15, (len(X), 1))).astype(np.float32)
    if rng.random() < 0.15:  # copies of a row, whose labels disagree
        X[: len(X) // between(rng, 4, 30)] = X[-1]
    y, C = np.unique(y, return_inverse=True)[1], float(10 ** rng.uniform(-1, 4.5) / X.var(0).sum())
    if y.max():
        model = fit_logistic(ArraySource(X, y), int(y.max()) + 1, C)
        yield model.solver, LogisticReferee(ArraySource(X, y), C).gap(model)


# Each kind's tolerance, and its share of the trials.
TRIALS = {
    dense: (DEFAULT_SHORTFALL, 0.2),
    sparse: (DEFAULT_SHORTFALL, 0.1),
    sampled: (LOOSE, 0.03),
    logistic: (DEFAULT_GAP, 1),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)
    print("| Problems | `tol` | Fits | Beyond `tol` | Median error | Worst |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind, (tol, share) in TRIALS.items():
        seeds = [(given.seed, trial) for trial in range(math.ceil(share * given.trials))]
        with own_threads():
            errors = np.array([e for s in seeds for _, e in kind(np.random.default_rng(s))])
        if len(errors):
            figures = f"{np.sum(errors > tol)} | {np.median(errors):.0e} | {errors.max():.1e}"
            print(f"| {kind.__name__} | {tol:.0e} | {len(errors):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
