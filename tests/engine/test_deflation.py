"""Scales that no covariance in float64 can span, against a float64 SVD of the rows."""

import numpy as np
import pytest
import scipy.sparse

import pcabench
from pcabench.data.sources.base import ArraySource
from pcabench.engine.pca.decompose import decompose
from tests.conftest import across_places
from tests.problems import exact_variances, vectors


def beside(deviations, rows, dims, dtype):
    rng = np.random.default_rng(0)
    large = (rng.standard_normal((rows, len(deviations))) + 30) * deviations
    return np.column_stack([vectors(rows, dims), large]).astype(dtype)


@across_places(
    shape=[(400, 60), (50, 300)],
    deviations=[[1e7], [1e10], [1e4, 1e7, 1e10], [1e8] * 19],
    dtype=[np.float32, np.float64],
)
def test_timestamps_hide_no_component(place, shape, deviations, dtype):
    if dtype is np.float64 and place.wide is not place:
        pytest.skip("this device has no float64")
    X = beside(deviations, *shape, dtype)
    ours = decompose(ArraySource(place.put(X)), 20)
    assert ours.rank == 20
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:20], rtol=3e-4)
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(20), atol=1e-6)


def test_only_a_few_dead_columns_are_left_out():
    X = vectors(2000, 200, decay=0.3, mean=0)
    X[:, :3] *= np.float32([1e-33, 1e-33, 1e-7])  # as all-MiniLM-L6-v2 has them
    ours = decompose(ArraySource(X), 200)
    assert (ours.solver, ours.rank) == ("covariance+eigh", 197)
    np.testing.assert_allclose(ours.variances[:197], exact_variances(X)[:197], rtol=3e-4)
    X[:, 3:9] *= np.float32(1e-7)
    ours = decompose(ArraySource(X), 200)
    np.testing.assert_allclose(ours.variances[:198], exact_variances(X)[:198], rtol=3e-4)


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("form", ["streamed", "sparse"])
def test_streamed_and_sparse_rows_too(form, centre):
    X = beside([1e8], 600, 200, np.float32)
    rows = scipy.sparse.csr_array(X) if form == "sparse" else X
    ours = decompose(ArraySource(rows, streamed=form == "streamed"), 12, centre=centre)
    exact = np.linalg.svd(X - centre * X.mean(axis=0, dtype=np.float64), compute_uv=False)
    np.testing.assert_allclose(ours.singular_values, exact[:12], rtol=2e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitened_scores_have_unit_variance(dtype):
    scores = pcabench.PCA(20, whiten=True).fit_transform(beside([1e9], 400, 60, dtype))
    np.testing.assert_allclose(np.cov(scores.T), np.eye(20), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mean", [0, 1e3])
def test_rounding_error_does_not_become_a_component(dtype, mean):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((300, 5)) @ rng.standard_normal((5, 40)) + mean).astype(dtype)
    ours = decompose(ArraySource(X), 40)
    assert ours.rank == 5
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(40), atol=1e-6)
