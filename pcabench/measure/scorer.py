"""Have the referee score a worker's answers, solving each reference problem only once."""

import hashlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcabench.data.sources.base import ArraySource, Source
from pcabench.data.sources.lazy_rows import source_of
from pcabench.engine.records import Decomposition
from pcabench.measure.problem import RunProblem
from pcabench.measure.referee import TARGET, predictions, usable
from pcabench.measure.referee.decomposition import (
    DecompositionReferee,
    DecompositionScore,
    malformed,
    projection_faults,
    scores_of,
)
from pcabench.measure.referee.logistic import LogisticReferee, prediction_faults
from pcabench.measure.referee.predictions import Estimate
from pcabench.measure.referee.sparse import SparseDecompositionReferee
from pcabench.measure.window import WINDOW_BYTES
from pcabench.measure.worker import Worker
from pcabench.measure.workload import Answer, Job
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.runtime.budget import KEPT_SHARE, fits
from pcabench.runtime.threads import own_threads

_CHECKED_ROWS, _CHECKED_VALUES = 256, 2**23


class Quality(NamedTuple):
    error: float | None
    """The variance shortfall or the objective gap; None if the answer could not be scored."""
    faults: tuple[str, ...] = ()

    @property
    def over_target(self) -> float:
        """At most 1 if, and only if, the answer counts."""
        return math.inf if self.error is None else (self.error + len(self.faults)) / TARGET


class Scorer:
    def __init__(self, problem: RunProblem) -> None:
        self.problem, self._sparse = problem, is_sparse(problem.X)
        self._few = min(_CHECKED_ROWS, _CHECKED_VALUES // problem.X.shape[1])
        self._exact: dict[tuple[int, str | None], DecompositionReferee] = {}
        self._unreduced: dict[int, LogisticReferee] = {}
        self._picked: dict[bytes, HostArray] = {}
        self._latest: tuple[str, LogisticReferee] | None = None
        self._fetched: tuple[HostArray, LogisticReferee] | None = None

    def _rows(self, count: int) -> Source:
        """The first `count` training rows, with their codes, in the order of the file."""
        rows, labels = self.problem.training(count), self.problem.labels(count)[1]
        order = np.argsort(rows, kind="stable")
        source = source_of(self.problem.X).select(rows[order])
        return source if labels is None else source.labelled(labels[order])

    def _checked(self, rows: HostArray) -> HostArray:
        """These few rows, which are costly to pick out of some files."""
        if (key := rows.tobytes()) not in self._picked:
            self._picked[key] = (
                self.problem.X[rows].toarray() if self._sparse else self.problem.X[rows]
            )
        return self._picked[key]

    def decomposition(self, job: Job, fitted: Decomposition) -> DecompositionScore:
        key = job.rows, job.reducer
        if key not in self._exact:
            problem, centre = self.problem, job.reducer == "pca"
            self._exact[key] = (
                SparseDecompositionReferee(problem.X[problem.training(job.rows)], centre=centre)
                if self._sparse
                else DecompositionReferee(self._rows(job.rows), centre=centre)
            )
        with own_threads():  # BLAS's pool would spin on into the next timing
            return self._exact[key].score(fitted, job.components)

    def reduction(self, job: Job, fitted: Decomposition, worker: Worker) -> tuple[Quality, float]:
        """The quality of a decomposition and the worker's scores, and the variance kept."""
        score, rows = self.decomposition(job, fitted), self.problem.training(job.rows)[: self._few]
        faults = score.faults or projection_faults(
            self._checked(rows), worker.call("features", 0, len(rows)), fitted
        )
        return Quality(score.shortfall, faults), score.variance_kept

    def classification(
        self, job: Job, answer: Answer, worker: Worker
    ) -> tuple[Quality, Estimate | None, Estimate | None]:
        """The quality of a classifier and its predictions, their accuracy and their macro-F1."""
        problem, y_pred = self.problem, answer.predictions
        present = problem.labels(job.rows)[0]
        assert problem.codes is not None
        assert present is not None
        assert answer.model is not None
        quality = self.logistic(job, worker, answer.fitted)(answer)
        if (
            y_pred is None
            or not usable(y_pred, problem.test.shape)
            or not np.isin(y_pred, range(len(present))).all()
        ):
            fault = "the predictions are not one class code for each test row"
            return Quality(quality.error, (*quality.faults, fault)), None, None
        y_pred = y_pred.astype(np.int64)
        if not quality.faults and (features := self._test_features(job, answer)) is not None:
            faults = prediction_faults(features, y_pred[self._checked_tests], answer.model)
            quality = Quality(quality.error, faults)
        y_true, y_pred = problem.codes[problem.test], present[y_pred]
        classes = int(problem.codes.max()) + 1
        return (
            quality,
            predictions.accuracy(y_true, y_pred),
            predictions.macro_f1(y_true, y_pred, classes),
        )

    @property
    def _checked_tests(self) -> slice:
        return slice(None, None, -(-len(self.problem.test) // self._few))

    def _test_features(self, job: Job, answer: Answer) -> HostArray | None:
        """Of some test rows, by the backend's own axes; None if those are at fault."""
        X = self._checked(self.problem.test[self._checked_tests]).astype(np.float64)
        if answer.fitted is None:
            return X
        return (
            None
            if malformed(answer.fitted, job.components, X.shape[1])
            else scores_of(X, answer.fitted)
        )

    def logistic(
        self, job: Job, worker: Worker, fitted: Decomposition | None = None
    ) -> Callable[[Answer], Quality]:
        """Scores models by their objective gap on the features that the worker now holds.

        Features too large to hold twice are those that its `fitted` axes give.
        """
        size = 8 * job.rows * job.components
        referee: LogisticReferee | None
        if fitted is not None and (job.rows > self.problem.held_rows or not fits(size, KEPT_SHARE)):
            referee = self._referee_through(job, fitted)
        else:
            referee = self._logistic_referee(job, worker)

        def quality(answer: Answer) -> Quality:
            assert answer.model is not None
            try:
                gap = referee.gap(answer.model) if referee else math.inf
            except ArithmeticError as error:
                return Quality(None, (str(error),))
            if math.isfinite(gap):
                return Quality(gap)
            what = "coefficients" if referee else "scores"
            return Quality(None, (f"the {what} are not finite or have the wrong shape",))

        return quality

    def _referee_through(self, job: Job, fitted: Decomposition) -> LogisticReferee | None:
        if malformed(fitted, job.components, self.problem.X.shape[1]):
            return None
        parts = (np.int64(job.rows), fitted.axes, *[fitted.mean] * (fitted.mean is not None))
        digest = hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()
        if self._latest is None or self._latest[0] != digest:
            self._latest = digest, LogisticReferee(self._rows(job.rows), job.C, through=fitted)
        return self._latest[1]

    def _logistic_referee(self, job: Job, worker: Worker) -> LogisticReferee | None:
        if job.reducer is None:
            if job.rows not in self._unreduced and self._sparse and job.labels is not None:
                X = self.problem.X[self.problem.training(job.rows)]
                self._unreduced[job.rows] = LogisticReferee(ArraySource(X, job.labels), job.C)
            elif job.rows not in self._unreduced:
                self._unreduced[job.rows] = LogisticReferee(self._rows(job.rows), job.C)
            return self._unreduced[job.rows]
        return self._referee_of_scores(job, worker)

    def _referee_of_scores(self, job: Job, worker: Worker) -> LogisticReferee | None:
        """The last one serves again if the scores are the same, since it knows their optimum."""
        shape, step = (job.rows, job.components), max(1, WINDOW_BYTES // (8 * job.components))
        (held, referee), self._fetched = self._fetched or (np.empty(0), None), None
        for at in range(0, job.rows, step):
            part = worker.call("features", at, at + step)
            if not usable(part, (min(step, job.rows - at), job.components)):
                return None
            if at == 0 and (held.shape, held.dtype) != (shape, part.dtype):
                held, referee = np.empty(shape, part.dtype), None
            if referee is None or not np.array_equal(held[at : at + step], part):
                held[at : at + step], referee = part, None
        referee = referee or LogisticReferee(ArraySource(held, job.labels), job.C)
        self._fetched = held, referee
        return referee
