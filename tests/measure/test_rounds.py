from dataclasses import replace

import pytest

import pcabench
from pcabench.measure.installation import Installation
from pcabench.measure.records import Cell
from pcabench.measure.rounds import Rounds
from pcabench.measure.scorer import Scorer
from pcabench.measure.store import read_run, save_run
from pcabench.studies.run.plan import synthetic_problem
from tests.measure import made_up
from tests.measure.in_process import in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")


class Watched(Installation):
    def __init__(self, name, log):
        self.name, self.log = name, log

    def worker(self, *arguments):
        worker = super().worker(*arguments)
        call = worker.call

        def noted(method, *rest):
            self.log.append((self.name, method, rest))
            return call(method, *rest)

        worker.call = worker.timed = noted
        return worker


def test_the_sides_get_the_same_data_and_take_turns():
    problem, log = synthetic_problem(200, 8, 3, "float32", 0, 1.0)[1], []
    settings = made_up.run(threads=1, repeats=3).settings
    rounds = Rounds(Scorer(problem), settings, [Watched(name, log) for name in "AB"])
    sides = [(Cell("numpy", "shipped", 200, "pca", 2),)] * 2
    turns = []
    for number in (1, 2):
        log.clear()
        sides = rounds.top_up(sides, number)
        turns.append("".join(name for name, method, _ in log if method == "timed_pass")[-6:])
        assert sorted(name for name, method, _ in log if method == "start") == ["A", "B"]
    assert turns == ["ABBAAB", "BAABBA"]
    sent = [[a[2].tobytes() for n, method, a in log if (n, method) == (s, "fill")] for s in "AB"]
    assert sent[0] == sent[1] != []
    assert [len(p.samples["fit"]) for [cell] in sides for p in cell.processes] == [3] * 4


def test_run_times_each_cell_in_further_processes_and_resumes_them(tmp_path):
    small = {"backends": "numpy", "rows": 200, "dims": 8, "components": 2, "C": 1, "repeats": 2}
    result = pcabench.run(**small, baseline=False, processes=2, out=tmp_path)
    record = read_run(result.path)
    assert record.complete
    assert [len(cell.processes) for cell in record.cells] == [2, 2]

    cells = tuple(replace(cell, processes=cell.processes[:1]) for cell in record.cells)
    save_run(replace(record, cells=cells, complete=False), result.path)
    resumed = pcabench.run(**small, baseline=False, processes=2, out=tmp_path).record
    assert resumed.complete
    for before, after in zip(record.cells, resumed.cells, strict=True):
        assert [a == b for a, b in zip(before.processes, after.processes, strict=True)] == [
            True,
            False,
        ]
