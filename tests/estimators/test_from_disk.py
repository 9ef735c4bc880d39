import numpy as np
import pytest
import sklearn.decomposition
import sklearn.linear_model
from sklearn.pipeline import make_pipeline

import pcabench
from pcabench.data.sources.lazy_rows import LazyRows
from tests.shards import FORMS, write_shards


@pytest.fixture(scope="module")
def made():
    return pcabench.synthetic(6000, 24)


@pytest.fixture
def no_room(monkeypatch):
    for module in ("estimators.inputs", "backends.engine"):
        monkeypatch.setattr(f"pcabench.{module}.fits", lambda *_: False)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("backend", ["auto", "numpy", "sklearn"])
def test_pca_of_a_folder_is_that_of_its_rows(form, backend, made, tmp_path):
    folder = write_shards(tmp_path, made.X, form, made.y)
    pca = pcabench.PCA(5, backend=backend)
    scores = pca.fit_transform(str(folder))
    expected = sklearn.decomposition.PCA(5, svd_solver="full").fit_transform(made.X.astype(float))
    np.testing.assert_allclose(scores, expected, atol=5e-3)
    with pytest.raises(ValueError, match="expecting 24 features"):
        pca.transform(write_shards(tmp_path / "narrow", made.X[:, :9], form))


def test_a_pipeline_streams_scores_that_do_not_fit(made, tmp_path, no_room):
    folder = write_shards(tmp_path, made.X, "npy")
    ours = make_pipeline(pcabench.PCA(8), pcabench.LogisticRegression(tol=1e-7)).fit(folder, made.y)
    scores = ours[0].transform(folder)
    assert isinstance(scores, LazyRows)
    np.testing.assert_allclose(scores[[7, 3]], ours[0].transform(made.X[[7, 3]]), atol=1e-4)
    theirs = sklearn.linear_model.LogisticRegression(tol=1e-9, solver="newton-cholesky")
    theirs.fit(np.asarray(scores, float), made.y)
    np.testing.assert_allclose(ours[1].coef_, theirs.coef_, atol=2e-3)
    assert np.mean(ours.predict(folder) == theirs.predict(np.asarray(scores))) > 0.999


def test_a_missing_value_on_disk_is_an_error(made, tmp_path, no_room):
    X = made.X.copy()
    X[5555, 3] = np.nan
    folder, model = write_shards(tmp_path, X, "npy"), pcabench.LogisticRegression()
    for attempt in (
        lambda: pcabench.PCA(3).fit(folder),
        lambda: model.fit(folder, made.y),
        lambda: model.fit(made.X, made.y).predict(folder),
    ):
        with pytest.raises(ValueError, match="NaN"):
            attempt()
