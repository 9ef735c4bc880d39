"""`sweep` and `run` on a cluster."""

import json

import numpy as np
import pytest

import pcabench
from pcabench.selection.folds import Fold
from tests.backends.cluster.traffic import rows_within
from tests.cli.invoke import invoke
from tests.problems import labels_for, vectors
from tests.shards import write_shards

X = vectors(3000, 16)
X[2000:2100] = X[:100]
Y = labels_for(X, 3, sharpness=4)
SPLIT = np.random.default_rng(0).choice(["train", "validation", "test"], len(X), p=[0.6, 0.2, 0.2])


@pytest.mark.parametrize("y", [Y, None], ids=["labelled", "unlabelled"])
@pytest.mark.parametrize("form", ["folder", "dask array"])
def test_a_sweep_finds_the_same_and_sees_no_row(da, shards, traffic, monkeypatch, y, form):
    how = {"components": [5], "C": 1.0, "split": SPLIT}
    alone = pcabench.sweep(X, y, **how)
    monkeypatch.setattr("pcabench.data.sources.disk.DiskSource.scan", None)
    if form == "folder":
        found = pcabench.sweep(shards(X, "parquet"), y, backend="dask", **how)
    else:
        labels = None if y is None else da.from_array(y, 500)
        found = pcabench.sweep(da.from_array(X, (1000, 9)), labels, **how)
    assert (found.record.backend, found.k, found.verdict) == ("dask", alone.k, alone.verdict)
    assert "100 duplicate rows" in " ".join(found.record.notes)
    np.testing.assert_allclose(found.table, alone.table, atol=5e-3)
    assert found.timings.rows == alone.timings.rows
    assert rows_within(traffic["in"], X) == 0


def test_a_sweep_on_workers_with_a_device(backend, on_device, shards):
    how = {"components": [3], "C": 1.0, "split": SPLIT}
    for y in (Y, None):
        found = pcabench.sweep(shards(X), y, backend="dask", **how)
        np.testing.assert_allclose(found.table, pcabench.sweep(X, y, **how).table, atol=5e-3)


def test_the_score_test_runs_on_workers_with_a_device(backend, on_device, shards, monkeypatch):
    faint = X.copy()
    faint[:, -1] = 1e-4 * (Y + 0.2 * faint[:, -1])  # informative, but penalised to nothing
    gains, along = [], Fold.gains_along
    monkeypatch.setattr(Fold, "gains_along", lambda *a: gains.append(along(*a)) or gains[-1])
    how = {"components": [16], "split": SPLIT}
    pcabench.sweep(faint, Y, **how)
    expected = gains[0]
    gains.clear()
    pcabench.sweep(shards(faint), Y, backend="dask", **how)
    np.testing.assert_allclose(gains[0], expected, atol=2e-3)


def test_the_commands_take_a_scheduler(address, capfd, tmp_path, monkeypatch):
    monkeypatch.setenv("PCABENCH_SCHEDULER", "")  # a command may set it for its process
    bad = X.copy()
    bad[77, 1] = np.nan
    data = write_shards(tmp_path / "shards", bad, "npy", Y)
    np.save(tmp_path / "split.npy", SPLIT)  # one fold in place of five
    common = [data, "--components", "4", "--C", "1", "--json", "--scheduler", address]
    common += ["--split", tmp_path / "split.npy"]
    assert invoke(capfd, "sweep", *common).refused("77")
    assert invoke(capfd, "sweep", *common, "--backend", "numpy").refused("for the backend dask")
    assert invoke(capfd, "run", *common, "--backends", "numpy").refused("for the backend dask")

    common.append("--drop-nonfinite")
    swept = json.loads(invoke(capfd, "sweep", *common, "--out", tmp_path / "sweep").out)
    assert (swept["backend"], swept["rows"]) == ("dask", len(X) - 1)
    brief = ["--rows", "1000", "--repeats", "1", "--no-tune", "--out", tmp_path / "run"]
    ran = json.loads(invoke(capfd, "run", *common, "--backends", "dask", *brief).out)
    assert {cell["status"] for cell in ran["cells"]} == {"ok"}
    assert ran["backends"][0]["facts"]["workers"] == "2"
