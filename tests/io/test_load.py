"""The data check, and what `load` hands on."""

import numpy as np
import pyarrow as pa
import pytest

import pcabench
from pcabench.data.limits import MOST_CLASSES
from pcabench.io.load import load_dense, read_blocks
from tests.io.forms import listed, refusal, sample

X, Y = sample(30)


def test_the_check_counts_zero_rows_duplicates_and_rare_classes():
    values, labels = X.copy(), Y.copy()
    values[3], values[8], values[9] = 0, values[20], values[20]
    values[5], values[6] = [1, -1, 2, -2, 0], 3e38  # their sums are zero and infinite
    labels[np.flatnonzero(Y == "cat")[0]] = "Cat"
    assert pcabench.load(values, labels).notes == (
        "Data check: 30 x 5 float32, all finite, 1 zero row, 2 duplicate rows, "
        "30 labels in 4 classes of 1 to 10 rows.",
        'Rare classes, with fewer than 5 rows: "Cat".',
        'These labels look alike but count as different classes: "Cat", "cat".',
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("seed", range(3))
def test_rows_that_are_not_finite_are_named_and_dropped_only_on_request(seed, dtype):
    rng = np.random.default_rng(seed)
    values, labels = sample(5000, seed=seed)
    values, bad = values.astype(dtype), np.sort(rng.choice(5000, 3, replace=False))
    values[bad, rng.integers(5, size=3)] = np.nan, np.inf, -np.inf
    named = f"3 of its 5,000 rows, counted from 0: {bad[0]}, {bad[1]}, {bad[2]}."
    assert f"{named} --drop-nonfinite" in refusal(values, labels)
    given = {"split": rng.choice(["train", "test"], 5000), "groups": np.arange(5000)}
    data = pcabench.load(values, labels, **given, drop_nonfinite=True)
    assert f"{named} They were dropped." in data.notes[0]
    for field, whole in {"X": values, "y": labels, **given}.items():
        np.testing.assert_array_equal(getattr(data, field), np.delete(whole, bad, 0))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"labels": Y[:-1]}, "30 vectors in array, but 29 values for the labels"),
        ({"labels": np.eye(3)[np.arange(30) % 3]}, "one value a row"),
        ({"labels": np.arange(30)}, "look like ids or measurements"),
        ({"labels": X[:, 0]}, "look like ids or measurements"),
        ({"labels": ["a"] * 30}, "the same label"),
        ({"labels": ["a", "b", None] * 10}, "row 2 (counted from 0)"),
        ({"labels": [0.0, np.nan, 1.0] * 10}, "the label is missing"),
        ({"labels": [{"a": 1}, {"a": 2}] * 15}, "one value a row"),
        ({"split": ["train", "holdout"] * 15}, 'not "holdout"'),
        ({"split": ["test"] * 30}, "no training rows"),
        ({"labels": "nowhere.txt"}, "nowhere.txt"),
    ],
)
def test_columns_that_cannot_be_fitted(given, cause):
    assert cause in refusal(X, **given)


def test_the_limit_on_classes():
    labels = np.arange(3 * (MOST_CLASSES + 1)) // 3
    assert "50,001 classes, and the limit" in refusal(np.ones((len(labels), 2)), labels)


def test_a_dataset_passes_through_and_takes_new_labels():
    data = pcabench.load(listed(X, Y))
    assert pcabench.load(data) is data
    again = pcabench.load(data, np.arange(30) % 2)
    assert (again.X is data.X, again.classes.tolist()) == (True, [0, 1])
    assert "in 2 classes" in again.notes[-1]
    assert pcabench.load(data, "none").y is None
    made = pcabench.synthetic(50, 4)
    assert pcabench.load(made).identity().synthetic
    assert not pcabench.load(made, np.arange(50) % 2).identity().synthetic
    assert pcabench.load("digits").X.shape == (1797, 64)


def test_a_narrower_type_that_overflows_is_refused():
    assert load_dense(X, dtype="float16").X.dtype == np.float16
    with pytest.raises(pcabench.InputError, match="As float16, array has NaN or infinity"):
        load_dense(X * 1e6, dtype="float16")
    with pytest.raises(pcabench.InputError, match="float16, float32 or float64"):
        load_dense(X, dtype="int8")


def test_the_fingerprint_follows_the_content_and_not_the_layout():
    def fingerprint(*given, **options):
        return pcabench.load(*given, **options).identity().fingerprint

    nudged = X.copy()
    nudged[-1, -1] = np.nextafter(nudged[-1, -1], np.float32(9))
    assert fingerprint(np.asfortranarray(X), Y) == fingerprint(X, Y)
    others = [(X,), (X, Y), (nudged, Y), (X, Y[::-1]), (X.astype(float), Y)]
    prints = {fingerprint(*given) for given in others} | {fingerprint(X, Y, groups=Y)}
    assert len(prints) == 6


def test_blocks_need_no_usable_labels_and_hold_little_of_a_parquet_file(tmp_path):
    values = sample(20_000, 64)[0]
    frame = listed(values, np.arange(20_000), np.asarray).assign(category="same")
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1000)
    before, start = pa.total_allocated_bytes(), 0
    for block in read_blocks(tmp_path / "a.parquet", rows=400):
        assert pa.total_allocated_bytes() - before < values.nbytes / 2
        np.testing.assert_array_equal(block, values[start : start + len(block)])
        start += len(block)
    assert start == 20_000


def test_vectors_that_were_turned_down_are_not_called_absent():
    table = {"label": ["a", "b"] * 3, "embedding": [[0.5, 1.5]] * 6}
    assert 'has no texts in "label", "embedding"' in refusal(table, vectors="none")
