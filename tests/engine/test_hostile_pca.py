"""Columns that defeat rounding, sampling or centring, against a float64 SVD on every device."""

import numpy as np
import pytest

from pcabench.data.source import ArraySource
from pcabench.engine.pca.decompose import decompose
from tests.problems import exact_variances, hostile_columns, shortfall, vectors


@pytest.mark.parametrize("seed", range(30))
def test_each_variance_is_right(place, seed):
    rng = np.random.default_rng(seed)
    rows, dims = int(rng.integers(50, 1500)), int(rng.integers(20, 500))
    X, k = hostile_columns(rows, dims, seed), int(rng.integers(1, min(rows, dims) // 2))
    ours = decompose(ArraySource(place.put(X)), k)
    assert shortfall(X, ours.axes) < 1e-6
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:k], rtol=3e-4)


@pytest.mark.parametrize("tol", [1e-6, 0])
@pytest.mark.parametrize("rows", [300, 500, 2000])
def test_one_large_column_hides_no_error_in_the_others(place, rows, tol):
    X = vectors(rows, 769, mean=0.3)
    X[:, -1] = 1e3 * np.random.default_rng(0).standard_normal(rows)
    ours = decompose(ArraySource(place.put(X)), 32, tol=tol)
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:32], rtol=3e-4)


def test_a_strong_shared_drift_leaves_every_sound_axis(place):
    X = vectors(3000, 64, dtype=np.float64) + np.linspace(0, 300, 3000)[:, None]
    ours = decompose(ArraySource(place.put(X := X.astype(np.float32))), 64)
    assert ours.rank == 64
    np.testing.assert_allclose(ours.variances, exact_variances(X), rtol=3e-4)
