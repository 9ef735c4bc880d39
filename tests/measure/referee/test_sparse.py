"""The referees for sparse rows agree with those for the same rows made dense."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from pcabench.backends.protocol import Training
from pcabench.backends.registry import get_backend
from pcabench.data.sources.base import ArraySource
from pcabench.measure.referee import sparse
from pcabench.measure.referee.decomposition import DecompositionReferee
from pcabench.measure.referee.logistic import LogisticReferee

SKLEARN = get_backend("sklearn")


@pytest.mark.parametrize("all_eigenvalues", [0, 1500])
@pytest.mark.parametrize("shape", [(120, 50), (50, 120)])
@pytest.mark.parametrize("centre", [True, False])
def test_shortfalls(centre, shape, all_eigenvalues, monkeypatch):
    monkeypatch.setattr(sparse, "_ALL_EIGENVALUES", all_eigenvalues)
    X = scipy.sparse.random_array(shape, density=0.2, rng=0, format="csr")
    ours = sparse.SparseDecompositionReferee(X, centre=centre)
    dense = DecompositionReferee(ArraySource(X.toarray()), centre=centre)
    fit = SKLEARN.fit_pca if centre else SKLEARN.fit_svd
    for k, rows in [(3, 30), (8, shape[0]), (2, 40)]:
        fitted = fit(X[:rows].toarray(), k, {})
        found, expected = ours.score(fitted, k), dense.score(fitted, k)
        assert found.shortfall == pytest.approx(expected.shortfall, abs=1e-8)
        assert found.variance_kept == pytest.approx(expected.variance_kept)
        assert (found.faults, found.met or rows == shape[0]) == (expected.faults, k == 8)


@pytest.mark.parametrize(("classes", "C"), [(2, 1), (4, 1000)])
def test_objective_gaps(classes, C):
    X = scipy.sparse.random_array((150, 200), density=0.05, rng=0, format="csr")
    y = np.arange(150) % classes
    ours = LogisticReferee(ArraySource(X, y), C)
    dense = LogisticReferee(ArraySource(X.toarray(), y), C)
    rough, exact = (
        SKLEARN.fit_logistic(X, Training(y, classes, C), options)
        for options in ({"max_iter": 1}, {"solver": "newton-cg", "tol": 1e-10})
    )
    assert ours.gap(rough) == pytest.approx(dense.gap(rough), rel=1e-3)
    assert ours.gap(exact) < 1e-6 < 1e-3 < ours.gap(rough)
    assert ours.gap(replace(exact, coef=exact.coef * np.nan)) == np.inf


def test_unsorted_rows_are_left_as_they_were():
    X = scipy.sparse.csr_array((np.float32([1, 2, 3]), [2, 0, 1], [0, 2, 3]))
    sparse.SparseDecompositionReferee(X, centre=True)
    np.testing.assert_array_equal(X.toarray(), [[2, 0, 1], [0, 3, 0]])
