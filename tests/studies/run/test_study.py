from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

import pcabench
from pcabench.backends.sklearn import penalty
from pcabench.errors import InputError
from pcabench.measure.clock import STAGES
from pcabench.measure.store import read_run
from pcabench.studies.run.summary import comparisons
from tests.measure.in_process import in_process  # noqa: F401
from tests.studies import plugins

pytestmark = pytest.mark.usefixtures("in_process")

DATA = pcabench.synthetic(900, 24, seed=1)
SPLIT = np.where(np.arange(900) < 600, "train", "test")
QUICK = {"backends": "numpy", "C": 1.0, "repeats": 1, "tune": False, "baseline": False}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    told = []
    result = pcabench.run(
        DATA.X,
        DATA.y,
        split=SPLIT,
        backends=["numpy", "sklearn"],
        rows=600,
        components=6,
        repeats=2,
        out=tmp_path_factory.mktemp("whole"),
        progress=told.append,
    )
    return result, told


def test_every_cell_is_there_with_its_samples_and_scores(whole):
    record = whole[0].record
    assert [cell.key for cell in record.cells] == [
        (backend, settings, 600, reducer, k)
        for backend in ("numpy", "sklearn")
        for reducer, k in (("pca", 6), ("none", 24))
        for settings in ("shipped", "tuned")
    ]
    for cell in record.cells:
        stages = [s for s in STAGES if cell.reducer == "pca" or s not in ("fit", "transform")]
        assert cell.status == "ok"
        assert {stage: len(times) for stage, times in cell.samples.items()} == dict.fromkeys(
            stages, 2
        )
        assert list(cell.first_call) == stages
        assert 0 < cell.on_device_seconds < cell.seconds
        assert min(cell.pace, cell.startup_seconds, cell.host_peak_bytes + 1) > 0
        assert cell.classifier.error <= 1e-3
        assert bool(cell.classifier.trials) == (cell.settings == "tuned")
    assert read_run(whole[0].path) == record
    assert record.complete
    assert record.backends[1].versions["sklearn"]


def test_scores_are_those_of_a_scikit_learn_pipeline(whole):
    record = whole[0].record
    for cell in record.cells:
        model = make_pipeline(
            PCA(cell.components), LogisticRegression(**penalty(record.settings.C), tol=1e-6)
        )
        said = model.fit(DATA.X[:600].astype(float), DATA.y[:600]).predict(DATA.X[600:])
        assert cell.accuracy.value == pytest.approx(np.mean(said == DATA.y[600:]), abs=0.02)
        assert cell.macro_f1.value == pytest.approx(
            f1_score(DATA.y[600:], said, average="macro"), abs=0.04
        )
        if cell.reducer == "pca":
            kept = model[0].explained_variance_ratio_.sum()
            assert cell.variance_kept == pytest.approx(kept, rel=1e-3)


def test_progress_is_told_after_each_cell(whole):
    result, told = whole
    assert [(p.cell, p.done, p.total) for p in told] == [
        (cell, n, 8)
        for n, cell in enumerate(sorted(result.record.cells, key=lambda cell: cell.components), 1)
    ]
    assert [p.seconds_left > 0 for p in told] == [True] * 4 + [False] * 4


def test_each_pass_solves_the_same_problem_from_nothing_without_test_rows(tmp_path, monkeypatch):
    plugins.install(tmp_path, monkeypatch)
    order = np.r_[np.argsort(DATA.y[:600], kind="stable"), 600:900]  # sorted by class
    X, y = DATA.X[order], DATA.y[order]
    result = pcabench.run(
        X, y, split=SPLIT, backends="spy", rows=[100, 500], components=3, repeats=2, tune=False
    )
    seen, number = plugins.seen_by_spy(), {row.tobytes(): n for n, row in enumerate(X)}
    passes = 4  # the first call, the one for memory, and two samples
    reduced, unreduced = ["fit", "train", "predict"] * passes, ["train", "predict"] * passes
    assert [call["call"] for call in seen] == (reduced + unreduced) * 2

    given = {"fit": set(), "train": set(), "predict": set()}
    for call in seen:
        if call["X"].shape[1] == 24:
            rows = tuple(number[row.tobytes()] for row in call["X"])
            given[call["call"]].add(rows)
        if training := call.get("training"):
            assert (training.C, training.start) == (result.record.settings.C, None)
            assert np.array_equal(training.labels, y[list(rows)])
    small, large = sorted(given["fit"], key=len)
    assert given["train"] == {small, large}
    assert given["predict"] == {tuple(range(600, 900))}
    assert small == large[:100]
    assert max(large) < 600
    assert np.abs(np.bincount(y[list(small)]) - np.bincount(y[:600]) / 6).max() < 1.5


@pytest.mark.parametrize("reducer", ["pca", "svd"])
def test_without_labels_only_the_decomposition_is_timed(reducer):
    result = pcabench.run(
        DATA.X, reducer=reducer, dtype="float16", rows=[5, 900], components=8, **QUICK
    )
    too_few, cell = result.record.cells
    X = DATA.X.astype(np.float16).astype(float)
    squares = np.linalg.svd(X - X.mean(axis=0) * (reducer == "pca"), compute_uv=False) ** 2
    assert (too_few.status, too_few.detail) == ("unsupported", "5 rows have no 8 components.")
    assert list(cell.samples) == ["upload", "fit", "transform", "download"]
    assert (cell.status, cell.accuracy, result.record.data.dtype) == ("ok", None, "float16")
    assert cell.variance_kept == pytest.approx(squares[:8].sum() / squares.sum(), rel=1e-5)


@pytest.mark.skipif(not find_spec("faiss"), reason="faiss is not installed")
def test_a_backend_without_a_classifier_still_has_its_decomposition_timed():
    table = pcabench.run(
        DATA, **QUICK | {"backends": "faiss", "baseline": True}, rows=500, components=4
    ).table
    assert list(table.status) == ["unsupported"] * 2
    assert list(table.fit_seconds.notna()) == [True, False]
    assert table.seconds.isna().all()


@pytest.mark.skipif(bool(find_spec("cuml")), reason="cuML is installed")
def test_a_named_backend_that_is_missing_has_unavailable_cells():
    table = pcabench.run(DATA, **QUICK | {"backends": "cuml,numpy"}, rows=500, components=4).table
    assert list(table.status) == ["unavailable", "ok"]
    for backends, device in (("cuml", None), ("cuml,numpy", 0)):
        with pytest.raises(InputError, match=r"cuml cannot run here.*pip install"):
            pcabench.run(DATA, **QUICK | {"backends": backends}, device=device)


def test_synthetic_runs_of_different_sizes_solve_one_problem():
    def measured(rows):
        return pcabench.run(dims=8, rows=rows, components=2, **QUICK | {"C": "auto"}).record

    small, large = measured([500]), measured([500, 30_000])
    assert len(comparisons([small, large])) == 1
    assert small.cells[0].accuracy == large.cells[0].accuracy
    assert small.data.synthetic
    assert small.data.recipe["seed"] == 0


def test_a_run_resumes_only_with_the_same_settings_and_data(tmp_path):
    def interrupt(progress):
        raise KeyboardInterrupt

    asked = {**QUICK, "rows": 500, "components": [2, 3], "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        pcabench.run(DATA.X, DATA.y, **asked, progress=interrupt)
    stored = (tmp_path / "results.json").read_bytes()
    with pytest.raises(InputError, match="repeats was 1, and is now 2"):
        pcabench.run(DATA.X, DATA.y, **asked | {"repeats": 2})
    with pytest.raises(InputError, match="data was"):
        pcabench.run(DATA.X, DATA.y[::-1], **asked)
    assert (tmp_path / "results.json").read_bytes() == stored

    first = read_run(tmp_path / "results.json")
    result = pcabench.run(DATA.X, DATA.y, **asked)
    assert result.resumed == 1
    assert result.record == replace(
        first, cells=(*first.cells, result.record.cells[1]), complete=True
    )


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"backends": "sklean"}, "no backend 'sklean'. Choose from numpy"),
        ({"backends": []}, "no backend"),
        ({"rows": [0]}, "rows must be whole numbers"),
        ({"rows": 10**6}, "1,000,000 rows were asked for"),
        ({"rows": 2}, "cannot cover 3 classes"),
        ({"components": 25}, "vectors have 24 values"),
        ({"components": [1.5]}, "whole numbers"),
        ({"reducer": "ica"}, "pca or svd"),
        ({"C": -1}, "C must be"),
        ({"repeats": 0}, "repeats must be"),
        ({"threads": 1.5}, "threads must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"dtype": "int8"}, "float16, float32 or float64"),
        ({"dims": 5}, "describe synthetic data"),
        ({"device": 0}, "none of these backends"),
        ({"data": None, "labels": DATA.y}, "no vectors"),
        ({"data": None, "rows": 10**12}, "GB of memory, and"),
        ({"data": DATA.X * 1e6, "dtype": "float16"}, "infinit"),
        ({"split": ["train"] * 900}, "no test rows"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, asked, message):
    with pytest.raises(InputError, match=message):
        pcabench.run(**{"data": DATA, **QUICK, **asked}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_banking77_reaches_its_known_accuracy(real_data):
    import pandas as pd

    table = pd.read_parquet(real_data / "banking77" / "minilm.parquet")
    X, y, split = np.stack(table.embedding), table.label, table.split
    result = pcabench.run(X, y, split=split, rows=10_003, components=32, **QUICK | {"C": 10})
    assert result.table.accuracy[0] == pytest.approx(0.889, abs=0.003)
