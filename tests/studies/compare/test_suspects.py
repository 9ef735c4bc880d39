"""When a live comparison measures again, and what it then rules. The times are made up."""

from dataclasses import replace

import pytest

from pcabench import InputError, compare
from pcabench.measure import turns
from pcabench.measure.installation import Installation
from pcabench.measure.store import read_run
from pcabench.measure.worker import WorkerFailure
from pcabench.studies.compare import sides
from tests.measure.in_process import InProcess, workers_in_process

SMALL = {"backends": "numpy", "rows": 300, "dims": 8, "components": 2, "repeats": 1}


class Scripted(InProcess):
    """Each stage takes 0.1 s, and the fit `more()` on top."""

    def __init__(self, backend, more):
        super().__init__(backend)
        self._more = more

    def call(self, method, *arguments):
        answer = super().call(method, *arguments)
        if not method.endswith("_pass"):
            return answer
        seconds = dict.fromkeys(answer.seconds, 0.1) | {"fit": 0.1 + self._more()}
        return replace(answer, seconds=seconds, host_peak=0)

    timed = call


class Side(Installation):
    """`more` is given the number of the process, counted from 1."""

    label, version, python_version, backend_names = "side", "1.0", "3.14", ("numpy",)

    def __init__(self, more):
        self._more, self.started = more, 0

    def why_missing(self, name):
        return None

    def worker(self, name, *_):
        number = self.started = self.started + 1
        return Scripted(name, lambda: self._more(number))


@pytest.fixture
def against(monkeypatch, tmp_path):
    """Compares a head with a steady base. Returns the ruling and how many workers head had."""
    (tmp_path / "pcabench").mkdir()
    (tmp_path / "pcabench" / "__init__.py").touch()

    def against(more, **how):
        places = iter([Side(lambda _: 0), head := Side(more)])
        monkeypatch.setattr(sides, "installation", lambda *_: next(places))
        return compare(tmp_path, tmp_path, **SMALL, **how), head.started

    monkeypatch.setattr(turns, "drift_probe", lambda _: 0.01)
    with workers_in_process():
        yield against


def metrics(ruling, verdict):
    return {check.metric for check in ruling.checks if check.verdict == verdict}


def test_a_slowdown_is_confirmed_on_fresh_processes(against, tmp_path):
    ruling, workers = against(lambda _: 0.015, out=tmp_path / "kept")
    assert (metrics(ruling, "worse"), workers) == ({"fit"}, 10)
    [fit] = [check for check in ruling.checks if check.metric == "fit"]
    assert (fit.base, fit.head, fit.ratio) == pytest.approx((0.1, 0.115, 1.15))

    kept = [tmp_path / "kept" / name for name in ("base.json", "head.json")]
    assert [len(read_run(path).cells[0].processes) for path in kept] == [5, 5]
    assert metrics(compare(*kept, slower=10), "worse") == {"fit"}


def test_a_slowdown_that_does_not_come_back_is_cleared(against):
    ruling, _ = against(lambda number: 0.1 * (number <= 5))
    assert {check.verdict for check in ruling.checks} == {"same"}


def test_all_times_of_a_cell_come_from_the_same_processes(against):
    ruling, _ = against(lambda number: 0.015 if number <= 5 else 0.9)
    times = {check.metric: check for check in ruling.checks if check.kind == "seconds"}
    total = times.pop("total")
    assert times["fit"].head == pytest.approx(1.0)
    assert total.head == pytest.approx(sum(check.head for check in times.values()))
    assert (total.verdict, times["train"].verdict) == ("worse", "same")


def test_doubt_that_outlasts_the_budget_is_undecided(against):
    ruling, workers = against(lambda number: 0.2 * (number % 2), budget=0)
    assert (ruling.exit_code, workers) == (2, 10)


@pytest.mark.parametrize(("crashes", "verdict"), [(99, "worse"), (1, "undecided")])
def test_a_crash_is_tried_again(against, crashes, verdict):
    def more(number):
        if number <= crashes:
            raise WorkerFailure("crashed", "made up")
        return 0

    ruling, _ = against(more)
    assert (ruling.verdict, metrics(ruling, verdict)) == (verdict, {"status"})


def test_too_few_processes_are_refused(against):
    with pytest.raises(InputError, match="processes must be at least 5"):
        against(lambda _: 0, processes=2)
