from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.decomposition import PCA, TruncatedSVD

from pcabench.backends.fitted import decomposition_of
from pcabench.data.sources.base import ArraySource
from pcabench.measure.referee.decomposition import DecompositionReferee, projection_faults
from pcabench.measure.referee.sparse import SparseDecompositionReferee
from pcabench.runtime.arrays import HOST
from tests.engine.blocks import Blocks
from tests.problems import vectors

K = 5


def data(rows=300, dims=20, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, dims)) / np.arange(1, dims + 1) + 3


def exact(X, k=K):
    return decomposition_of(PCA(k, svd_solver="full").fit(X), "full", centred=True)


def score(X, fitted, k=K, centre=True):
    return DecompositionReferee(ArraySource(X), centre=centre).score(fitted, k)


@pytest.mark.parametrize("shape", [(300, 20), (15, 60), (9000, 8)])
def test_scikit_learns_exact_answers_have_no_shortfall(shape):
    X = data(*shape)
    fitted = exact(X)
    found = score(X, fitted)
    assert found.met
    assert found.shortfall < 1e-12
    assert found.variance_kept == pytest.approx(fitted.native.explained_variance_ratio_.sum())

    svd = TruncatedSVD(K, algorithm="arpack", random_state=0).fit(X)
    found = score(X, decomposition_of(svd, "arpack", centred=False), centre=False)
    assert found.met
    assert found.shortfall < 1e-12


@pytest.mark.parametrize("seed", range(5))
def test_shortfall_of_any_axes_is_the_variance_that_they_lose(seed):
    X = data(seed=seed)
    fitted = exact(X)
    axes = np.linalg.qr(np.random.default_rng(seed).standard_normal((20, K)))[0].T
    kept = (X @ axes.T).var(axis=0, ddof=1).sum()
    found = score(X, replace(fitted, axes=axes))
    assert found.shortfall == pytest.approx(1 - kept / fitted.variances.sum())
    assert not found.met


def test_a_large_mean_in_float32_does_not_blunt_the_referee():
    X = (data() + 1000).astype(np.float32)
    assert score(X, exact(X.astype(np.float64))).shortfall < 1e-10


WRONG = {
    "mean is wrong": lambda f: replace(f, mean=f.mean + 0.1),
    "the mean is wrong": lambda f: replace(f, mean=None),
    "not orthonormal": lambda f: replace(f, axes=f.axes * 1.01),
    "out of order": lambda f: replace(f, axes=f.axes[::-1], variances=f.variances[::-1]),
    "variances are wrong": lambda f: replace(f, variances=np.sqrt(f.variances)),
    "axes are not finite": lambda f: replace(f, axes=f.axes * np.nan),
    "the axes are not finite": lambda f: replace(f, axes=f.axes * 1e200),
    "axes are not finite or have the wrong shape": lambda f: f.head(K - 1),
    "variances are not finite or have the wrong shape": lambda f: replace(
        f, variances=f.variances[1:]
    ),
    "means are not finite or have the wrong shape": lambda f: replace(f, mean=f.mean.tolist()),
}


@pytest.mark.parametrize("fault", WRONG)
def test_planted_faults_are_named(fault):
    X = data()
    found = score(X, WRONG[fault](exact(X)))
    assert fault in "; ".join(found.faults)
    assert not found.met


REFEREES = {
    "dense": lambda X, centre: DecompositionReferee(ArraySource(X), centre=centre),
    "streamed": lambda X, centre: DecompositionReferee(Blocks(HOST, X, [7, 7, 30]), centre=centre),
    "sparse": lambda X, centre: SparseDecompositionReferee(csr_array(X), centre=centre),
}


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("shape", [(300, 20), (40, 60)])
@pytest.mark.parametrize("kind", REFEREES)
def test_one_large_column_hides_no_wrong_component(kind, shape, centre):
    X = data(*shape) - 3
    X[:, -1] = 1e4 * np.random.default_rng(1).standard_normal(len(X))
    solver = PCA(K + 5, svd_solver="full") if centre else TruncatedSVD(K + 5, algorithm="arpack")
    more, referee = decomposition_of(solver.fit(X), "", centred=centre), REFEREES[kind](X, centre)
    fitted = more.head(K)
    assert referee.score(fitted, K).met

    misclaimed = replace(fitted, variances=fitted.variances * [1, 1, 1.5, 1, 1])
    weaker = replace(fitted, axes=more.axes[[0, 1, 2, 3, 9]])
    weaker = replace(weaker, variances=more.variances[[0, 1, 2, 3, 9]])
    for wrong, number in ((misclaimed, 3), (weaker, 5)):
        assert (found := referee.score(wrong, K)).shortfall < 1e-6
        assert found.faults[0].startswith(f"the variance of component {number} is off by")


@pytest.mark.parametrize("k", [10, 100, 180])
def test_a_randomized_solver_that_meets_the_shortfall_passes(k):
    X = vectors(1500, 250, decay=0.5)
    referee = DecompositionReferee(ArraySource(X), centre=True)
    for power in range(12):
        pca = PCA(k, svd_solver="randomized", iterated_power=power, random_state=0).fit(X)
        if (found := referee.score(decomposition_of(pca, "", centred=True), k)).shortfall <= 1e-3:
            break
    assert found.met
    assert found.shortfall > 1e-4


def test_rounding_beyond_the_rank_is_no_fault():
    X = (data(300, 4) @ data(4, 20, seed=1)).astype(np.float32)
    pca = PCA(10, svd_solver="covariance_eigh").fit(X)
    assert score(X, decomposition_of(pca, "", centred=True), 10).met


def test_long_repeated_or_empty_axes_collect_no_variance():
    X = data()
    fitted = exact(X)
    repeated = np.tile(10 * fitted.axes[:1], (K, 1))
    expected = 1 - fitted.variances[0] / fitted.variances.sum()
    assert score(X, replace(fitted, axes=repeated)).shortfall == pytest.approx(expected)
    assert score(X, replace(fitted, axes=0 * repeated)).shortfall == 1


def test_scores_must_follow_from_the_axes():
    X = data()
    fitted = exact(X)
    scores = fitted.native.transform(X)
    assert not projection_faults(X, scores.astype(np.float32), fitted)
    for wrong in (X @ fitted.axes.T, scores / scores.std(axis=0), scores[:, 1:], scores * np.nan):
        assert projection_faults(X, wrong, fitted)
