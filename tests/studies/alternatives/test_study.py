"""The comparison on data where the outcome is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import pcabench
from pcabench.backends.sklearn import penalty
from pcabench.data.splits import make_splits
from pcabench.errors import InputError, UnavailableError
from pcabench.methods.classifiers import CLASSIFIERS
from pcabench.methods.features.counts import Counts
from pcabench.methods.features.word2vec import Word2Vec
from pcabench.methods.reducers import REDUCERS
from pcabench.studies.alternatives.study import alternatives
from tests.studies.alternatives.problems import (
    clouds,
    quick,  # noqa: F401
    sentences,
)

pytestmark = pytest.mark.usefixtures("quick")


def test_the_default_runs_every_method_at_equal_bytes():
    found = alternatives(*clouds(150, 32), folds=1)
    table = found.table
    assert set(table.status) == {"ok"}
    assert set(table.reducer) == set(REDUCERS)
    assert set(table.classifier) == set(CLASSIFIERS)
    sized = table.dropna(subset="components")
    width = sized.reducer.map({"pca+float16": 2, "pca+int8": 1}).fillna(4)
    assert (sized.components * width == sized.bytes).all()
    whole = table[table.components.isna()]
    assert dict(zip(whole.name, whole.bytes, strict=True)) == {
        "majority": 0,
        "full width, logistic": 128,
        "float16, logistic": 64,
        "int8, logistic": 32,
    }
    for point in found.record.points:
        if point.reducer not in ("none", "pca"):
            rival = found.record.point(point.rival)
            assert (rival.reducer, rival.bytes) == ("pca", point.bytes)
        parts = (point.reduce_seconds or 0) + point.classifier_seconds
        assert point.seconds == pytest.approx(parts + point.inference_seconds * 30, rel=0.2)
    json.dumps(found.document(), allow_nan=False)


def test_scores_are_those_of_scikit_learn_on_the_rows_of_a_sweep():
    X, y = clouds()
    point = alternatives(X, y, reducers="leading", bytes=24, seed=3).record.point(
        "leading k=6, logistic"
    )
    splits = make_splits(pcabench.load(X, y), 3)

    def y_pred(training, held):
        model = LogisticRegression(**penalty(point.settings["C"]), tol=1e-8)
        return model.fit(X[training, :6].astype(float), y[training]).predict(X[held, :6])

    y_true = np.concatenate([y[held] for _, held in splits.folds])
    pooled = np.concatenate([y_pred(*fold) for fold in splits.folds])
    assert point.accuracy == pytest.approx(np.mean(pooled == y_true), abs=0.007)
    assert point.macro_f1 == pytest.approx(f1_score(y_true, pooled, average="macro"), abs=0.007)
    tested = np.mean(y_pred(splits.development, splits.test) == y[splits.test])
    assert point.test_accuracy.value == pytest.approx(tested, abs=0.013)


def test_kernel_pca_wins_on_rings():
    X, y = make_circles(400, factor=0.3, noise=0.05, random_state=0)
    found = alternatives(X * 1e6, y, reducers="kernel-pca", bytes=8, folds=2).record
    winner = found.point(found.picks.best)
    assert (winner.reducer, winner.bytes_front, winner.within_noise_of) == ("kernel-pca", True, ())
    assert winner.test_accuracy.value > 0.97
    assert winner.gain > 0.3


@pytest.mark.parametrize("rotated", [False, True])
def test_a_label_in_a_faint_direction_is_found_at_full_width_and_lost_by_pca(rotated):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 8))
    y = X[:, 7] > 0
    X[:, 7] *= 1e-3
    X = X @ np.linalg.qr(rng.normal(size=(8, 8)))[0] if rotated else X
    found = alternatives(X, y, classifiers="svm", bytes=16, folds=2).record
    assert found.point("full width, logistic").accuracy > 0.95
    assert found.point("full width, svm").accuracy > 0.95
    assert found.point("pca k=4, logistic").accuracy < 0.6


def test_the_units_of_the_vectors_change_no_score():
    X, y = clouds(200)
    asked = {"reducers": "pca+int8,ica", "classifiers": "svm,naive-bayes", "bytes": 16, "folds": 1}
    plain, scaled = (alternatives(X * factor, y, **asked).table for factor in (1, 2.0**-30))
    np.testing.assert_allclose(scaled.accuracy, plain.accuracy, atol=0.02)


def test_the_test_rows_decide_nothing():
    X, y = clouds(300)
    split = np.where(np.arange(300) < 220, "train", "test")
    other_X, other_y = X.copy(), y.copy()
    other_X[220:], other_y[220:] = X[220:] * 50 + 9, (y[220:] + 1) % 3
    asked = {"reducers": "pca+int8,kernel-pca", "bytes": 8, "split": split, "folds": 1}
    first, second = alternatives(X, y, **asked), alternatives(other_X, other_y, **asked)
    chosen = ["name", "settings", "accuracy", "bytes_front", "loss", "within_noise_of_best"]
    assert first.table[chosen].equals(second.table[chosen])
    assert first.picks.smallest == second.picks.smallest
    assert not first.table.test_accuracy.equals(second.table.test_accuracy)


def test_copies_of_noise_teach_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 60)), rng.integers(2, size=100)
    found = alternatives(np.tile(X, (3, 1)), np.tile(y, 3), reducers="random", bytes=160).record
    assert max(point.accuracy for point in found.points) < 0.7
    assert found.learnable is False


def test_without_test_rows_nothing_is_called_a_test_score():
    split = np.where(np.arange(200) < 150, "train", "validation")
    found = alternatives(*clouds(200), split=split, reducers="pca", bytes=8)
    assert (found.record.training_rows, found.record.test_rows) == (150, 0)
    assert found.table.test_accuracy.isna().all()
    assert (found.table.inference_seconds > 0).all()


@pytest.mark.parametrize(
    ("error", "status"),
    [(MemoryError(), "out_of_memory"), (ZeroDivisionError("in /a/b/c"), "crashed")],
)
def test_every_entry_ends_in_a_status(monkeypatch, error, status):
    def fail(*_):
        raise error

    def forever(*_):
        while True:
            pass

    monkeypatch.setitem(REDUCERS, "svd", replace(REDUCERS["svd"], steps=fail))
    X, y = clouds(100)
    found = alternatives(X.astype(np.float16), y, reducers="svd,float16", bytes=[8, 400], folds=1)
    assert dict(zip(found.table.name, found.table.status, strict=True)) == {
        "majority": "ok",
        "full width, logistic": "ok",
        "pca k=2, logistic": "ok",
        "pca k=100, logistic": "unsupported",
        "float16, logistic": "unsupported",
        "svd k=2, logistic": status,
        "svd k=100, logistic": "unsupported",
    }
    assert found.table[found.table.status != "ok"][["seconds", "accuracy"]].isna().all(axis=None)
    assert "/a/b" not in json.dumps(found.document())

    monkeypatch.setitem(REDUCERS, "svd", replace(REDUCERS["svd"], steps=forever))
    found = alternatives(X, y, reducers="svd", bytes=8, folds=1, timeout=0.2).record
    assert found.point("svd k=2, logistic").status == "timeout"


def test_an_interrupt_keeps_the_finished_points():
    def progress(text):
        if "svd" in text:
            raise KeyboardInterrupt

    found = alternatives(*clouds(100), reducers="svd,random", bytes=8, progress=progress)
    assert found.interrupted
    assert found.table.status.tolist() == ["ok"] * 3 + ["interrupted"] * 2
    assert found.picks.best in ("full width, logistic", "pca k=2, logistic")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_without_labels_recall_is_that_of_a_plain_search(form):
    X = clouds(120)[0].astype(float)
    split = np.repeat(["train", "validation", "test"], [60, 30, 30])
    found = alternatives(form(X), split=split, reducers="svd", bytes=16).record

    def nearest(rows):
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return np.argsort(-unit[60:] @ unit.T)[:, 1:11]

    reduced = X[:90] @ np.linalg.svd(X[:60])[2][:4].T
    kept = [len({*a} & {*b}) for a, b in zip(nearest(X[:90]), nearest(reduced), strict=True)]
    assert found.metric == "recall"
    assert found.point("svd k=4").recall == pytest.approx(np.mean(kept) / 10, abs=0.004)
    assert found.point("full width").test_recall.value == 1


def recall_of(X, stored):
    def nearest(rows):
        unit = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
        return np.argsort(np.eye(len(unit)) * 9 - unit @ unit.T)[150:, :10]

    return np.mean([np.isin(*pair) for pair in zip(nearest(X), nearest(stored), strict=True)])


def test_without_labels_recall_is_that_of_the_vectors_as_stored():
    X, split = clouds(300)[0], np.repeat(["train", "validation", "test"], [150, 100, 50])
    found = alternatives(X, split=split, reducers="all", bytes=16).record
    points, X = [point for point in found.points if point.status == "ok"], X[:250]
    assert {point.reducer for point in points} >= set(REDUCERS) - {"float16"}
    for point in points:
        model = REDUCERS[point.reducer].make(X[:150], point.components, **point.settings)
        stored = model.fit(X[:150]).transform(X)
        assert stored.shape[1] == (point.components or 16)
        assert point.recall == pytest.approx(recall_of(X, stored), abs=0.003), point.name

    centred = X - X[:150].mean(axis=0)
    scores = centred @ np.linalg.svd(centred[:150])[2].T
    low, high = scores[:150].min(axis=0), scores[:150].max(axis=0)
    in_bytes = low + np.rint((scores - low) / (high - low) * 254).clip(0, 254) * (high - low) / 254
    by_hand = {"pca k=4": scores[:, :4], "pca+float16 k=8": scores[:, :8].astype("f2")}
    for name, stored in {**by_hand, "pca+int8 k=16": in_bytes}.items():
        assert found.point(name).recall == pytest.approx(recall_of(X, stored), abs=0.003)


def test_sparse_rows_stay_sparse_and_count_their_stored_values(monkeypatch):
    texts, y = sentences()
    X = sparse.csr_array(CountVectorizer(dtype=np.float32).fit_transform(texts))
    data = pcabench.load(X, y)
    toarray = sparse.csr_array.toarray

    def narrow_only(self, *arguments, **options):
        assert self.shape[1] < X.shape[1]
        return toarray(self, *arguments, **options)

    for kind in (sparse.csr_array, sparse.csr_matrix):
        monkeypatch.setattr(kind, "toarray", narrow_only)
    found = alternatives(data, bytes=16, folds=1).record
    assert {(point.status, point.detail) for point in found.points} == {("ok", "")}
    assert found.point("full width, svm").bytes == pytest.approx(8 * X.nnz / 300, abs=0.06)
    assert found.point("pca k=4, logistic").accuracy == 1


def test_features_learn_from_training_texts_only_and_their_time_counts(monkeypatch):
    texts, y = sentences()
    seen, fit = [], Counts.fit

    def watched(self, given, seed=0):
        seen.append(frozenset(given))
        return fit(self, given, seed)

    def missing(*_):
        raise UnavailableError("It needs fasttext.")

    monkeypatch.setattr(Counts, "fit", watched)
    monkeypatch.setattr(Word2Vec, "fit", missing)
    split = np.repeat(["train", "test"], [240, 60])
    found = alternatives(texts, y, split=split, reducers="none", bytes=16).record
    assert len(set(seen)) == 6
    assert frozenset.union(*seen) == set(texts[:240])
    statuses = {point.features: point.status for point in found.points}
    assert [statuses[name] for name in ("tfidf", "bow", "cbow")] == ["ok", "ok", "unavailable"]
    point = found.point("tfidf, full width, logistic")
    assert point.test_accuracy.value == 1
    assert point.train_seconds == point.features_seconds + point.classifier_seconds
    assert point.model_bytes > 4 * 280


def test_features_that_learn_nothing_are_made_once(tmp_path):
    texts, y = sentences(100)
    words = ["sad -1 0", "glad 1 0", *(f"word{n} 0 {n}" for n in range(40))]
    (tmp_path / "words.txt").write_text("\n".join(words))
    split = np.repeat(["train", "validation", "test"], [60, 20, 20])
    using = f"glove:{tmp_path / 'words.txt'}"
    found = alternatives(texts, y, split=split, using=using, reducers="none")
    point = found.record.point("glove:words.txt, full width, logistic")
    assert (point.bytes, point.accuracy, point.test_accuracy.value) == (8, 1, 1)
    assert str(tmp_path) not in json.dumps(found.document())


def test_a_whole_pipeline_runs_on_the_same_rows():
    texts, y = sentences()
    own = make_pipeline(CountVectorizer(), MultinomialNB())
    found = alternatives(texts, y, using="bow", reducers="pca", bytes=4, pipelines={"own": own})
    point = found.record.point("own")
    assert (point.features, point.bytes, point.test_accuracy.value) == ("texts", None, 1)
    assert min(point.train_seconds, point.inference_seconds, point.model_bytes) > 0
    assert not hasattr(own[0], "vocabulary_")


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"reducers": "pca,umap"}, 'no reducer called "umap"'),
        ({"classifiers": ["tree"]}, "forest"),
        ({"bytes": 50}, "multiples of 4"),
        ({"rows": 3}, "at least 20"),
        ({"folds": 0}, "at least 1"),
        ({"timeout": float("nan")}, "timeout"),
        ({"metric": "f1"}, "macro_f1"),
        ({"seed": 2**32}, "seed"),
        ({"using": "tfidf"}, "needs texts"),
        ({"pipelines": {"own": 3}}, "scikit-learn classifier"),
        ({"y": None, "classifiers": "svm"}, "need labels"),
    ],
)
def test_bad_use_is_refused(asked, cause):
    X, y = clouds(50)
    with pytest.raises(InputError, match=cause):
        alternatives(**{"X": X, "y": y, **asked})


def test_phrasebank_gives_the_known_figures(real_data):
    folder = real_data / "phrasebank"
    found = alternatives(folder / "bert.npy", folder / "labels.txt", reducers="pca", bytes=200)
    known = {"pca k=50, logistic": 0.756, "full width, logistic": 0.795, "majority": 0.594}
    assert {p.name: p.accuracy for p in found.record.points} == pytest.approx(known, abs=0.012)
    assert found.picks.smallest == "full width, logistic"
