"""Sweeps of texts and of sparse rows, and their models on new texts."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity

import pcabench
from pcabench import InputError
from pcabench.backends.sklearn import penalty
from pcabench.methods.features.counts import Counts
from pcabench.methods.features.word2vec import Word2Vec
from pcabench.report.sweep import text
from pcabench.selection.texts import load_texts, text_splits
from tests.report.undrawn import skip_rendering
from tests.studies.texts import labelled_texts, write_vectors

TABLE, NEW = labelled_texts(300), labelled_texts(40, seed=1)
TABLE.loc[::5, "label"] = np.random.default_rng(2).permutation(TABLE.label[::5])
SPLITS = text_splits(load_texts(TABLE), 0)


def predicted(model, data, folder, **more):
    pcabench.transform(model, data, predictions=folder / "said.csv", overwrite=True, **more)
    return pd.read_csv(folder / "said.csv").label.tolist()


@pytest.mark.parametrize("backend", ["numpy", "sklearn"])
def test_the_table_is_that_of_scikit_learn_with_a_vocabulary_a_fold(backend):
    found = pcabench.sweep(TABLE, using="tfidf", components=[2, 8], C=10, backend=backend)
    right, errors, entries = np.zeros(3), np.zeros(3), 0
    for training, held in SPLITS.folds:
        words = TfidfVectorizer().fit(TABLE.text[training])
        X, Z = (words.transform(TABLE.text[rows]).toarray() for rows in (training, held))
        entries += Z.size
        for at, k in enumerate([2, 8, None]):
            pca = PCA(k, svd_solver="full").fit(X)
            model = LogisticRegression(**penalty(10), tol=1e-8, solver="newton-cg")
            model.fit(pca.transform(X), TABLE.label[training])
            right[at] += np.sum(model.predict(pca.transform(Z)) == TABLE.label[held])
            errors[at] += np.sum((Z - pca.inverse_transform(pca.transform(Z))) ** 2) * bool(k)
    np.testing.assert_allclose(found.table.accuracy, right / len(SPLITS.development), atol=0.005)
    np.testing.assert_allclose(found.table.rmse, np.sqrt(errors / entries), rtol=1e-3)
    final = TfidfVectorizer().fit(TABLE.text[SPLITS.development])
    assert found.table.k.tolist() == [2, 8, len(final.vocabulary_)]
    assert found.record.spectrum.needed.keys() <= {"50"}


@pytest.mark.parametrize("labels", ["label", "none"])
@pytest.mark.parametrize(("using", "kind"), [("bow", Counts), ("cbow:epochs=1,dims=8", Word2Vec)])
def test_no_fit_sees_the_rows_that_it_is_scored_on(using, kind, labels, monkeypatch):
    if kind is Word2Vec:
        pytest.importorskip("fasttext")
    seen, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *given: seen.append(set(given[1])) or fit(*given))
    data = load_texts(TABLE, labels)
    splits = text_splits(data, 0)
    pcabench.sweep(data, using=using, components=[2], C=1)
    allowed = [splits.development, *(training for training, _ in splits.folds)]
    assert sorted(map(sorted, seen)) == sorted(sorted(data.texts[rows]) for rows in allowed)


@pytest.mark.parametrize(("components", "verdict"), [(8, "reduce"), (1, "undecided")])
def test_the_model_takes_new_texts_in_every_form(components, verdict, tmp_path, monkeypatch):
    skip_rendering(monkeypatch)
    clean = labelled_texts(900)
    split = np.resize(["train", "validation", "validation", "test"], 900)
    texts, labels = clean.text.tolist(), clean.label
    found = pcabench.sweep(texts, labels, using="tfidf", components=components, C=100, split=split)
    assert (found.verdict, found.record.test.full.accuracy.value) == (verdict, 1)
    found.save(model := tmp_path / "model.npz")
    (tmp_path / "new.txt").write_text("\n".join(NEW.text))
    NEW.assign(vector=[[0.5, 1.5]] * 40).to_parquet(tmp_path / "other.parquet")
    NEW.set_axis(["a", "b"], axis=1).assign(x=0.5, z=1.5).to_csv(tmp_path / "odd.csv")
    pcabench.embed(NEW, model, tmp_path / "own.npz")
    pcabench.embed(NEW, "bow", tmp_path / "bow.npz")
    files = [tmp_path / name for name in ("new.txt", "other.parquet", "own.npz", "bow.npz")]
    for data in (*files, NEW, NEW.text, pcabench.load(files[2]).X):
        assert predicted(model, data, tmp_path) == NEW.label.tolist()
    assert predicted(model, tmp_path / "odd.csv", tmp_path, texts="a") == NEW.label.tolist()
    for pipeline in (found.model, pcabench.load_model(model)):
        assert pipeline.predict(NEW.text).tolist() == NEW.label.tolist()
    pcabench.transform(model, files[0], tmp_path / "rows.npy")
    expected = scipy.sparse.csr_array(found.model[:-1].transform(NEW.text)).toarray()
    np.testing.assert_allclose(np.load(tmp_path / "rows.npy"), expected, atol=1e-6)
    assert "Variance kept" in pcabench.sweep_html(found)


def test_a_sweep_of_an_embedded_file_keeps_its_split_and_its_features(tmp_path):
    done = pcabench.embed(labelled_texts(600), "tfidf", tmp_path / "a.parquet")
    found = pcabench.sweep(done.out, components=8, C=100)
    assert (found.record.folds, found.record.training_rows) == (1, done.fitted_rows)
    assert found.model.predict(NEW.text).tolist() == NEW.label.tolist()
    again = pcabench.sweep(done.out, using="bow", split="none", components=2, C=1)
    assert (again.record.folds, again.record.features) == (5, "bow")


def test_word_vectors_that_moved_are_found_again_and_changed_ones_refused(tmp_path):
    using = write_vectors(tmp_path / "v.txt")
    found = pcabench.sweep(TABLE, using=using, components=4, C=1)
    found.save(model := tmp_path / "model.npz")
    expected = found.model.predict(NEW.text).tolist()
    assert str(tmp_path) not in repr(found.record)
    moved = str((tmp_path / "v.txt").rename(tmp_path / "w.txt"))
    with pytest.raises(InputError, match=r"v\.txt is not there.*--using"):
        predicted(model, NEW, tmp_path)
    assert predicted(model, NEW, tmp_path, using=moved) == expected
    write_vectors(tmp_path / "v.txt", seed=1)
    with pytest.raises(InputError, match="not those that these features were made with"):
        predicted(model, NEW, tmp_path)


def test_without_labels_the_recall_is_that_of_an_exact_svd():
    X = scipy.sparse.random_array((200, 60), density=0.3, rng=0, format="csr")
    split = np.where(np.arange(200) < 150, "train", "validation")
    found = pcabench.sweep(X, split=split, components=[5, 30])

    def neighbours(rows):
        return np.argsort(2 * np.eye(200) - cosine_similarity(rows))[150:, :10]

    axes = np.linalg.svd(X[:150].toarray())[2]
    for k, recall in zip([5, 30, 60], found.table.recall, strict=True):
        pairs = zip(neighbours(X), neighbours(X @ axes[:k].T), strict=True)
        assert recall == pytest.approx(np.mean([np.isin(*pair) for pair in pairs]), abs=0.005)


def test_sparse_rows_are_never_made_dense_and_their_true_size_is_told():
    rng, rows, dims = np.random.default_rng(0), 3000, 60_000
    y = rng.integers(2, size=rows)
    columns = np.column_stack([y, rng.integers(2, dims, (rows, 4))]).ravel()
    X = scipy.sparse.csr_array((np.ones(5 * rows, "f"), (np.arange(rows).repeat(5), columns)))
    split = np.array(["train", "train", "validation", "test"])[np.arange(rows) % 4]
    tracemalloc.start()
    found = pcabench.sweep(X, y, components=24, C=1, split=split)
    assert found.timings.rows == 1500
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * dims * 4 / 8
    assert found.record.vector_bytes <= 5 * 12 + 8
    assert "the sparse rows are smaller" in text.headline(found.record)
    with pytest.raises(InputError, match="limit for sparse rows is 4,096"):
        pcabench.sweep(X, y, components=5000)


@pytest.mark.parametrize(("C", "accuracy", "macro_f1"), [(1, 0.758, 0.669), (10, 0.773, 0.717)])
def test_phrasebank_gives_the_known_tfidf_scores(real_data, C, accuracy, macro_f1):
    path = real_data / "phrasebank/Sentences_50Agree.txt"
    found = pcabench.sweep(path, using="tfidf", split=["train"] * 4846, components=1, C=C)
    full = found.record.table[-1]
    assert full.accuracy == pytest.approx(accuracy, abs=0.008)
    assert full.macro_f1 == pytest.approx(macro_f1, abs=0.015)
