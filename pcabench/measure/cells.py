"""Measure one backend's cells in its worker, starting a new worker after a failure."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from typing import Self, cast

import numpy as np

from pcabench.backends.protocol import Problem, Task, device_of
from pcabench.data.sources.base import itself
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.engine.records import Decomposition
from pcabench.errors import UnsupportedError
from pcabench.measure.installation import HERE, Installation
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import Cell, RunSettings, Solve, Status, Trial
from pcabench.measure.referee import TARGET
from pcabench.measure.scorer import Quality, Scorer
from pcabench.measure.tuning import Tuner, best_together, thread_counts
from pcabench.measure.turns import Turns, take_turns
from pcabench.measure.window import WINDOW_BYTES
from pcabench.measure.worker import Worker, WorkerFailure
from pcabench.measure.workload import Answer, Choice, Job
from pcabench.runtime.arrays import HostArray, is_sparse

_SETUP_SECONDS = 600
# The share of a cell's time limit that tuning each stage may use.
_TUNING_SHARE = 0.25


class CellRunner:
    def __init__(
        self, name: str, scorer: Scorer, settings: RunSettings, where: Installation = HERE
    ) -> None:
        self._backend, self._scorer = where.backend(name), scorer
        self._name, self._settings, self._where = name, settings, where
        self.versions: dict[str, str] = {}
        self.facts: dict[str, str] = {}
        self.deadline = math.inf
        """The reading of `time.monotonic` by which the worker is stopped, whatever it is doing."""
        self.patience = math.inf
        """Seconds after which tuning a stage ends, provided that a candidate has met the target."""
        self._tuners: dict[Task, Tuner] = {}
        self._worker: Worker | None = None
        self._startup, self._rows_sent, self._seconds_left = 0.0, 0, 0.0
        self._warm: set[tuple[object, ...]] = set()
        """The keys of the cells that have run in this worker, at its present size and k."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def started(self) -> bool:
        return self._worker is not None

    @property
    def _problem(self) -> RunProblem:
        return self._scorer.problem

    @property
    def _on_cpu(self) -> bool:
        return device_of(self._backend, self.facts) == "cpu"

    def _allow(self, worker: Worker, seconds: float) -> None:
        worker.allow(min(seconds, round(max(self.deadline - time.monotonic(), 0), 1)))

    def stop(self) -> None:
        """End the worker, which frees all that it holds. The next cell starts another."""
        if self._worker is not None:
            self._worker.close()
        self._worker, self._rows_sent, self._warm = None, 0, set()

    def switch_to(self, scorer: Scorer) -> None:
        """Go on to the problem of another scorer, in the same process."""
        self._scorer, self._rows_sent, self._warm = scorer, 0, set()
        if self._worker is not None:
            try:
                self._send(self._worker, "test", self._problem.test)
            except WorkerFailure:  # the next cell meets it again, and gets its status
                self.stop()

    def measure(self, cell: Cell) -> Cell:
        """Fill in a cell by itself. Whatever the backend does, it comes back with a status."""
        [(_, cell)] = take_turns([self.turns(cell)], self._settings.threads)
        return cell

    def turns(self, cell: Cell) -> Turns:
        """Tune and score a blank cell, or warm up a scored one. Then time a pass in each turn.

        Its time limit counts only its own work.
        """
        cell, probes = self.attempt(replace(cell, samples={}), self._opened), []
        left = self._seconds_left
        while scored(cell):
            probes.append((yield))
            cell, left = self.attempt(cell, self._timed, left), self._seconds_left
            last = sum(times[-1] for times in cell.samples.values())
            # Fewer samples are better than none, so it stops well short of the limit.
            if scored(cell) and (len(probes) >= self._settings.repeats or left <= 2 * last + 0.5):
                return self._judged(replace(cell, pace=median(probes)))
        return cell

    def attempt(
        self, cell: Cell, work: Callable[[Cell, Job, Worker], Cell], seconds: float = math.inf
    ) -> Cell:
        """Do `work` with a worker that is ready for this cell, within `seconds` and the timeout.

        After a failure, the cell holds nothing but its status.
        """
        try:
            job = self._job(cell)
            worker = self._worker or self._start(job)
            cell = replace(cell, streamed=job.rows > self._problem.held_rows)
            # Rows are sent as they are needed, so a size that is too large costs no smaller one.
            # The first rows of a sparse matrix would be a copy, made on the clock.
            held = job.rows < self._rows_sent <= self._problem.held_rows
            if self._rows_sent != job.rows and (not held or is_sparse(self._problem.X)):
                self._send(worker, "train", self._problem.training(job.rows))
                self._rows_sent = job.rows
            self._allow(worker, self._settings.timeout)
            worker.seconds_left = min(worker.seconds_left, seconds)
            if not (scored(cell) and cell.key in self._warm):
                self._warm = {key for key in self._warm if key[2:] == cell.key[2:]}
                worker.call("begin", job)
            cell = work(cell, job, worker)
            self._seconds_left = worker.seconds_left
            return cell
        except UnsupportedError as error:
            status, detail = "unsupported", str(error)
        except WorkerFailure as failure:
            status, detail = failure.status, failure.detail
            # A failure may leave its memory or its device unusable, or its data unsent.
            if status != "unsupported" or not self._rows_sent:
                self.stop()
        blank = Cell(cell.backend, cell.settings, cell.rows, cell.reducer, cell.components)
        return replace(blank, status=cast(Status, status), detail=detail, streamed=cell.streamed)

    def _job(self, cell: Cell) -> Job:
        reducer = None if cell.reducer == "none" else cell.reducer
        if (first := reducer or "logistic") not in self._backend.tasks:
            raise self._backend.lacks(first)
        if reducer and cell.components > cell.rows:
            raise UnsupportedError(f"{cell.rows:,} rows have no {cell.components:,} components.")
        labels = self._problem.labels(cell.rows)[1]
        return Job(cell.rows, reducer, cell.components, labels, self._problem.C or 1.0)

    def _start(self, job: Job) -> Worker:
        problem, settings = self._problem, self._settings
        worker = self._worker = self._where.worker(self._name, settings.threads, settings.gpu)
        worker.remote = self._backend.remote
        self._allow(worker, worker.seconds_left)
        self.versions, self.facts, self._startup = worker.call("start")
        labels = None if job.labels is None else np.arange(400, dtype=np.int32) % 3
        toy = replace(job, rows=400, components=4, labels=labels, C=1.0)
        self._allow(worker, max(settings.timeout, 0 if self._on_cpu else 60))
        self._startup += worker.timed("first_use", toy, problem.X.dtype.name)
        self._send(worker, "test", problem.test)
        return worker

    def _send(self, worker: Worker, name: str, rows: HostArray) -> None:
        X = self._problem.X
        self._allow(worker, _SETUP_SECONDS)
        if is_sparse(X) or len(rows) > self._problem.held_rows:
            worker.call("attach", name, X[rows] if is_sparse(X) else X.keep(rows))
            return
        step = max(1, WINDOW_BYTES // (X.itemsize * X.shape[1]))
        worker.call("allocate", name, (len(rows), X.shape[1]), X.dtype.name)
        if not isinstance(X, LazyRows):
            for start in range(0, len(rows), step):
                worker.call("fill", name, start, X[rows[start : start + step]])
            return
        places = np.argsort(rows)  # one pass in the order of the files, since seeking is slow
        for block in X.source.select(rows[places]).scan(itself, step):
            worker.call("place", name, places[block.start : block.start + len(block.X)], block.X)

    def _opened(self, cell: Cell, job: Job, worker: Worker) -> Cell:
        """Ready for its timed passes. The pass that measures memory also warms a process up."""
        if not scored(cell):
            return self._first(cell, job, worker)
        if cell.key in self._warm:
            return cell
        return self._inspected(cell, worker, *_choices(cell))[0]

    def _first(self, cell: Cell, job: Job, worker: Worker) -> Cell:
        def timed(reduce: Choice, train: Choice) -> dict[str, float]:
            return worker.timed("timed_pass", reduce, train).seconds

        reduce = train = Choice()
        reduce_trials: list[Trial] = []
        train_trials: list[Trial] = []
        trains = job.labels is not None and "logistic" in self._backend.tasks
        if cell.settings == "tuned" and job.reducer:
            worker.call("prepare", None)
            reduce, reduce_trials = self._tune(job.reducer, job, worker)
        if cell.settings == "tuned" and trains:
            fitted = worker.call("prepare", reduce if job.reducer else None)
            train, train_trials = self._tune("logistic", job, worker, fitted)

        first = timed(reduce, train)
        if reduce_trials and train_trials and self._on_cpu:
            reduce, train = best_together(
                lambda *pair: sum(timed(*pair).values()), reduce, train, sum(first.values())
            )
        cell = replace(cell, first_call=first)
        return self._scored(cell, job, worker, reduce, train, reduce_trials, train_trials)

    def _inspected(
        self, cell: Cell, worker: Worker, reduce: Choice, train: Choice
    ) -> tuple[Cell, Answer]:
        answer: Answer = worker.call("inspected_pass", reduce, train)
        self._warm.add(cell.key)
        host, device = answer.host_peak, answer.device_peak
        return replace(cell, host_peak_bytes=host, device_peak_bytes=device), answer

    def _scored(
        self,
        cell: Cell,
        job: Job,
        worker: Worker,
        reduce: Choice,
        train: Choice,
        reduce_trials: Sequence[Trial] = (),
        train_trials: Sequence[Trial] = (),
    ) -> Cell:
        """With its peak memory and the referee's scores, from one untimed pass."""
        cell, answer = self._inspected(cell, worker, reduce, train)
        first = cell.first_call or answer.seconds
        cell = replace(cell, first_call=first, startup_seconds=self._startup)
        if (fitted := answer.fitted) is not None:
            quality, kept = self._scorer.reduction(job, fitted, worker)
            solve = self._solve(fitted.solver, reduce, quality, reduce_trials)
            cell = replace(cell, decomposition=solve, variance_kept=kept)
        if (model := answer.model) is not None:
            quality, accuracy, macro_f1 = self._scorer.classification(job, answer, worker)
            solve = self._solve(model.solver, train, quality, train_trials)
            solve = replace(solve, iterations=int(model.iterations))
            cell = replace(cell, classifier=solve, accuracy=accuracy, macro_f1=macro_f1)
        return cell

    def _timed(self, cell: Cell, job: Job, worker: Worker) -> Cell:
        """With one more sample. Another cell's failure may have cost it its warm process."""
        cell = self._opened(cell, job, worker)
        seconds = worker.timed("timed_pass", *_choices(cell)).seconds
        samples = {stage: (*cell.samples.get(stage, ()), time) for stage, time in seconds.items()}
        return replace(cell, samples=samples)

    def _judged(self, cell: Cell) -> Cell:
        if self._problem.codes is not None and "logistic" not in self._backend.tasks:
            return replace(cell, status="unsupported", detail=str(self._backend.lacks("logistic")))
        misses = _misses(cell)
        return replace(cell, status="missed_target", detail=misses) if misses else cell

    def _tune(
        self, task: Task, job: Job, worker: Worker, fitted: Decomposition | None = None
    ) -> tuple[Choice, list[Trial]]:
        quality: Callable[[Answer], Quality]
        sparse = is_sparse(self._problem.X)
        if task == "logistic" and job.labels is not None:
            classes = int(job.labels.max()) + 1
            sparse, centred = sparse and not job.reducer, job.reducer == "pca"
            size = Problem(task, job.rows, job.components, classes, sparse, centred)
            quality = self._scorer.logistic(job, worker, fitted)
        else:
            size = Problem(task, job.rows, self._problem.X.shape[1], job.components, sparse)

            def quality(answer: Answer) -> Quality:
                assert answer.fitted is not None
                score = self._scorer.decomposition(job, answer.fitted)
                return Quality(score.shortfall, score.faults)

        left, threads = worker.seconds_left, self._settings.threads
        reserve = left - _TUNING_SHARE * self._settings.timeout

        def attempt(choice: Choice, limit: float, scored: bool) -> tuple[float, float] | None:
            nonlocal reserve
            try:
                answer = worker.timed("trial", task, choice, limit)
            except WorkerFailure as failure:
                if failure.status == "timeout" or not worker.alive:
                    raise
                return None  # one solver's refusal does not rule out the others
            if answer is None:
                return None
            error = quality(answer).over_target if scored else 0
            if error <= 1:
                reserve = max(reserve, left - self.patience)
            return sum(answer.seconds.values()), error

        if task not in self._tuners:
            self._tuners[task] = Tuner(thread_counts(threads) if self._on_cpu else [threads])
        return self._tuners[task].tune(
            self._backend.ladders(size),
            attempt,
            lambda: worker.seconds_left - reserve,
            kind=(job.reducer, job.components),
        )

    def _solve(
        self, solver: str, choice: Choice, quality: Quality, trials: Sequence[Trial]
    ) -> Solve:
        threads = choice.threads or self._settings.threads
        return Solve(str(solver), dict(choice.options), threads, *quality, trials=tuple(trials))


def scored(cell: Cell) -> bool:
    return bool(cell.decomposition or cell.classifier)


def _choices(cell: Cell) -> list[Choice]:
    """The settings that the referee scored."""
    return [
        Choice(solve.options, solve.threads) if solve and cell.settings == "tuned" else Choice()
        for solve in (cell.decomposition, cell.classifier)
    ]


def _misses(cell: Cell) -> str:
    halves = {"variance shortfall": cell.decomposition, "objective gap": cell.classifier}
    return "; ".join(
        "; ".join(half.faults) or f"{name} {half.error:.1e} is above {TARGET:g}"
        for name, half in halves.items()
        if half is not None and not half.met
    )
