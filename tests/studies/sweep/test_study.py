import json

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

import pcabench
from bench.scripts.verdict_evidence import World, trial
from pcabench import InputError, sweep
from pcabench.backends.engine import NumpyBackend
from pcabench.backends.sklearn import penalty
from tests.conftest import backend_or_skip, on_gpu
from tests.problems import labels_for, vectors

SPLIT = np.random.default_rng(0).choice(["train", "validation", "test"], 3000, p=[0.4, 0.4, 0.2])
TRAIN, VALIDATION, TEST = (name == SPLIT for name in ("train", "validation", "test"))


def planted(rows=3000, dims=40, telling=5, classes=3, seed=0):
    """The label depends on the `telling` strongest axes alone, and on each of them."""
    rng = np.random.default_rng(seed)
    latent = rng.standard_normal((rows, dims))
    signal = latent[:, :telling].sum(axis=1) + 0.2 * rng.standard_normal(rows)
    y = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
    scale = np.where(np.arange(dims) < telling, 3.0, 1.0) * 0.95 ** np.arange(dims)
    rotation = np.linalg.qr(rng.standard_normal((dims, dims)))[0]
    return ((latent * scale) @ rotation + 1).astype(np.float32), y


def overfitted():
    """One strong column tells the class, and a hundred more invite overfitting."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 100))
    y = X[:, 0] + 0.3 * rng.standard_normal(500) > 0
    X[:, 0] *= 5
    return X, y


def recipe(k, C):
    classifier = LogisticRegression(**penalty(C), solver="newton-cg", tol=1e-8)
    return make_pipeline(PCA(k, svd_solver="full"), classifier)


@pytest.mark.parametrize(
    "backend", ["numpy", "sklearn", "sklearnex", *map(on_gpu, ["cupy", "cuml", "sklearn-cupy"])]
)
def test_every_figure_equals_refitting_scikit_learn_for_each_k(backend):
    backend_or_skip(backend)
    X = vectors(3000, 20)
    y = labels_for(X, 3)
    found = sweep(X, y, components=[2, 7], C=0.5, split=SPLIT, backend=backend)
    assert found.record.backend == backend
    assert found.table.k.tolist() == [2, 7, 20]
    X = X.astype(float)
    for row in found.table.itertuples():
        model = recipe(row.k, 0.5).fit(X[TRAIN], y[TRAIN])
        said, pca = model.predict(X[VALIDATION]), model[0]
        errors = X[VALIDATION] - pca.inverse_transform(pca.transform(X[VALIDATION]))
        kept = 1 - np.sum(errors**2) / np.sum((X[VALIDATION] - pca.mean_) ** 2)
        assert row.variance == pytest.approx(kept, abs=1e-4)
        assert row.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5)
        assert row.accuracy == pytest.approx(np.mean(said == y[VALIDATION]), abs=0.004)
        f1 = f1_score(y[VALIDATION], said, average="macro")
        assert row.macro_f1 == pytest.approx(f1, abs=0.004)
        assert row.train_accuracy == pytest.approx(model.score(X[TRAIN], y[TRAIN]), abs=0.004)
        assert row.bytes == 4 * row.k


def test_it_finds_a_planted_count_between_grid_points():
    found = sweep(*planted(telling=5))
    assert (found.verdict, found.k) == ("reduce", 5)
    assert found.record.metric == "accuracy"
    assert found.record.spectrum.elbow == 5
    assert 5 <= found.k_safe < 40


def test_one_decomposition_a_fold_and_one_for_the_model(monkeypatch):
    calls, fit = [], NumpyBackend.fit_pca
    monkeypatch.setattr(NumpyBackend, "fit_pca", lambda *given: calls.append(1) or fit(*given))
    found = sweep(*planted(500))
    assert len(calls) == found.record.folds + 1 == 6


def test_test_rows_have_no_say_in_anything_that_is_chosen_or_fitted():
    X, y = planted()
    spoiled_X, spoiled_y = X.copy(), y.copy()
    spoiled_X[TEST] *= 50
    spoiled_y[TEST] = (y[TEST] + 1) % 3
    split = np.where(TEST, "test", "train")
    clean, spoiled = sweep(X, y, split=split), sweep(spoiled_X, spoiled_y, split=split)
    assert clean.record.table == spoiled.record.table
    np.testing.assert_array_equal(clean.model.predict_proba(X), spoiled.model.predict_proba(X))
    assert spoiled.record.test.chosen.accuracy.value < 0.5 < clean.record.test.chosen.accuracy.value


@pytest.mark.parametrize("keep", ["safe", "estimate", 7, 40])
def test_test_scores_are_those_of_the_saved_model(keep):
    X, y = planted()
    y = np.array(["no", "yes", "yes"])[y]
    found = sweep(X, y, split=SPLIT, keep=keep)
    assert found.k_saved == {"safe": found.k_safe, "estimate": found.k}.get(keep, keep)
    assert found.k_saved in found.table.k.tolist()
    assert found.model[0].transform(X).shape[1] == found.k_saved
    test, said = found.record.test, found.model.predict(X[TEST])
    assert test.chosen.accuracy.value == np.mean(said == y[TEST])
    assert test.majority.accuracy.value == np.mean(y[TEST] == "yes")
    ours = [(c.precision, c.recall, c.f1, c.rows) for c in test.chosen.classes]
    theirs = precision_recall_fscore_support(y[TEST], said, average=None)
    np.testing.assert_allclose(ours, np.transpose(theirs))
    assert (test.chosen.k, test.full.k) == (found.k_saved, 40)


@pytest.mark.parametrize("factor", [1e-4, 1e3])
def test_scaling_all_vectors_changes_no_verdict(factor):
    X = vectors(2000, 24)
    y = labels_for(X, 4, sharpness=5)
    plain, scaled = sweep(X, y), sweep(X * np.float32(factor), y)
    assert (scaled.verdict, scaled.k, scaled.k_safe) == (plain.verdict, plain.k, plain.k_safe)
    np.testing.assert_allclose(scaled.table.accuracy, plain.table.accuracy, atol=0.002)


def test_copies_do_not_leak():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((150, 200)), rng.integers(0, 2, 150)
    found = sweep(np.repeat(X, 3, axis=0), np.repeat(y, 3))
    assert found.table.accuracy.max() < 0.65
    assert found.record.test.full.accuracy.value < 0.75
    assert (found.verdict, found.record.learnable) == ("undecided", False)


def test_variance_is_measured_on_rows_that_pca_has_not_seen():
    X = np.random.default_rng(0).standard_normal((100, 300))
    found = sweep(X, np.arange(100) % 2, components=20)
    assert found.table.variance[0] == pytest.approx(20 / 300, abs=0.01)
    assert found.record.spectrum.elbow is None


@pytest.mark.parametrize("scale", [0.05, 1e-3])
def test_a_label_in_a_weak_column_means_keep(scale):
    X = np.random.default_rng(0).standard_normal((2000, 30)).astype(np.float32)
    y = X[:, 7] > 0
    X[:, 7] *= scale
    found = sweep(X, y)
    assert (found.verdict, found.k, found.k_safe) == ("keep", 30, 30)
    assert found.model.score(X, y) > 0.97
    np.testing.assert_array_equal(found.model[0].transform(X), X)


def test_a_class_of_one_row_is_named():
    y = np.repeat(["a", "b", "lonely"], [100, 99, 1])
    found = sweep(vectors(200, 6) + (y == "a")[:, None], y)
    assert any("lonely" in note and "Macro-F1" in note for note in found.record.notes)
    assert found.table.macro_f1.iloc[-1] > 0.9


def test_imbalanced_classes_are_judged_by_macro_f1():
    X, y = planted(classes=10)
    found = sweep(X, y == 9, C=1.0)
    assert found.record.metric == "macro_f1"
    np.testing.assert_allclose(
        found.table.loss, found.table.macro_f1.iloc[-1] - found.table.macro_f1
    )


def test_the_grid_stops_at_the_rank_and_says_so():
    found = sweep(vectors(12, 300), np.arange(12) % 2)
    assert found.table.k.max() < 12
    assert any("rank" in note for note in found.record.notes)
    assert found.verdict == "undecided"


def test_counts_beyond_the_rank_are_left_out_and_beyond_the_width_refused():
    X, y = planted(60, 100)
    found = sweep(X, y, components=[5, 90])
    assert 90 not in found.table.k.tolist()
    assert any("k=90" in note for note in found.record.notes)
    with pytest.raises(InputError, match="101 components"):
        sweep(X, y, components=[101])
    with pytest.raises(InputError, match="Cannot keep 90"):
        sweep(X, y, keep=90)


def test_few_sweeps_hand_over_a_model_that_fails_on_fresh_rows():
    trials = [trial(World(600, 12, 2, 1, "hidden"), seed) for seed in range(20)]
    assert sum(one["saved fails"] for one in trials) <= 1
    assert sum(one["estimate fails"] for one in trials) >= 4


@pytest.mark.parametrize("hidden", [-1, "?"])
def test_a_test_split_without_answers_is_not_scored(hidden):
    X, y = planted(dims=10)
    y = np.where(TEST, hidden, y.astype(type(hidden)))
    found, without = sweep(X, y, split=SPLIT), sweep(X[~TEST], y[~TEST], split=SPLIT[~TEST])
    assert (found.record.test, found.record.classes) == (None, 3)
    assert found.record.table == without.record.table
    [note] = [note for note in found.record.notes if str(hidden) in note]
    assert "no test scores" in note


def test_measurements_are_not_classes():
    X, y = load_diabetes(return_X_y=True)
    for labels in (y, np.round(y / 100, 1), np.round(y / 100, 1).astype(str)):
        with pytest.raises(InputError, match="not classes"):
            sweep(X, labels)
    codes = np.unique(y, return_inverse=True)[1]
    for classes in (codes, 1000 + 7 * (codes % 40), codes % 10 / 2):
        assert len(pcabench.load(X, classes).classes) == len(set(classes))


def test_few_rows_are_undecided():
    X = vectors(60, 30)
    assert sweep(X, labels_for(X, 2, sharpness=4)).verdict == "undecided"


def test_it_says_when_fewer_components_are_better():
    found = sweep(*overfitted(), C=100.0)
    assert found.verdict == "reduce"
    assert found.record.row(found.record.better_k).accuracy > found.table.accuracy.iloc[-1] + 0.02


def test_the_components_for_each_share_of_variance():
    X = vectors(3000, 50)
    kept = np.cumsum(PCA().fit(X[TRAIN].astype(float)).explained_variance_ratio_)
    needed = sweep(X, labels_for(X, 2), components=1, C=1, split=SPLIT).record.spectrum.needed
    assert needed == {str(p): np.argmax(kept > p / 100) + 1 for p in (50, 60, 70, 80, 90, 95, 99)}


def test_text_lengths():
    texts = ["one two  three\nfour " * (1 + n % 2) + str(n) for n in range(200)]
    lengths = sweep(*planted(200, 8), texts=texts, C=1).record.text_lengths
    assert (lengths.mean, lengths.deviation, lengths.maximum) == (7, 2, 9)


def test_timings_cover_every_count_and_the_document_is_json():
    found = sweep(*planted(1000, 16), C=1.0)
    document = json.loads(json.dumps(found.document(), allow_nan=False))
    assert list(document["timings"]["train_seconds"]) == [str(k) for k in found.table.k]
    assert min(found.timings.train_seconds.values()) > 0
    assert found.timings.reduce_seconds > 0


@pytest.mark.parametrize("backend", ["numpy", "faiss"])
def test_recall_is_that_of_an_exact_search(backend):
    backend_or_skip(backend)
    X = vectors(3000, 30, mean=0.3, decay=1.2)
    found = sweep(X, components=[1, 4, 16], split=SPLIT, backend=backend)
    svd = TruncatedSVD(16, algorithm="arpack", random_state=0).fit(X[TRAIN].astype(float))

    def neighbours(rows, queries):
        search = NearestNeighbors(n_neighbors=10, metric="cosine")
        searched = TRAIN | queries
        return search.fit(rows[searched]).kneighbors(return_distance=False)[queries[searched]]

    def recall(rows, queries):
        pairs = zip(neighbours(X.astype(float), queries), neighbours(rows, queries), strict=True)
        return np.mean([len(set(a) & set(b)) / 10 for a, b in pairs])

    expected = [recall(svd.transform(X)[:, :k], VALIDATION) for k in (4, 16)]
    np.testing.assert_allclose(found.table.recall[1:], [*expected, 1], atol=0.002)
    assert found.table.recall[0] < 0.1  # with one component all cosines tie
    assert (found.verdict, found.k) == ("reduce", 16)
    reached = recall(found.model.transform(X), TEST)
    assert found.record.test.chosen.recall.value == pytest.approx(reached, abs=0.002)


def test_without_labels_noise_is_kept_and_low_rank_is_reduced():
    rng = np.random.default_rng(0)
    noise = sweep(rng.standard_normal((1000, 64)))
    assert (noise.verdict, noise.k, noise.record.spectrum.elbow) == ("keep", 64, None)
    low = sweep(rng.standard_normal((1000, 5)) @ rng.standard_normal((5, 64)) + 2, recall=0.99)
    assert (low.verdict, low.k) == ("reduce", 6)  # five directions and the mean


def test_without_labels_wide_noise_is_kept():
    found = sweep(np.random.default_rng(0).standard_normal((150, 400)))
    assert (found.verdict, found.k) == ("keep", 400)


@pytest.mark.parametrize("seed", range(25))
def test_any_small_problem_gives_a_consistent_answer(seed):
    rng = np.random.default_rng(seed)
    rows, dims = int(rng.integers(12, 200)), int(np.exp(rng.uniform(0, 5)))
    X = vectors(rows, dims, decay=rng.uniform(0, 2), seed=seed)
    y = labels_for(X, int(rng.integers(2, 5)), seed=seed) if seed % 3 else None
    X = (20 * X).astype(rng.choice(["f2", "f4", "f8", "i2"]))
    found = sweep(X, y, seed=seed)
    table = found.table
    assert found.k <= found.k_safe <= dims
    assert found.k_saved == (found.k_safe if found.verdict == "reduce" else dims)
    assert (found.k_saved < dims) == (found.verdict == "reduce")
    assert table.k.is_monotonic_increasing
    assert table.variance.is_monotonic_increasing
    reduced, allowed = table[table.k < dims], found.record.tolerance + 1e-9
    assert (reduced.loss[reduced.k == found.k] <= allowed).all()
    assert (reduced.loss_bound[reduced.k == found.k_safe] <= allowed).all()
    assert (found.model if y is None else found.model[0]).transform(X).shape == (
        rows,
        found.k_saved,
    )
    json.dumps(found.document(), allow_nan=False)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0},
        {"C": "best"},
        {"components": [0]},
        {"components": [2.5]},
        {"keep": 0},
        {"keep": 2.5},
        {"keep": 9},
        {"tolerance": 1},
        {"recall": 90},
        {"metric": "auc"},
        {"seed": -1},
        {"backend": "gpu"},
        {"backend": "faiss"},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        sweep(*planted(100, 8), **options)


def test_identical_vectors_are_refused():
    with pytest.raises(InputError):
        sweep(np.ones((50, 4)), np.arange(50) % 2)


def test_phrasebank_s_known_answers(real_data):
    folder = real_data / "phrasebank"
    data = pcabench.load(folder / "bert.npy", folder / "labels.txt")
    split = np.full(4846, "train")
    found = sweep(data, components=[5, 50, 100, 300], C=1, split=split)
    table = found.table
    np.testing.assert_allclose(table.accuracy, [0.652, 0.756, 0.778, 0.790, 0.795], atol=0.01)
    np.testing.assert_allclose(table.macro_f1, [0.483, 0.699, 0.728, 0.747, 0.760], atol=0.015)
    assert list(found.record.spectrum.needed.values()) == [19, 33, 57, 102, 202, 320, 574]
    assert (found.record.metric, found.record.test) == ("macro_f1", None)


def test_banking77_s_known_answers(real_data):
    data = pcabench.load(real_data / "banking77/minilm.parquet")
    split = np.where(data.split == "test", "validation", "train")
    table = sweep(data.X, data.y, components=[16, 32, 64, 128], C=10, split=split).table
    np.testing.assert_allclose(table.accuracy, [0.832, 0.889, 0.917, 0.926, 0.931], atol=0.003)


def test_banking77_finds_its_own_C(real_data):
    found = sweep(real_data / "banking77/minilm.parquet", components=16)
    assert found.record.test.full.accuracy.value == pytest.approx(0.93, abs=0.006)
