"""Measure one backend's cells in its worker, starting a new worker after a failure."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Self, cast

import numpy as np

from pcabench.backends.protocol import Problem, Task
from pcabench.backends.registry import get_backend
from pcabench.errors import UnsupportedError
from pcabench.measure.judge import CHUNK_BYTES, Exam, Judge
from pcabench.measure.records import Cell, RunSettings, Solve, Status, Trial
from pcabench.measure.referee import TARGET, predictions
from pcabench.measure.tuning import Tuner, thread_counts
from pcabench.measure.worker import Worker, WorkerFailure, worker_environment
from pcabench.measure.workload import Answer, Choice, Job

_SETUP_SECONDS = 600
# The share of a cell's time limit that tuning each stage may use.
_TUNING_SHARE = 0.25
_SHORT_PASS_SECONDS = 0.5


class CellRunner:
    def __init__(self, name: str, exam: Exam, judge: Judge, settings: RunSettings) -> None:
        self._backend, self._exam, self._judge = get_backend(name), exam, judge
        self._name, self._settings = name, settings
        on_cpu = self._backend.device == "cpu"
        counts = thread_counts(settings.threads) if on_cpu else [settings.threads]
        self._tuners = {task: Tuner(counts) for task in ("pca", "svd", "logistic")}
        self._worker: Worker | None = None
        self._startup = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _stop(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker = None

    def measure(self, cell: Cell) -> Cell:
        """Fill in a blank cell. Whatever the backend does, it comes back with a status."""
        try:
            job = self._job(cell)
            worker = self._worker or self._start(job)
            worker.allow(self._settings.timeout)
            worker.call("begin", job)
            return self._measure(cell, job, worker)
        except UnsupportedError as error:
            return replace(cell, status="unsupported", detail=str(error))
        except WorkerFailure as failure:
            if failure.status != "unsupported":  # its memory or its device may be left unusable
                self._stop()
            return replace(cell, status=cast(Status, failure.status), detail=failure.detail)

    def _job(self, cell: Cell) -> Job:
        reducer = None if cell.reducer == "none" else cell.reducer
        if (first := reducer or "logistic") not in self._backend.tasks:
            raise self._backend.lacks(first)
        if reducer and cell.components > cell.rows:
            raise UnsupportedError(f"{cell.rows:,} rows have no {cell.components:,} components.")
        labels = self._exam.labels(cell.rows)[1]
        return Job(cell.rows, reducer, cell.components, labels, self._exam.C or 1.0)

    def _start(self, job: Job) -> Worker:
        exam, settings = self._exam, self._settings
        environment = worker_environment(self._backend.environment, settings.threads, settings.gpu)
        worker = self._worker = Worker(self._name, environment)
        try:
            self._startup = worker.call("start")[2]
            labels = None if job.labels is None else np.arange(400, dtype=np.int32) % 3
            toy = replace(job, rows=400, components=4, labels=labels, C=1.0)
            worker.allow(max(settings.timeout, 60 * (self._backend.device == "gpu")))
            self._startup += worker.timed("first_use", toy, exam.X.dtype.name)

            worker.allow(_SETUP_SECONDS)
            step = max(1, CHUNK_BYTES // (exam.X.itemsize * exam.X.shape[1]))
            for name, rows in (("train", exam.order[: max(settings.rows)]), ("test", exam.test)):
                worker.call("allocate", name, (len(rows), exam.X.shape[1]), exam.X.dtype.name)
                for start in range(0, len(rows), step):
                    worker.call("fill", name, start, exam.X[rows[start : start + step]])
        except WorkerFailure:
            self._stop()
            raise
        return worker

    def _measure(self, cell: Cell, job: Job, worker: Worker) -> Cell:
        reduce = train = Choice()
        trials: dict[str, list[Trial]] = {}
        if cell.settings == "tuned" and job.reducer:
            worker.call("prepare", None)
            reduce, trials["reduce"] = self._tune(job.reducer, job, worker)
        if (
            cell.settings == "tuned"
            and job.labels is not None
            and "logistic" in self._backend.tasks
        ):
            worker.call("prepare", reduce if job.reducer else None)
            train, trials["train"] = self._tune("logistic", job, worker)

        first = worker.timed("timed_pass", reduce, train).seconds
        if len(trials) == 2 and sum(first.values()) < _SHORT_PASS_SECONDS:
            reduce, train, first = _best_together(worker, reduce, train, first)
        answer = worker.call("inspected_pass", reduce, train)
        cell = replace(
            cell,
            first_call=first,
            startup_seconds=self._startup,
            host_peak_bytes=answer.host_peak,
            device_peak_bytes=answer.device_peak,
        )
        cell = self._scored(cell, job, answer, worker, (reduce, train), trials)

        passes = [worker.timed("timed_pass", reduce, train).seconds]
        # Fewer samples are better than none, so stop short of the time limit.
        while len(passes) < self._settings.repeats and worker.seconds_left > 2 * sum(
            passes[-1].values()
        ):
            passes.append(worker.timed("timed_pass", reduce, train).seconds)
        return replace(cell, samples={stage: tuple(p[stage] for p in passes) for stage in first})

    def _tune(self, task: Task, job: Job, worker: Worker) -> tuple[Choice, list[Trial]]:
        error: Callable[[Answer], float]
        if task == "logistic" and job.labels is not None:
            problem = Problem(task, job.rows, job.components, int(job.labels.max()) + 1)
            gap = self._judge.logistic(job, worker)

            def error(answer: Answer) -> float:
                return _gap_and_faults(gap, answer)[0]
        else:
            problem = Problem(task, job.rows, self._exam.X.shape[1], job.components)

            def error(answer: Answer) -> float:
                assert answer.fitted is not None
                score = self._judge.decomposition(job, answer.fitted)
                return score.shortfall + len(score.faults)

        def attempt(choice: Choice, limit: float, judge: bool) -> tuple[float, float] | None:
            try:
                answer = worker.timed("trial", task, choice, limit)
            except WorkerFailure as failure:
                if failure.status == "timeout" or not worker.alive:
                    raise
                return None  # one solver's refusal does not rule out the others
            return answer and (sum(answer.seconds.values()), error(answer) / TARGET if judge else 0)

        reserve = worker.seconds_left - _TUNING_SHARE * self._settings.timeout
        ladders = self._backend.ladders(problem)
        return self._tuners[task].tune(ladders, attempt, lambda: worker.seconds_left - reserve)

    def _scored(
        self,
        cell: Cell,
        job: Job,
        answer: Answer,
        worker: Worker,
        choices: tuple[Choice, Choice],
        trials: dict[str, list[Trial]],
    ) -> Cell:
        def solve(stage: str, solver: str, error: float, faults: tuple[str, ...]) -> Solve:
            choice = choices[stage == "train"]
            threads = choice.threads or self._settings.threads
            scored = error if math.isfinite(error) else None
            tried = tuple(trials.get(stage, ()))
            return Solve(solver, dict(choice.options), threads, scored, faults, trials=tried)

        if (fitted := answer.fitted) is not None:
            score = self._judge.decomposition(job, fitted)
            faults = score.faults or self._judge.projection(job, fitted, worker)
            outcome = solve("reduce", fitted.solver, score.shortfall, faults)
            cell = replace(cell, decomposition=outcome, variance_kept=score.variance_kept)
        present = self._exam.labels(job.rows)[0]
        if (model := answer.model) is not None and present is not None:
            assert self._exam.codes is not None
            outcome = solve(
                "train", model.solver, *_gap_and_faults(self._judge.logistic(job, worker), answer)
            )
            truth = self._exam.codes[self._exam.test]
            said = present[np.asarray(answer.predictions, np.int64)]
            cell = replace(
                cell,
                classifier=replace(outcome, iterations=model.iterations),
                accuracy=predictions.accuracy(truth, said),
                macro_f1=predictions.macro_f1(truth, said, int(self._exam.codes.max()) + 1),
            )
        elif present is not None:
            return replace(cell, status="unsupported", detail=str(self._backend.lacks("logistic")))
        misses = [
            "; ".join(half.faults) or f"{name} {half.error:.1e} is above {TARGET:g}"
            for name, half in (
                ("variance shortfall", cell.decomposition),
                ("objective gap", cell.classifier),
            )
            if half is not None and not half.met
        ]
        return replace(cell, status="missed_target", detail="; ".join(misses)) if misses else cell


def _best_together(
    worker: Worker, reduce: Choice, train: Choice, first: dict[str, float]
) -> tuple[Choice, Choice, dict[str, float]]:
    """Try each stage on one thread within the pipeline.

    A thread pool spins for about a tenth of a second after its stage, and can slow the next
    stage by more than it saved. Tuning the stages apart does not show that.
    """
    tried = [(reduce, train, first)]
    for pair in ((replace(reduce, threads=1), train), (reduce, replace(train, threads=1))):
        if pair != (reduce, train):
            tried.append((*pair, worker.timed("timed_pass", *pair).seconds))
    best = min(tried, key=lambda entry: sum(entry[2].values()))
    # The first pass was the coldest, so a rival has to beat it clearly.
    return best if sum(best[2].values()) < 0.85 * sum(first.values()) else tried[0]


def _gap_and_faults(gap: Callable[..., float], answer: Answer) -> tuple[float, tuple[str, ...]]:
    try:
        found = gap(answer.model)
    except ArithmeticError as error:
        return math.inf, (str(error),)
    return found, () if math.isfinite(found) else ("the coefficients are not finite",)
