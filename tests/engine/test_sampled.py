"""A loose tolerance on rows that a careless sample would misjudge."""

import numpy as np
import pytest

from pcabench.data.source import ArraySource
from pcabench.engine.decompose import decompose
from pcabench.engine.routes import sampled
from pcabench.errors import NotFiniteError
from pcabench.measure.referee.decomposition import DecompositionReferee

ROWS, DIMS = 150_000, 48
KINDS = [
    "plain",
    "sorted",
    "periodic",
    "clusters",
    "rare clusters",
    "heavy tails",
    "outliers",
    "quiet outliers",
    "near tie",
    "flat",
    "far",
]


@pytest.fixture(autouse=True)
def even_where_it_saves_nothing(monkeypatch):
    monkeypatch.setattr(sampled, "_SURVEY_COLUMNS", 0)


def rows_of(kind, seed=0, rows=ROWS, dims=DIMS):
    rng = np.random.default_rng(seed)
    scales = np.arange(1, dims + 1) ** (0 if kind == "flat" else -0.6)
    if kind == "near tie":
        scales[1:12] = scales[0] * 0.995 ** np.arange(1, 12)
    X = rng.standard_normal((rows, dims), np.float32) * scales.astype(np.float32)
    if kind == "sorted":
        X = X[np.argsort(X[:, 0])]
    if kind == "periodic":
        X[:: 2 + seed % 7, -1] += 1.5
    if kind == "clusters":
        X += rng.standard_normal((40, dims))[np.sort(rng.zipf(1.5, rows) % 40)] / 3
    if kind == "rare clusters":  # each holds a column, in rows that are no longer than the rest
        X[:, 4:] *= 0.01
        X[np.arange(30 * (dims - 4)), 4 + np.arange(30 * (dims - 4)) // 30] = 2
    if kind == "heavy tails":
        X = (rng.standard_t(2.5, X.shape) * scales).astype(np.float32)
    if kind == "outliers":
        X[rng.choice(rows, 5), -5 + np.arange(5)] = 500
    if kind == "quiet outliers":  # short beside the one giant, but stronger than all the rest
        X[7, 0] = 30_000
        X[rng.choice(rows, dims - 1), np.arange(1, dims)] = 140
    return X + np.float32(1000 if kind == "far" else 1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_referee_accepts_the_answer(kind):
    source = ArraySource(rows_of(kind))
    referee = DecompositionReferee(source, centre=True)
    for k in (1, 8, 24, DIMS):
        score = referee.score(decompose(source, k, tol=1e-3), k)
        assert score.met, (k, score)


@pytest.mark.parametrize("kind", ["plain", "sorted", "clusters", "outliers"])
def test_ordinary_rows_are_sampled_and_keep_their_exact_mean_and_total(kind):
    X = rows_of(kind)
    ours = decompose(ArraySource(X), 24, tol=1e-3)
    assert ours.solver.startswith("sample")
    np.testing.assert_allclose(ours.mean, X.mean(axis=0, dtype=float), atol=1e-5)
    np.testing.assert_allclose(ours.total_variance, X.var(0, dtype=float, ddof=1).sum(), rtol=1e-5)
    np.testing.assert_array_equal(decompose(ArraySource(X), 24, tol=1e-3).axes, ours.axes)


def test_the_check_refuses_a_sample_that_would_miss():
    X = rows_of("flat")
    referee = DecompositionReferee(ArraySource(X), centre=True)
    assert referee.score(decompose(ArraySource(X[::3]), 8), 8).shortfall > 1e-3
    assert decompose(ArraySource(X), 8, tol=1e-3).solver.startswith("covariance")


def test_the_default_uses_every_row():
    assert decompose(ArraySource(rows_of("plain")), 8).solver.startswith("covariance")


@pytest.mark.parametrize("dtype", ["f2", "f8", "i2"])
def test_svd_and_other_types(dtype):
    source = ArraySource((50 * rows_of("plain")).astype(dtype))
    ours = decompose(source, 12, centre=False, tol=1e-2)
    assert ours.solver.startswith("sample")
    assert DecompositionReferee(source, centre=False).score(ours, 12).shortfall < 1e-2


def test_a_bad_value_in_a_row_that_is_not_drawn_is_still_an_error():
    X = rows_of("plain")
    X[77, 3] = np.inf
    with pytest.raises(NotFiniteError):
        decompose(ArraySource(X), 8, tol=1e-2)


def test_constant_rows_have_rank_zero():
    assert decompose(ArraySource(np.full((50_000, 8), 3.0)), 2, tol=1e-2).rank == 0
