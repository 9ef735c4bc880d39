"""Bring a cell's answers before the referee, solving each reference problem only once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.source import ArraySource
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.measure.referee.decomposition import (
    DecompositionReferee,
    DecompositionScore,
    projection_faults,
)
from pcabench.measure.referee.logistic import LogisticReferee
from pcabench.measure.worker import Worker
from pcabench.measure.workload import Job

_CHECKED_ROWS = 256
CHUNK_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Exam:
    """The problem that every cell of a run solves."""

    X: HostArray
    codes: HostArray | None
    order: HostArray
    """Training rows; each size takes a prefix."""
    test: HostArray
    C: float | None

    def labels(self, rows: int) -> tuple[HostArray, HostArray] | tuple[None, None]:
        """The classes among the first `rows` training rows, and each row's place in them."""
        if self.codes is None:
            return None, None
        present, labels = np.unique(self.codes[self.order[:rows]], return_inverse=True)
        return present, labels.astype(np.int32)


class Judge:
    def __init__(self, exam: Exam) -> None:
        self._exam = exam
        self._exact: dict[tuple[int, str | None], DecompositionReferee] = {}
        self._unreduced: dict[int, LogisticReferee] = {}
        self._latest: tuple[str, LogisticReferee] | None = None

    def _rows(self, count: int) -> ArraySource:
        """The first `count` training rows, with their codes, in the order of the file."""
        exam, labels = self._exam, None
        compact = exam.labels(count)[1]
        if compact is not None:
            labels = np.zeros(len(exam.X), np.int32)
            labels[exam.order[:count]] = compact
        return ArraySource(exam.X, labels).select(np.sort(exam.order[:count]))

    def decomposition(self, job: Job, fitted: Decomposition) -> DecompositionScore:
        key = job.rows, job.reducer
        if key not in self._exact:
            self._exact[key] = DecompositionReferee(
                self._rows(job.rows), centre=job.reducer == "pca"
            )
        return self._exact[key].score(fitted, job.components)

    def projection(self, job: Job, fitted: Decomposition, worker: Worker) -> tuple[str, ...]:
        rows = self._exam.order[: min(job.rows, _CHECKED_ROWS)]
        return projection_faults(self._exam.X[rows], worker.call("features", 0, len(rows)), fitted)

    def logistic(self, job: Job, worker: Worker) -> Callable[[LinearModel], float]:
        """The objective gap on the features that the worker now holds."""
        if job.reducer is None:
            if job.rows not in self._unreduced:
                self._unreduced[job.rows] = LogisticReferee(self._rows(job.rows), job.C)
            return self._unreduced[job.rows].gap
        digest = worker.call("features_digest")
        if self._latest is None or self._latest[0] != digest:
            self._latest = None
            step = max(1, CHUNK_BYTES // (8 * job.components))
            parts = [worker.call("features", at, at + step) for at in range(0, job.rows, step)]
            features = ArraySource(np.concatenate(parts), job.labels)
            self._latest = digest, LogisticReferee(features, job.C)
        return self._latest[1].gap
