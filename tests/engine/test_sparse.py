import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.decomposition import PCA

import pcabench
from pcabench.data.sources.base import ArraySource
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.project import project
from pcabench.errors import NotFiniteError
from tests.problems import dense, exact_variances, shortfall


def counts(shape, density=0.1, seed=0):
    X = scipy.sparse.random_array(shape, density=density, rng=seed, format="csr")
    return (X * (40 * np.arange(1.0, shape[1] + 1) ** -0.3)).tocsr()


@pytest.mark.parametrize(
    ("dtype", "centre"),
    [(np.float32, True), (np.float32, False), (np.float64, True), (np.int32, False), (bool, True)],
)
@pytest.mark.parametrize(
    ("shape", "k", "solver"),
    [
        ((600, 250), 8, "lanczos"),
        ((250, 600), 8, "lanczos"),
        ((150, 200), 150, "eigh"),
        ((12, 9), 8, "eigh"),
    ],
)
def test_sparse_equals_dense(shape, k, solver, dtype, centre):
    X = counts(shape).astype(dtype)
    before = X.copy()
    ours = decompose(ArraySource(X), k, centre=centre)
    moved = dense(X) - dense(X).mean(axis=0) * centre
    exact = np.linalg.svd(moved, compute_uv=False)[:k]
    assert ours.solver == f"sparse+{solver}"
    assert shortfall(X, ours.axes, centre=centre) < 1e-6
    np.testing.assert_allclose(ours.singular_values, exact, rtol=1e-5, atol=1e-5 * exact[0])
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(k), atol=1e-5)
    np.testing.assert_allclose(project(ArraySource(X), ours), moved @ ours.axes.T, atol=1e-3)
    assert (before != X).nnz == 0


@pytest.mark.parametrize("shape", [(500, 200), (200, 500)])
def test_a_column_with_a_large_mean_costs_no_digits(shape):
    values = dense(counts(shape)) / 40
    values[:, 3] += 3000
    X = scipy.sparse.csr_array(values.astype(np.float32))
    ours = decompose(ArraySource(X), 6)
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:6], rtol=1e-5)
    expected = (dense(X) - ours.mean) @ ours.axes.T
    np.testing.assert_allclose(project(ArraySource(X), ours), expected, atol=1e-4)


@pytest.mark.parametrize("centre", [True, False])
def test_equally_common_categories_are_all_found(centre):
    """Sixty equal singular values lie above the rest, and a block holds sixteen."""
    category = np.concatenate([np.repeat(np.arange(60), 9), 60 + np.arange(3000) // 2 % 1000])
    weights = np.where(category < 60, 1, np.random.default_rng(0).random(len(category)))
    X = scipy.sparse.csr_array((weights, (np.arange(len(category)), category)))
    matrix = np.cov(X.toarray().T, bias=True) if centre else (X.T @ X).toarray() / X.shape[0]
    ours = decompose(ArraySource(X), 64, centre=centre)
    exact = np.linalg.eigvalsh(matrix)[:-65:-1] * X.shape[0]
    np.testing.assert_allclose(ours.singular_values**2, exact, rtol=1e-4)


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
@pytest.mark.parametrize("filled", [0, 3])
def test_more_components_than_the_rank(shape, filled, centre):
    X = scipy.sparse.diags_array(1.0 * (np.arange(200) < filled), shape=shape, dtype="f4").tocsr()
    ours = decompose(ArraySource(X), 10, centre=centre)
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(10), atol=1e-5)
    assert ours.rank == filled


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
def test_the_scale_is_of_no_account(shape, scale):
    X = (counts(shape) * scale).astype(np.float32)
    np.testing.assert_allclose(decompose(ArraySource(X), 4).variances, exact_variances(X)[:4], 1e-5)


def test_entries_that_are_stored_twice_add_up():
    X = counts((300, 200))
    halves = scipy.sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr))
    ours = decompose(ArraySource(halves), 4)
    np.testing.assert_allclose(ours.total_variance, exact_variances(X).sum())
    assert halves.nnz == 2 * X.nnz


def test_a_bad_value_is_an_error():
    X = counts((300, 200))
    X.data[-1] = np.nan
    with pytest.raises(NotFiniteError):
        decompose(ArraySource(X), 4)


def test_pca_never_fills_the_matrix_in():
    X = counts((5000, 20_000), density=7e-4).astype(np.float32)
    theirs = PCA(5, svd_solver="arpack", random_state=0).fit(X.astype(np.float64))
    tracemalloc.start()
    ours = pcabench.PCA(5).fit(X)
    scores = ours.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 20_000 * 4 / 20
    np.testing.assert_allclose(
        ours.explained_variance_ratio_, theirs.explained_variance_ratio_, 1e-5
    )
    np.testing.assert_allclose(scores, theirs.transform(X), atol=2e-2)
