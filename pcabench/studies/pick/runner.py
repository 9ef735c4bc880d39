"""Measure cells along given routes, by the rules of `run` but without its search."""

from dataclasses import replace

import numpy as np

from pcabench.backends.protocol import Task
from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.measure.cells import CellRunner, scored
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import Cell, Settings
from pcabench.measure.tuning import thread_counts
from pcabench.measure.worker import Worker
from pcabench.measure.workload import Choice, Job
from pcabench.studies.pick.routes import Route
from pcabench.studies.pick.shape import Shape

# A training that misses is tried again this many levels tighter, up to so many times.
_STRIDE, _RETRIES = 2, 4
_STAND_IN_ROWS = 8


def problem_of(data: Dataset, C: float) -> RunProblem:
    """Train on every row. A few stand in for test rows, since no accuracy is reported."""
    rows = np.arange(data.X.shape[0])
    held = 0 if isinstance(data.X, DiskRows) else len(rows)  # reading is then on the clock
    if data.codes is None:
        return RunProblem(data.X, None, rows, rows[:0], None, held)
    return RunProblem(data.X, data.codes, rows, rows[:_STAND_IN_ROWS], C, held)


class RouteRunner(CellRunner):
    def follow(
        self, shape: Shape, reduce: Route, train: Route | None, repeats: int, tighten: bool = False
    ) -> Cell:
        """With `tighten`, a training that misses the target gets tighter tolerances.

        With no `repeats` the cell is only scored.
        """
        self._settings = replace(self._settings, repeats=repeats)

        def work(blank: Cell, job: Job, worker: Worker) -> Cell:
            first, route = self._choice(reduce, shape, "pca"), train
            for _ in range(1 + _RETRIES * tighten):
                second = self._choice(route, shape, "logistic")
                cell = self._scored(blank, job, worker, first, second)
                if not (route and cell.classifier) or route.level is None or cell.classifier.met:
                    break
                route = replace(route, level=route.level + _STRIDE)
            return cell

        cell = self.attempt(self._blank(shape, {reduce, train} <= {Route(), None}), work)
        return self.measure(cell) if repeats and scored(cell) else cell

    def quickest_threads(self, shape: Shape, reduce: Route, train: Route) -> Route:
        """`train` on its best thread count. Some solvers are far slower on all the cores."""
        seconds: dict[int, float] = {}

        def work(blank: Cell, _: Job, worker: Worker) -> Cell:
            worker.call("prepare", self._choice(reduce, shape, "pca"))
            for threads in reversed(thread_counts(self._settings.threads)):
                choice = self._choice(replace(train, threads=threads), shape, "logistic")
                limit = min(seconds.values(), default=worker.seconds_left)
                if answer := worker.timed("trial", "logistic", choice, limit):
                    seconds[threads] = answer.seconds["train"]
            return blank

        self.attempt(self._blank(shape, shipped=False), work)
        return replace(train, threads=min(seconds, key=seconds.__getitem__, default=None))

    def _blank(self, shape: Shape, shipped: bool) -> Cell:
        kind: Settings = "shipped" if shipped else "tuned"
        return Cell(self._name, kind, shape.rows, "pca", shape.components)

    def _choice(self, route: Route | None, shape: Shape, task: Task) -> Choice:
        return (route and route.choice(self._backend, shape.problem(task))) or Choice()
