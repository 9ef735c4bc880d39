"""A run on rows that stay on disk."""

import numpy as np
import pytest

import pcabench
from pcabench.runtime.budget import held_bytes
from tests.measure.in_process import in_process  # noqa: F401
from tests.shards import write_shards
from tests.studies import plugins

SETTINGS = {"rows": [1000, 4000], "components": 6, "C": 1.0, "repeats": 1, "threads": 1}


@pytest.fixture
def room_for_2000_rows(monkeypatch, streaming):
    monkeypatch.setattr("pcabench.studies.run.plan.spare_bytes", lambda: 2000 * 64 / 0.3)


@pytest.mark.parametrize("form", ["npy", "parquet"])
@pytest.mark.usefixtures("in_process")
def test_cells_from_disk_score_as_in_memory(form, tmp_path, room_for_2000_rows):
    made, settings = pcabench.synthetic(6000, 16), {**SETTINGS, "tune": form == "npy"}
    folder = write_shards(tmp_path / "data", made.X, form, made.y)
    result = pcabench.run(folder, backends="numpy,sklearn", out=tmp_path / "out", **settings)
    found = pcabench.read_results(tmp_path / "out")
    assert set(found.status) == {"ok"}
    assert (found.streamed == (found.rows == 4000)).all()
    assert "From 4,000 rows on" in result.record.notes[-1]
    held = pcabench.run(made.X, made.y, backends="numpy", **{**SETTINGS, "tune": False}).table
    both = found.query("settings == 'shipped'").merge(held, on=["rows", "components"])
    assert len(both) == 8
    assert (both.fingerprint_x == both.fingerprint_y).all()
    np.testing.assert_allclose(both.accuracy_x, both.accuracy_y, atol=0.005)
    np.testing.assert_allclose(both.variance_kept_x, both.variance_kept_y, atol=1e-5)


def test_the_referee_still_catches_a_wrong_model(tmp_path, room_for_2000_rows, monkeypatch):
    plugins.install(tmp_path, monkeypatch)
    made = pcabench.synthetic(6000, plugins.DIMS)
    settings = {**SETTINGS, "rows": 4000, "components": [plugins.OTHER_C, plugins.BEHAVES]}
    folder = write_shards(tmp_path / "data", made.X, "npy", made.y)
    table = pcabench.run(folder, backends="troubled", tune=False, baseline=False, **settings).table
    assert table.streamed.all()
    assert list(table.status) == ["missed_target", "ok"]


def test_a_backend_is_stopped_at_the_budget_and_the_run_goes_on(tmp_path, monkeypatch):
    plugins.install(tmp_path, monkeypatch)
    settings = {**SETTINGS, "rows": 300, "components": [5, 6], "tune": False, "baseline": False}
    with pcabench.memory_budget(held_bytes() + 7e8):
        table = pcabench.run(dims=16, backends="greedy", **settings).table
    assert list(table.status) == ["out_of_memory", "ok"]
    assert "past the memory budget" in table.detail[0]
