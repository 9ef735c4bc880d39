"""Seeded problems, and their answers by plain float64 arithmetic or by scikit-learn."""

import warnings
from copy import deepcopy
from functools import lru_cache, wraps

import joblib
import numpy as np
from scipy.sparse import issparse
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from pcabench.backends.sklearn import penalty


@lru_cache(maxsize=16)
def _rotation(dims, seed):
    rng = np.random.default_rng(seed)
    return np.linalg.qr(rng.standard_normal((dims, dims)))[0], rng


def vectors(rows, dims, *, decay=0.7, mean=3.0, dtype=np.float32, seed=0):
    """Correlated columns with a decaying spectrum, away from the origin."""
    rotation, rng = _rotation(dims, seed)
    rng = deepcopy(rng)
    latent = rng.standard_normal((rows, dims)) * np.arange(1.0, dims + 1) ** -decay
    return (latent @ rotation + mean * rng.standard_normal(dims)).astype(dtype)


def labels_for(X, classes, *, sharpness=2.0, seed=0):
    """Noisy linear labels, with every class present."""
    rng = np.random.default_rng(seed)
    logits = X.astype(np.float64) @ rng.standard_normal((X.shape[1], classes))
    logits = (logits - logits.mean(axis=0)) / logits.std(axis=0)
    y = np.argmax(sharpness * logits + rng.gumbel(size=logits.shape), axis=1)
    y[:classes] = np.arange(classes)
    return y


def dense(X):
    return (X.toarray() if issparse(X) else np.asarray(X)).astype(np.float64)


def _cached_by_content(oracle):
    """Each device is set the same problems."""
    answers = {}

    @wraps(oracle)
    def cached(*problem):
        if (key := joblib.hash(problem)) not in answers:
            answers[key] = oracle(*problem)
        return answers[key]

    return cached


@_cached_by_content
def _singular_values(X):
    return np.linalg.svd(X, compute_uv=False)


def exact_variances(X):
    X = dense(X)
    return _singular_values(X - X.mean(axis=0)) ** 2 / (len(X) - 1)


def shortfall(X, axes, *, centre=True):
    X = dense(X)
    X = X - X.mean(axis=0) if centre else X
    span = np.linalg.qr(axes.T.astype(np.float64))[0]
    best = np.sum(_singular_values(X)[: len(axes)] ** 2)
    return 1 - np.sum((X @ span) ** 2) / best


def objective(X, y, coef, intercept, C, weights=None):
    coef = coef.astype(np.float64)
    logits = dense(X) @ coef.T + intercept
    if len(coef) == 1:
        logits = np.column_stack([np.zeros(len(logits)), logits])
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
    weights = np.ones(len(y)) if weights is None else weights
    return (weights @ losses + np.sum(coef**2) / (2 * C)) / weights.sum()


@_cached_by_content
def optimum(X, y, C, weights=None):
    """scikit-learn's Newton solver on centred columns, which leaves the problem unchanged."""
    X = dense(X)
    X = X - X.mean(axis=0)
    solver = "newton-cholesky" if X.shape[1] * (y.max() + 1) < 800 else "newton-cg"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it is asked for more digits than there are
        best = LogisticRegression(**penalty(C), solver=solver, tol=1e-10, max_iter=300).fit(
            X, y, weights
        )
    return objective(X, y, best.coef_, best.intercept_, C, weights)


def gap(X, y, coef, intercept, C, weights=None):
    return objective(X, y, coef, intercept, C, weights) / optimum(X, y, C, weights) - 1


def hostile_columns(rows, dims, seed):
    """float32 columns of the kinds that defeat rounding, sampling or centring."""
    rng = np.random.default_rng(seed)
    X = vectors(rows, dims, seed=seed, dtype=np.float64)
    for j, column in enumerate(X.T):
        few = rng.choice(rows, 3, replace=False)
        match int(rng.integers(12)):
            case 0:  # rare large values
                column[:], column[few] = 0, rng.uniform(500, 2000, 3)
            case 1:  # a sentinel
                column[few] = -9999
            case 2:
                column *= 10 ** rng.uniform(-6, 4)
            case 3:
                column += 10 ** rng.uniform(1, 4)
            case 4:
                column[:] = X[:, j - 1]
            case 5:
                column[:] = 1234.1
            case 6:  # signs, whose rounding errors do not average out
                column[:] = 0.7 * np.sign(column - np.median(column))
    return X.astype(np.float32)


def _copies_of_one_row(X, rng):
    count = int(len(X) * 10 ** rng.uniform(-3, -0.5))
    rows = slice(count) if rng.random() < 0.5 else rng.choice(len(X), count)
    X[rows] = rng.permutation(X[-1]) * rng.uniform(0.5, 2)
    return X


def _rare_large_values(X, rng):
    X[rng.integers(len(X), size=20), rng.integers(X.shape[1], size=20)] = 10 ** rng.uniform(0, 3)
    return X


def _equal_variances(X, rng):
    U, s, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    s[: rng.integers(2, len(s))] = s[0]
    return U * s @ Vt


def _some_columns(change):
    def changed(X, rng):
        some = rng.random(X.shape[1]) < rng.choice([0.1, 0.5, 1])
        return np.where(some, change(X, rng), X)

    return changed


AWKWARD_TO_ROUND = {
    "signs": _some_columns(lambda X, rng: np.sign(X) * X.std()),
    "a grid": _some_columns(lambda X, rng: np.round(X / (step := rng.random() * X.std())) * step),
    "mostly zeros": _some_columns(lambda X, rng: np.maximum(X - X.std() * 2 * rng.random(), 0)),
    "copied columns": _some_columns(lambda X, rng: X[:, rng.integers(3, size=X.shape[1])]),
    "constant columns": lambda X, rng: np.where(np.arange(X.shape[1]) % 7 == 3, 0.1, X),
    "uneven columns": lambda X, rng: X * rng.lognormal(0, rng.random(), X.shape[1]),
    "copies of few rows": lambda X, rng: X[rng.integers(10 ** rng.uniform(1, 3), size=len(X))],
    "a tiled batch": lambda X, rng: X[np.arange(len(X)) % 2 ** rng.integers(5, 13)],
    "copies of one row": _copies_of_one_row,
    "heavy tails": lambda X, rng: X * rng.standard_t(rng.uniform(3, 30), (len(X), 1)),
    "rare large values": _rare_large_values,
    "sorted": lambda X, rng: X[np.argsort(X[:, 0])],
    "a drift": lambda X, rng: X + np.linspace(0, 3 * X.std(), len(X))[:, None],
    "a changing scale": lambda X, rng: X * np.geomspace(*rng.uniform(0.2, 3, 2), len(X))[:, None],
    "one strong component": lambda X, rng: X + 10 ** rng.uniform(0, 1.5) * X[:, :1],
    "equal variances": _equal_variances,
    "a large mean": lambda X, rng: X + 10 ** rng.uniform(0, 4),
}


def awkward_to_round(rows, dims, seed):
    """float32 rows of any spectrum, with up to three of the changes above."""
    rng = np.random.default_rng(seed)
    X = vectors(rows, dims, decay=rng.uniform(0.1, 0.9), mean=0, seed=seed, dtype=np.float64)
    for name in rng.choice(list(AWKWARD_TO_ROUND), rng.integers(4), replace=False):
        X = AWKWARD_TO_ROUND[name](X, rng)
    return X.astype(np.float32)
