"""The whole inspection: its rows, its count, and what it refuses."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from pcabench import InputError, inspect_html, load, sweep
from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.data.splits import make_splits
from pcabench.io.load import open_rows
from pcabench.studies.inspect.sample import draw_sample
from tests.problems import labels_for, vectors
from tests.report.undrawn import skip_rendering
from tests.studies.inspect.spaces import graded, inspect_core

X = vectors(400, 16, decay=1.5)
Y = labels_for(X, 2, sharpness=1)


def test_the_count_and_the_test_rows_are_those_of_a_sweep_with_the_same_seed():
    found, swept = inspect_core(X, Y, seed=3), sweep(X, Y, seed=3, keep="estimate")
    assert (found.k, found.k_from) == (swept.k, "sweep")
    assert found.sweep.table == swept.record.table
    assert found.linear.scores.accuracy == swept.record.test.chosen.accuracy
    assert found.maps.rows[: found.maps.held_out] == tuple(make_splits(load(X, Y), 3).test)


def test_test_rows_change_nothing_that_is_fitted():
    split, moved = np.repeat(["train", "test"], [90, 30]), X[:120].copy()
    moved[90:] = 5 * moved[:89:-1]
    usual, other = (inspect_core(rows, Y[:120], split=split) for rows in (X[:120], moved))
    assert (usual.k, usual.linear.C) == (other.k, other.linear.C)
    assert usual.clusters.silhouettes == other.clusters.silhouettes
    assert usual.clusters.radius == other.clusters.radius
    assert usual.reconstruction.rmse < other.reconstruction.rmse


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_keeps_each_row_on_its_side_and_the_classes_in_proportion(seed):
    data = load(graded(3000, 2, seed), np.repeat([0, 1, 2], [2400, 590, 10]))
    splits = make_splits(data, seed)
    sample = draw_sample(data, splits, 200, (), seed)
    assert len(sample.rows) == 200
    assert np.isin(sample.rows[sample.training], splits.development).all()
    assert np.isin(sample.rows[sample.held_out], splits.test).all()
    assert np.bincount(sample.data.y[sample.held_out]) == pytest.approx([32, 8, 1], abs=1)
    assert np.array_equal(sample.data.X, data.X[sample.rows])


def test_rows_on_disk_give_the_same_inspection_and_keep_their_numbers(tmp_path):
    large = vectors(60_000, 16)
    y = labels_for(large, 2)
    np.save(tmp_path / "large.npy", large)
    data = load(Dataset(open_rows(tmp_path / "large.npy"), y))
    assert isinstance(data.X, DiskRows)
    options = {"components": 4, "sample": 100, "explain": [59_999, 17]}
    found, in_memory = inspect_core(data, **options), inspect_core(large, y, **options)
    assert (found.rows, found.sample_rows) == (60_000, 102)
    assert [one.example.row for one in found.explained] == [17, 59_999]
    assert [one.example.label for one in found.explained] == [str(y[17]), str(y[59_999])]
    for view in ("reconstruction", "maps", "clusters", "network", "explained", "components"):
        assert getattr(found, view) == getattr(in_memory, view)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((X, Y), {"components": 17}, "vectors have 16 values"),
        ((X, Y), {"components": [2, 4]}, "one whole number"),
        ((X, Y), {"components": 0}, "at least 1"),
        ((X, Y), {"sample": 5}, "at least 50"),
        ((X, Y), {"seed": 2**32}, "below"),
        ((X, Y), {"explain": [400]}, "no row 400"),
        ((X, Y), {"explain": [-1]}, "at least 0"),
        ((X, Y), {"explain": range(21)}, "At most 20"),
        ((X,), {"explain": 1}, "no prediction"),
        ((X, Y), {"using": "tfidf"}, "--texts"),
        ((np.ones((40, 3)),), {}, "too few distinct rows"),
        (({"text": ["a b", "c d"] * 9},), {}, "--using"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        inspect_core(*arguments, **options)


def test_sparse_rows_give_what_the_same_rows_give_dense():
    rng = np.random.default_rng(0)
    dense = graded(200, 12) * (rng.random((200, 12)) < 0.5)
    options = {"components": 4, "split": np.repeat(["train", "test"], [150, 50])}
    sparse, usual = (inspect_core(rows, **options) for rows in (csr_array(dense), dense))
    assert sparse.reconstruction.by_row == pytest.approx(usual.reconstruction.by_row, abs=1e-4)
    assert sparse.reconstruction.rmse == pytest.approx(usual.reconstruction.rmse, rel=1e-3)
    assert sparse.maps.reduced.kept == pytest.approx(usual.maps.reduced.kept, abs=0.01)


def test_texts_get_a_vocabulary_from_training_rows_and_components_named_by_their_terms(monkeypatch):
    skip_rendering(monkeypatch)
    rng, y = np.random.default_rng(0), np.arange(150) % 2
    filler = [f"word{number}" for number in range(30)]
    texts = [" ".join([("loss loss", "gain gain")[code], *rng.choice(filler, 4)]) for code in y]
    texts[100:] = [f"{text} unseen" for text in texts[100:]]
    split = np.repeat(["train", "validation", "test"], [100, 20, 30])
    found = inspect_core(texts, y, split=split, using="tfidf", components=3, epochs=20)
    first = found.components[0]
    assert found.dims == 32
    assert {(end.label, end.columns[0]) for end in (first.low, first.high)} == {
        ("0", "loss"),
        ("1", "gain"),
    }
    assert found.network.original.accuracy.value == found.network.reduced.accuracy.value == 1
    assert "Heaviest terms:</b> gain" in inspect_html(found)


def test_phrasebank_has_its_known_spectrum_and_scores(real_data):
    folder = real_data / "phrasebank"
    found = inspect_core(folder / "bert.npy", folder / "labels.txt", components=50, sample=2000)
    assert found.sweep.spectrum.needed["50"] == pytest.approx(19, abs=2)
    assert 0.112 < found.reconstruction.rmse < 0.122  # held-out rows lie a little above 0.1123
    assert found.linear.scores.accuracy.low < 0.756 < found.linear.scores.accuracy.high
