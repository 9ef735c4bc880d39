"""A loose tolerance on rows that a careless sample would misjudge."""

import numpy as np
import pytest

from bench.scripts.awkward_rows import DIMS, KINDS, rows_of
from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.pca.decompose import decompose
from pcabench.errors import NotFiniteError
from pcabench.measure.referee.decomposition import DecompositionReferee


@pytest.fixture(autouse=True)
def even_where_it_saves_nothing(monkeypatch):
    monkeypatch.setattr(heuristics, "SURVEY_COLUMNS", 0)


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
