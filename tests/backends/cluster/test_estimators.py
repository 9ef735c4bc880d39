"""The estimators on Dask arrays and shard folders."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.pipeline import make_pipeline

import pcabench
from tests.problems import gap, labels_for, vectors

X = vectors(3000, 10)
Y = labels_for(X, 3)
NAMES = np.array(["low", "mid", "top"])[Y]


@pytest.mark.parametrize("form", ["npy", "parquet"])
def test_a_folder_is_read_by_the_workers_alone(backend, shards, monkeypatch, form):
    folder = shards(X, form)
    monkeypatch.setattr("pcabench.data.sources.disk.DiskSource.scan", None)
    pca = pcabench.PCA(4, backend="dask").fit(folder)
    theirs = decomposition.PCA(4, svd_solver="full").fit(X.astype(float))
    assert (pca.backend_, pca.n_samples_) == ("dask", len(X))
    np.testing.assert_allclose(pca.transform(folder), theirs.transform(X), atol=1e-4)
    weights = np.linspace(0.1, 3, len(X))
    model = pcabench.LogisticRegression(backend="dask").fit(folder, Y, weights)
    assert gap(X, Y, model.coef_, model.intercept_, 1.0, weights) < 1e-4
    np.testing.assert_array_equal(model.predict(folder), model.predict(X))


def test_a_pipeline_stays_on_the_cluster_and_answers_lazily(da):
    rows, labels = da.from_array(X, (700, 4)), da.from_array(NAMES, 1000)
    some = rows[:, 0] > np.median(X[:, 0])
    for given, y, own in [(rows, labels, ...), (rows[some], NAMES[some.compute()], some.compute())]:
        model = make_pipeline(pcabench.PCA(0.9, whiten=True), pcabench.LogisticRegression(tol=1e-8))
        alone = model.fit(X[own], NAMES[own]).predict_proba(X[own])
        assert [step.backend_ for step in model.fit(given, y)] == ["dask", "dask"]
        np.testing.assert_allclose(model.predict_proba(given).compute(), alone, atol=1e-3)
        assert model.score(given, y) == pytest.approx(model.score(X[own], NAMES[own]), abs=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_lazy_answers_equal_the_plain_ones(da, classes):
    svd, model = pcabench.TruncatedSVD(10).fit(X), pcabench.LogisticRegression()
    model.fit(X, np.where(classes > Y, NAMES, "low"))
    rows = da.from_array(X, ((0, 2999, 1), (3, 7)))
    methods = [svd.transform, svd.inverse_transform, model.decision_function, model.predict]
    methods += [model.predict_proba, model.predict_log_proba]
    answers = [(method(rows), method(X)) for method in methods]
    svd.fit(-X[:50])
    for lazy, plain in answers:
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, plain.shape, plain.dtype)
        if plain.dtype.kind == "U":
            np.testing.assert_array_equal(lazy.compute(), plain)
        else:
            np.testing.assert_allclose(lazy.compute(), plain, atol=1e-4)
    with pytest.raises(ValueError, match="has 9 features"):
        model.predict(rows[:, 1:])


def test_a_data_frame_keeps_its_column_names(backend):
    dd = pytest.importorskip("dask.dataframe")
    plain = pd.DataFrame(X, columns=list("abcdefghij"))
    frame, labels = dd.from_pandas(plain, 3), dd.from_pandas(pd.Series(NAMES), 2)
    model = pcabench.LogisticRegression().fit(frame, labels)
    assert gap(X, Y, model.coef_, model.intercept_, 1.0) < 1e-4
    np.testing.assert_array_equal(model.predict(frame).compute(), model.predict(plain))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("jihgfedcba")])


def test_another_backend_that_is_named_runs(da):
    assert pcabench.PCA(2, backend="sklearn").fit(da.from_array(X)).backend_ == "sklearn"
