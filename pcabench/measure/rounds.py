"""Time cells in one fresh process after another, with several installations taking turns."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from pcabench.measure.cells import CellRunner
from pcabench.measure.installation import Installation
from pcabench.measure.records import Cell, Process, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.measure.worker import Worker
from pcabench.measure.workload import Choice, Job

type Sides = list[tuple[Cell, ...]]
"""The same cells in the same order, once for each installation."""


class Rounds:
    """A round gives every cell one more process on each side.

    The sides' processes live together and alternate pass by pass, so whatever else the machine
    does falls on both. Blank cells are first scored by the referee.
    """

    def __init__(
        self, scorer: Scorer, settings: RunSettings, places: Sequence[Installation]
    ) -> None:
        self._scorer, self._places = scorer, places
        self._passes, self._settings = settings.repeats, replace(settings, repeats=1)
        self._turns = 0
        self.loaded: dict[tuple[int, str], tuple[dict[str, str], dict[str, str]]] = {}
        """The versions and facts of each side's backends."""

    def top_up(self, sides: Sides, processes: int) -> Sides:
        """One round, over the cells that are blank, or run on all sides in too few processes."""
        rows = [list(row) for row in zip(*sides, strict=True)]
        due = [
            row
            for row in rows
            if any(map(_blank, row)) or (all(map(ran, row)) and len(row[0].processes) < processes)
        ]
        for name in dict.fromkeys(row[0].backend for row in due):
            with ExitStack() as stack:
                runners = [
                    stack.enter_context(CellRunner(name, self._scorer, self._settings, place))
                    for place in self._places
                ]
                for row in (row for row in due if row[0].backend == name):
                    row[:] = self._measure(runners, row)
                for side, runner in enumerate(runners):
                    if runner.versions or runner.facts:
                        self.loaded[side, name] = runner.versions, runner.facts
        return [tuple(row[side] for row in rows) for side in range(len(sides))]

    def _measure(self, runners: list[CellRunner], row: list[Cell]) -> list[Cell]:
        with ThreadPoolExecutor() as pool:  # loading is not timed, so the sides do it together
            row = list(pool.map(_ready, runners, row))
        row = [r.measure(c) if _blank(c) else c for r, c in zip(runners, row, strict=True)]
        # Neither side always goes first: A B, B A, A B, and the reverse in the next process.
        self._turns += 1
        order = list(range(len(row)))[:: -1 if self._turns % 2 else 1]
        for step in [self._open, *[_timed_pass] * self._passes]:
            for side in order:
                if all(map(ran, row)):
                    row[side] = runners[side].attempt(row[side], step)
            order.reverse()
        if all(map(ran, row)):
            return row
        return [
            replace(cell, processes=tuple(p for p in cell.processes if p.samples)) for cell in row
        ]

    def _open(self, cell: Cell, _: Job, worker: Worker) -> Cell:
        """The pass that measures memory also warms the process up."""
        answer = worker.call("inspected_pass", *_choices(cell))
        probe = min(worker.timed("pace", self._settings.threads) for _ in range(2))
        process = Process({}, answer.host_peak, answer.device_peak, probe)
        return replace(cell, processes=(*cell.processes, process))


def ran(cell: Cell) -> bool:
    """A backend without a classifier is "unsupported" and still has its decomposition timed."""
    return bool(cell.samples) and cell.status in ("ok", "missed_target", "unsupported")


def _blank(cell: Cell) -> bool:
    return cell.status == "ok" and not cell.samples


def _ready(runner: CellRunner, cell: Cell) -> Cell:
    return runner.attempt(cell, lambda *_: cell) if _blank(cell) or ran(cell) else cell


def _choices(cell: Cell) -> list[Choice]:
    """The settings that the referee scored."""
    return [
        Choice(solve.options, solve.threads) if solve and cell.settings == "tuned" else Choice()
        for solve in (cell.decomposition, cell.classifier)
    ]


def _timed_pass(cell: Cell, _: Job, worker: Worker) -> Cell:
    seconds = worker.timed("timed_pass", *_choices(cell)).seconds
    *earlier, last = cell.processes
    samples = {stage: (*last.samples.get(stage, ()), time) for stage, time in seconds.items()}
    return replace(cell, processes=(*earlier, replace(last, samples=samples)))
