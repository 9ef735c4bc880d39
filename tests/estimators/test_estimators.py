import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import decomposition, linear_model
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from pcabench import PCA, InputError, LogisticRegression, TruncatedSVD
from pcabench.backends.sklearn import penalty
from tests.conftest import backend_or_skip, on_any_device, on_gpu
from tests.problems import gap, labels_for, vectors


@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@parametrize_with_checks([PCA(), PCA(2, whiten=True), TruncatedSVD(), LogisticRegression()])
def test_scikit_learn_s_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [None, 5, 0.5, 0.95])
def test_pca_has_scikit_learn_s_attributes_and_outputs(n_components, whiten):
    X = vectors(300, 20, dtype=np.float64)
    ours = PCA(n_components, whiten=whiten).fit(X)
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    scores = ours.transform(X[:7])
    np.testing.assert_allclose(scores, theirs.transform(X[:7]), atol=1e-9)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    assert ours.backend_ == "numpy"


def test_svd_of_sparse_data_has_scikit_learn_s_attributes():
    X = scipy.sparse.random_array((200, 80), density=0.1, rng=0, format="csc")
    ours = TruncatedSVD(4, tol=1e-12).fit(X)
    theirs = decomposition.TruncatedSVD(4, algorithm="arpack", random_state=0).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 10.0}])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_scikit_learn_s(classes, class_weight):
    X = vectors(400, 8, mean=0.2, dtype=np.float64)
    y = np.array(["b", "a", "007"])[labels_for(X, classes)]
    ours = LogisticRegression(2.0, tol=1e-10, class_weight=class_weight).fit(X, y)
    theirs = linear_model.LogisticRegression(
        **penalty(2.0), solver="newton-cg", tol=1e-9, class_weight=class_weight
    ).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_grid_search_over_a_pipeline_chooses_as_with_scikit_learn():
    X, y = load_digits(return_X_y=True)
    counts, Cs = {"pca__n_components": [4, 0.9]}, [1e-5, 1e-2]
    grid = {**counts, "logisticregression__C": Cs}
    ((name, _),) = penalty(1).items()
    same = {f"logisticregression__{name}": [penalty(C)[name] for C in Cs], **counts}
    exact = linear_model.LogisticRegression(solver="newton-cg", tol=1e-8)
    ours = GridSearchCV(make_pipeline(PCA(), LogisticRegression()), grid, cv=3).fit(X, y)
    theirs = GridSearchCV(make_pipeline(decomposition.PCA(), exact), same, cv=3).fit(X, y)
    assert ours.best_index_ == theirs.best_index_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=0.003)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), ours.predict(X))


def test_data_frames_keep_their_names():
    frame = pd.DataFrame(vectors(50, 3), columns=["x", "y", "z"])
    scores = PCA(2).set_output(transform="pandas").fit_transform(frame)
    assert list(scores.columns) == ["pca0", "pca1"]


@pytest.mark.parametrize(
    "name",
    [
        *("numpy", "sklearn", "sklearnex", *on_any_device("torch")),
        *map(on_gpu, ("cupy", "cuml", "sklearn-cupy")),
    ],
)
def test_the_named_backend_runs_and_whitens_any_batch_alike(name):
    backend_or_skip(name)
    X = vectors(500, 12, mean=0.3)
    y, pca = labels_for(X, 3), PCA(4, whiten=True, backend=name)
    scores = pca.fit_transform(X)
    model = LogisticRegression(backend=name).fit(scores, y)
    assert pca.backend_ == model.backend_ == name
    np.testing.assert_allclose(scores, PCA(4, whiten=True).fit_transform(X), atol=2e-3)
    np.testing.assert_allclose(pca.transform(X[:1]), scores[:1], atol=1e-5)
    assert gap(scores, y, model.coef_, model.intercept_, 1.0) < 1e-3


@pytest.mark.parametrize("kind", [PCA, TruncatedSVD])
@pytest.mark.parametrize("name", on_any_device("torch-linalg"))
def test_a_backend_without_a_classifier_reduces(name, kind):
    backend_or_skip(name)
    X, reducer = vectors(500, 12, mean=0.3), kind(4, backend=name)
    np.testing.assert_allclose(reducer.fit_transform(X), kind(4).fit_transform(X), atol=2e-3)
    assert reducer.backend_ == name


@pytest.mark.gpu("cupy")
def test_device_arrays_stay_on_the_device():
    import cupy

    X = vectors(500, 12)
    y, pca = labels_for(X, 3), PCA(4)
    scores = pca.fit_transform(cupy.asarray(X))
    model = LogisticRegression().fit(scores, cupy.asarray(y))
    assert pca.backend_ == model.backend_ == "cupy"
    assert isinstance(model.predict_proba(scores), cupy.ndarray)
    assert gap(scores.get(), y, model.coef_, model.intercept_, 1.0) < 1e-4


def test_a_backend_never_stands_in_for_another():
    backend_or_skip("faiss")
    with pytest.raises(InputError, match="faiss has no truncated SVD"):
        TruncatedSVD(backend="faiss").fit(vectors(20, 5))


def test_stopping_short_is_a_warning():
    X = vectors(300, 20)
    with pytest.warns(ConvergenceWarning, match="objective gap"):
        model = LogisticRegression(max_iter=1).fit(X, labels_for(X, 3))
    assert not model.converged_


@pytest.mark.parametrize(
    "estimator",
    [
        PCA(0),
        PCA(6),
        PCA(1.5),
        PCA("mle"),
        PCA(tol=-1),
        PCA(backend="gpu"),
        LogisticRegression(C=0),
        LogisticRegression(C=float("nan")),
        LogisticRegression(max_iter=1.5),
    ],
    ids=repr,
)
def test_bad_parameters_are_refused(estimator):
    with pytest.raises(InputError):
        estimator.fit(vectors(20, 5), np.arange(20) % 2)


def test_the_known_spectrum_of_bert(real_data):
    X = np.load(real_data / "phrasebank/bert.npy")
    shares = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
    assert [PCA(s).fit(X).n_components_ for s in shares] == [19, 33, 57, 102, 202, 320, 574]
    full = PCA().fit(X)
    np.testing.assert_allclose(full.explained_variance_[:3], [2.97304, 1.69219, 1.29644], atol=1e-5)
    assert full.rank_ == 767
    for k, rmse in ((50, 0.11227), (300, 0.04672)):
        pca = PCA(k).fit(X)
        error = pca.inverse_transform(pca.transform(X)) - X
        assert np.sqrt(np.mean(error**2, dtype=float)) == pytest.approx(rmse, abs=1e-5)
