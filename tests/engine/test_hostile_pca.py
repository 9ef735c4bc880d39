"""Columns that defeat rounding, sampling or centring, against a float64 SVD on every device."""

import numpy as np
import pytest

from pcabench import PCA
from pcabench.data.sources.base import ArraySource
from pcabench.engine.pca.decompose import decompose
from tests.conftest import across_places
from tests.engine import hostile_pca
from tests.problems import exact_variances, hostile_columns, shortfall, vectors


@across_places(seed=range(9))
def test_each_variance_is_right(place, seed):
    rng = np.random.default_rng(seed)
    rows, dims = int(rng.integers(50, 1500)), int(rng.integers(20, 500))
    X, k = hostile_columns(rows, dims, seed), int(rng.integers(1, min(rows, dims) // 2))
    ours = decompose(ArraySource(place.put(X)), k)
    assert shortfall(X, ours.axes) < 1e-6
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:k], rtol=3e-4)


@across_places(rows=[300, 1000], tol=[1e-6, 0])
def test_one_large_column_hides_no_error_in_the_others(place, rows, tol):
    X = vectors(rows, 769, mean=0.3)
    X[:, -1] = 1e3 * np.random.default_rng(0).standard_normal(rows)
    ours = decompose(ArraySource(place.put(X)), 32, tol=tol)
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:32], rtol=3e-4)


@pytest.mark.parametrize("seed", [51404, 51878, 51908])
def test_rounding_errors_that_add_up_in_large_columns(seed):
    problem = hostile_pca.drawn(seed)
    assert problem.errors(problem.fit())[1] < 1e-4


def test_a_strong_shared_drift_leaves_every_sound_axis(place):
    X = vectors(3000, 64, dtype=np.float64) + np.linspace(0, 300, 3000)[:, None]
    ours = decompose(ArraySource(place.put(X := X.astype(np.float32))), 64)
    assert ours.rank == 64
    np.testing.assert_allclose(ours.variances, exact_variances(X), rtol=3e-4)


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize(("rows", "dims", "k"), [(1500, 400, 400), (350, 500, 200), (900, 700, 90)])
def test_close_variances_far_under_the_first_are_told_apart(rows, dims, k, centre):
    X = vectors(rows, dims, decay=0.1, mean=0) + 1.5 * vectors(rows, 1, mean=0, seed=1)
    problem = hostile_pca.Problem("tall", X, k, centre, 1e-6)
    assert problem.errors(problem.fit())[1] < 2e-4


def assert_whitened(X, k, **options):
    scores = (pca := PCA(k, whiten=True, **options)).fit_transform(X)
    assert pca.rank_ == k
    np.testing.assert_allclose(pca.explained_variance_, exact_variances(X)[:k], rtol=3e-4)
    np.testing.assert_allclose(scores.std(axis=0, ddof=1, dtype=float), 1, rtol=1e-3)


@pytest.mark.parametrize(("rows", "tol"), [(300, 1e-6), (300, 0), (500, 1e-6), (500, 0)])
def test_real_rows_beside_one_large_column_are_whitened(real_data, rows, tol):
    bert = np.load(real_data / "phrasebank" / "bert.npy")[:rows]
    for seed in range(10):
        column = 1e4 * np.random.default_rng(seed).standard_normal(rows, np.float32)
        assert_whitened(np.column_stack([bert, column]), 32, tol=tol)


@pytest.mark.parametrize("drift", [30, 300, 3000])
def test_whitening_keeps_every_component_under_a_shared_drift(drift):
    for seed in range(3):
        X = np.random.default_rng(seed).standard_normal((3000, 64))
        assert_whitened((X + np.linspace(0, drift, 3000)[:, None]).astype(np.float32), 64)


@pytest.mark.parametrize("seed", [*range(9), 35, 63, 98, 228, 360, 1576])
def test_drawn_problems_are_right_on_every_route(seed):
    problem = hostile_pca.drawn(seed)
    assert not any(hostile_pca.faults(problem, problem.fit()).values())


def test_the_long_run_counts_faults(monkeypatch, capsys):
    def of_some_rows(problem):
        return decompose(ArraySource(problem.X[::2]), problem.k, centre=problem.centre)

    monkeypatch.setattr(hostile_pca.Problem, "fit", of_some_rows)
    hostile_pca.main(["--trials", "1"])
    assert "hung: 0, wrong: 1, unconverged: 0, failed by the referee: 1" in capsys.readouterr().out
