"""Who takes turns with whom, and what one cell's trouble does to the others."""

import numpy as np
import pytest

import pcabench
from pcabench.measure import installation
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import BackendInfo, Cell
from pcabench.measure.store import read_run
from pcabench.measure.worker import WorkerFailure
from pcabench.runtime import budget
from pcabench.studies.run.schedule import schedule
from tests.measure.in_process import InProcess, in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")

SMALL = {"backends": "numpy,sklearn", "dims": 8, "rows": 200, "components": 2, "C": 1}
SMALL |= {"repeats": 3, "baseline": False, "tune": False, "threads": 1}


@pytest.fixture
def watched(in_process, monkeypatch):  # noqa: F811
    """Runs with `trouble(worker, method, calls so far)`. Returns the cells and the calls."""

    def watched(trouble=lambda *_: None, **asked):
        calls = []

        class Watched(InProcess):
            def __init__(self, backend, *_):
                super().__init__(backend)
                self.name = backend

            def call(self, method, *arguments):
                calls.append((self.name, method))
                trouble(self, method, calls)
                return super().call(method, *arguments)

            timed = call

            def close(self):
                calls.append((self.name, "close"))

        monkeypatch.setattr(installation, "Worker", Watched)
        return pcabench.run(**SMALL | asked).record.cells, calls

    return watched


def test_backends_alternate_once_all_are_scored(watched):
    cells, calls = watched()
    passes = [
        name[0] if method == "timed_pass" else "." for name, method in calls if "_pass" in method
    ]
    assert "".join(passes) == "n.s." + "sn" + "ns" + "sn"
    assert cells[0].group == cells[1].group is not None


def test_a_cell_is_charged_only_its_own_time_and_stops_short_of_the_limit(watched):
    def slow(worker, method, _):
        worker.seconds_left -= 33.3 * (worker.name == "sklearn" and method == "timed_pass")

    cells, _ = watched(slow, timeout=100, repeats=5)
    assert [(cell.status, len(cell.totals)) for cell in cells] == [("ok", 5), ("ok", 2)]


def test_a_crash_in_a_turn_costs_no_other_cell_and_its_new_worker_is_warmed_up(watched):
    def crash(worker, method, calls):
        begun = calls.count(("numpy", "inspected_pass")) == 2 and ("numpy", "close") not in calls
        if begun and method == "timed_pass":
            raise WorkerFailure("crashed", "made up")

    (shipped, tuned), calls = watched(crash, backends="numpy", tune=True)
    assert (tuned.status, tuned.samples, tuned.accuracy) == ("crashed", {}, None)
    assert (shipped.status, len(shipped.totals)) == ("ok", 3)
    after = [method for _, method in calls[calls.index(("numpy", "close")) :] if "_pass" in method]
    assert after == ["inspected_pass"] + ["timed_pass"] * 3


@pytest.mark.parametrize(("even_alone", "status"), [(False, "ok"), (True, "out_of_memory")])
def test_a_cell_that_runs_out_of_memory_in_company_is_tried_alone(watched, even_alone, status):
    def crowded(worker, method, calls):
        alone = ("numpy", "close") in calls
        if (worker.name, method) == ("sklearn", "timed_pass") and (even_alone or not alone):
            raise WorkerFailure("out_of_memory", "made up")

    (ours, theirs), _ = watched(crowded)
    assert (ours.status, theirs.status) == ("ok", status)
    assert ours.group != theirs.group


def test_a_resumed_cell_is_not_paired_with_a_stored_one(watched, tmp_path):
    def interrupt(worker, method, calls):
        if (worker.name, method) == ("numpy", "timed_pass") and calls.count(calls[-1]) == 1:
            worker.seconds_left = 0.4  # so it ends, and is saved, after one turn
        elif method == "timed_pass" and (tmp_path / "results.json").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        watched(interrupt, out=tmp_path)
    [stored] = read_run(tmp_path / "results.json").cells
    (kept, resumed), _ = watched(out=tmp_path)
    assert kept == stored
    assert resumed.group != stored.group


def groups_of(names, sizes):
    """Each group as its backends and its size, for rows of 1,000 float32 values."""
    rows = np.broadcast_to(np.float32(0), (max(sizes), 1000))
    problem = RunProblem(rows, None, np.arange(len(rows)), np.arange(0), None)
    infos = {n: BackendInfo(n, "", "gpu" if "cu" in n else "cpu", (), "available") for n in names}
    cells = [Cell(name, "shipped", size, "pca", 8) for name in names for size in sizes]
    found = schedule(cells, problem, infos)
    return [(" ".join(cell.backend for cell in group), group[0].rows) for group in found]


def test_sizes_at_which_the_workers_do_not_fit_together_go_a_backend_at_a_time(monkeypatch):
    monkeypatch.setattr(budget, "spare_bytes", lambda: 8e9)
    assert groups_of(["numpy", "sklearn"], [1000, 500_000, 600_000]) == [
        ("numpy sklearn", 1000),
        *((name, size) for name in ("numpy", "sklearn") for size in (500_000, 600_000)),
    ]
    with budget.memory_budget("8GB"):
        assert groups_of(["numpy", "sklearn"], [1000]) == [("numpy", 1000), ("sklearn", 1000)]


def test_a_cluster_and_each_further_gpu_backend_go_alone(monkeypatch):
    monkeypatch.setattr(budget, "spare_bytes", lambda: 8e9)
    found = groups_of(["dask", "numpy", "cupy", "cuml", "sklearn-cupy", "sklearn"], [1000])
    assert [names for names, _ in found] == ["numpy cupy sklearn", "dask", "cuml", "sklearn-cupy"]
