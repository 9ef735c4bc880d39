import csv
import tracemalloc

import numpy as np
import pytest

from pcabench import InputError, load_model, sweep, transform
from pcabench.studies.transform import study as module
from tests.studies.sweep.test_study import planted

LABELS = np.array(["-1", "=1+1", 'a,"b"\nc'])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    X, y = planted(1500, 32)
    sweep(X, LABELS[y], C=1.0).save(path := tmp_path_factory.mktemp("model") / "model.npz")
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_VALUES", 32 * 700)


@pytest.mark.parametrize(
    ("given", "written"), [("f2", "f2"), ("f4", "f4"), ("f8", "f8"), ("i1", "f4")]
)
def test_blocks_add_up_to_the_estimator_s_answer(tmp_path, model, given, written):
    np.save(tmp_path / "new.npy", X := planted(2500, 32, seed=1)[0].astype(given))
    done = transform(
        model, tmp_path / "new.npy", tmp_path / "z.npy", predictions=tmp_path / "y.csv"
    )
    scores, estimator = np.load(tmp_path / "z.npy"), load_model(model)
    assert (done.rows, done.components, scores.dtype) == (*scores.shape, written)
    np.testing.assert_allclose(scores, estimator[0].transform(X), rtol=1e-3, atol=1e-5)
    with (tmp_path / "y.csv").open(newline="") as file:
        said = [row["label"] for row in csv.DictReader(file)]
    assert said == ["'=1+1" if label == "=1+1" else label for label in estimator.predict(X)]


def test_memory_is_bounded_by_a_block(tmp_path, model):
    np.save(tmp_path / "new.npy", X := np.ones((300_000, 32), np.float16))
    transform(model, X[:5], tmp_path / "first.npy")  # imports are not its memory
    tracemalloc.start()
    transform(model, tmp_path / "new.npy", tmp_path / "z.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "z.npy").stat().st_size / 4


def test_a_bad_row_is_named_and_nothing_is_lost(tmp_path, model):
    X = planted(2000, 32)[0]
    X[1500, 3] = np.nan
    (tmp_path / "z.npy").write_text("mine")
    with pytest.raises(InputError, match="Row 1,500"):
        transform(model, X, tmp_path / "z.npy", predictions=tmp_path / "y.csv", overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("z.npy", "mine")]


@pytest.mark.parametrize(
    ("X", "name", "message"),
    [
        (np.ones((3, 31)), "z.npy", "takes 32 values"),
        (np.ones((3, 32)), "z.csv", r"\.npy file"),
        (np.ones((3, 32)), "taken.npy", "exists"),
        (np.random.default_rng(0).choice([-6e4, 6e4], (99, 32)).astype("f2"), "z.npy", "too large"),
    ],
)
def test_bad_use_is_refused(tmp_path, model, X, name, message):
    (tmp_path / "taken.npy").touch()
    with pytest.raises(InputError, match=message):
        transform(model, X, tmp_path / name)
