"""Each reducer on data where the right answer is known."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances

from pcabench.backends.sklearn import penalty
from pcabench.errors import UnsupportedError
from pcabench.methods.reducers import LANDMARKS, REDUCERS
from pcabench.methods.storage import Floats, Int8


def fitted(name, X, k, **chosen):
    return REDUCERS[name].make(X, k, **chosen).fit(X)


def decaying(rows=300, width=12, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width)) / np.arange(1, width + 1) + 3


def lost(reducer, X):
    return np.mean((reducer.inverse_transform(reducer.transform(X)) - X) ** 2) / X.var(0).mean()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["pca", "svd"])
def test_pca_and_svd_give_the_scores_of_a_full_decomposition(name, form):
    X = decaying()
    left, values, _ = np.linalg.svd(X - X.mean(0) * (name == "pca"), full_matrices=False)
    scores = fitted(name, form(X), 3).transform(form(X))
    np.testing.assert_allclose(np.abs(scores), np.abs(left * values)[:, :3], atol=5e-3)


@pytest.mark.parametrize("rows", [300, LANDMARKS + 500])
def test_kernel_pca_separates_rings_that_pca_cannot(rows):
    X, y = make_circles(rows, factor=0.3, noise=0.05, random_state=0)
    new, truth = make_circles(400, factor=0.3, noise=0.05, random_state=1)

    def accuracy(reducer):
        model = LogisticRegression(**penalty(100)).fit(reducer.transform(X), y)
        return model.score(reducer.transform(new), truth)

    assert accuracy(fitted("kernel-pca", X, 2, gamma=2.5)) > 0.98
    assert accuracy(fitted("pca", X, 2)) < 0.65


def test_kernel_pca_is_exact_on_few_rows():
    X = decaying()
    exact = KernelPCA(3, kernel="rbf", gamma=0.5 / X.var(0).sum(), eigen_solver="dense")
    ours = fitted("kernel-pca", X, 3, gamma=0.5).transform(X)
    np.testing.assert_allclose(np.abs(ours), np.abs(exact.fit_transform(X)), atol=1e-3)


def test_ica_recovers_mixed_sources_that_pca_leaves_mixed():
    rng, time = np.random.default_rng(0), np.linspace(0, 40, 2000)
    sources = np.c_[np.sin(2 * time), np.sign(np.sin(3.3 * time)), rng.laplace(size=2000) * 0.6]
    X = sources @ (rng.normal(size=(3, 10)) + 1) + 5

    def worst_match(name):
        found = fitted(name, X, 3).transform(X)
        return np.abs(np.corrcoef(sources.T, found.T)[:3, 3:]).max(axis=1).min()

    assert worst_match("ica") > 0.99
    assert worst_match("pca") < 0.9
    assert lost(fitted("ica", X, 3), X) < 1e-6


def test_a_random_projection_keeps_distances_within_the_known_spread():
    X = np.random.default_rng(0).normal(size=(300, 1000))
    pairs = np.triu_indices(300, 1)
    ratios = pairwise_distances(fitted("random", X, 200).transform(X))[pairs]
    ratios /= pairwise_distances(X)[pairs]
    assert ratios.mean() == pytest.approx(1, abs=0.01)
    assert ratios.std() == pytest.approx(1 / np.sqrt(2 * 200), rel=0.15)


def test_an_autoencoder_follows_a_curve_that_no_line_fits():
    angle = np.random.default_rng(0).uniform(0, np.pi, 1200)
    X = np.c_[np.cos(angle), np.sin(angle), np.zeros(1200)] * 1e4 + 7
    assert lost(fitted("autoencoder", X[:1000], 1), X[1000:]) < 0.02
    assert lost(fitted("pca", X[:1000], 1), X[1000:]) > 0.12


def test_the_leading_dimensions_are_the_first_columns():
    X = decaying().astype(np.float32)
    np.testing.assert_array_equal(fitted("leading", X, 5).transform(X), X[:, :5])


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_float16_keeps_eleven_bits_in_any_units(scale):
    X = (decaying() * scale).astype(np.float32)
    error = np.abs(Floats().fit(X).transform(X) / X - 1)
    assert 2.0**-12 < error.max() <= 2.0**-11
    assert np.isfinite(Floats().fit(X).transform(X * 1e6)).all()


def test_int8_errs_by_half_a_step_of_each_column_and_clips_new_rows():
    X = np.c_[decaying() * np.logspace(-6, 6, 12), np.full(300, 4.0)]
    storage = Int8().fit(X)
    error = np.abs(storage.transform(X) - X).max(axis=0)
    np.testing.assert_allclose(error, np.ptp(X, axis=0) / 508, rtol=0.05)
    np.testing.assert_allclose(storage.transform(X[:1] + 1e12)[0], X.max(axis=0))


@pytest.mark.parametrize(("name", "size"), [("pca", 4), ("pca+float16", 2), ("pca+int8", 1)])
def test_what_is_read_back_comes_from_so_many_bytes(name, size):
    X = decaying()
    reducer = fitted(name, X, 6)
    assert reducer[-1].encode(reducer[:-1].transform(X)).nbytes == len(X) * 6 * size
    assert lost(reducer, X) == pytest.approx(lost(fitted("pca", X, 6), X), rel=0.01)


def test_what_a_reducer_cannot_do_is_unsupported():
    with pytest.raises(UnsupportedError, match="allows 1 to 12"):
        fitted("pca", decaying(), 13)
    with pytest.raises(UnsupportedError, match="dense"):
        fitted("int8", sparse.csr_array(decaying()), 12)
