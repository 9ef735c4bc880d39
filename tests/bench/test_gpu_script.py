from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from bench.scripts import gpu
from bench.scripts.gpu import failures, run_within
from pcabench.measure.clock import Overtaken
from pcabench.measure.records import Cell


def verdict(*cells):
    devices = {"numpy": "cpu", "cupy": "gpu", "cuml": "gpu"}
    backends = [SimpleNamespace(name=name, device=device) for name, device in devices.items()]
    cells = [Cell(backend, settings, 100, "pca", 8, status) for backend, settings, status in cells]
    return failures(SimpleNamespace(backends=backends, cells=cells))


def test_a_run_without_a_gpu_cell_fails():
    assert verdict(("numpy", "shipped", "ok")) == ["no GPU backend finished a cell"]


@pytest.mark.parametrize("status", ["crashed", "timeout", "out_of_memory", "missed_target"])
def test_one_gpu_backend_does_not_cover_for_another(status):
    (failure,) = verdict(("cupy", "shipped", "ok"), ("cuml", "tuned", status))
    assert failure.startswith(f"cuml at 100 rows, tuned: {status}")


def test_loose_defaults_and_slow_cpus_are_findings():
    cells = [("cuml", "shipped", "missed_target"), ("numpy", "tuned", "timeout")]
    assert verdict(("cupy", "shipped", "ok"), *cells) == []


def test_cells_that_the_time_did_not_reach_are_timeouts(monkeypatch):
    def time_is_up(_):
        raise Overtaken

    monkeypatch.setattr(gpu, "showing_progress", lambda _: nullcontext(time_is_up))
    record = run_within(600, backends="numpy", rows=200, dims=8, components=2, repeats=1, C=1)
    assert [cell.status for cell in record.cells] == ["ok", "timeout", "timeout", "timeout"]
    assert len({cell.key for cell in record.cells}) == 4
