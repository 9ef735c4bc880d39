"""Take each candidate from its hyperparameter search to its timed fit, and give it a status."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from pcabench.errors import InputError, UnavailableError, UnsupportedError
from pcabench.measure.clock import TimeLimitExceeded, give_up_after
from pcabench.measure.machine import anonymous
from pcabench.methods.hyperparameters import Params, coordinate_search
from pcabench.studies.alternatives.plan import Candidate
from pcabench.studies.alternatives.records import MethodResult, Status
from pcabench.studies.alternatives.scorers import ClassificationScorer, RecallScorer, Validated
from pcabench.studies.alternatives.stages import Inputs, Reduced


def pending(candidate: Candidate, status: Status = "interrupted", detail: str = "") -> MethodResult:
    classifier = candidate.classifier.name if candidate.classifier else None
    return MethodResult(
        candidate.name,
        candidate.features,
        candidate.reducer.name,
        candidate.components,
        classifier,
        status,
        detail,
    )


def failed(point: MethodResult, error: Exception) -> MethodResult:
    status: Status = "crashed"
    if isinstance(error, MemoryError):
        status = "out_of_memory"
    elif isinstance(error, InputError):
        status = "unavailable" if isinstance(error, UnavailableError) else "unsupported"
    kind = f"{type(error).__name__}: " * (status == "crashed")
    return replace(point, status=status, detail=anonymous(f"{kind}{error}"))


def attempted(
    point: MethodResult, work: Callable[[], tuple[MethodResult, Validated]], timeout: float | None
) -> tuple[MethodResult, Validated | None]:
    """One method's failure is its result, and the others still run."""
    try:
        with give_up_after(timeout) if timeout else nullcontext():
            return work()
    except TimeLimitExceeded:
        return replace(point, status="timeout", detail=f"It took over {timeout:g} s."), None
    except Exception as error:
        return failed(point, error), None


class Runner:
    """Runs candidates on one kind of features, and holds on to the latest reduction only."""

    def __init__(
        self,
        inputs: Inputs,
        scorer: ClassificationScorer | RecallScorer,
        seed: int,
        timeout: float | None,
    ) -> None:
        self._inputs, self._scorer, self._seed, self._timeout = inputs, scorer, seed, timeout
        self._latest: tuple[str, int | None] | None = None
        self._reduced: dict[str, Reduced] = {}

    def run(self, candidate: Candidate) -> tuple[MethodResult, Validated | None]:
        return attempted(pending(candidate), lambda: self._measured(candidate), self._timeout)

    def _reduction(self, candidate: Candidate, chosen: Params) -> Reduced:
        if self._latest != (key := (candidate.reducer.name, candidate.size)):
            self._latest, self._reduced = key, {}
        k = candidate.components or 0
        fresh = Reduced(self._inputs, candidate.reducer, k, chosen, self._seed)
        return self._reduced.setdefault(repr(chosen), fresh)

    def _bytes(self, candidate: Candidate) -> float | None:
        if candidate.size or candidate.reducer.stored is None:
            return candidate.size or self._inputs.bytes
        candidate.reducer.make(self._inputs.final[0], 0)  # it may refuse such rows at any size
        size = self._inputs.final[0].shape[1] * np.dtype(candidate.reducer.stored).itemsize
        if size >= (self._inputs.bytes or 0):
            raise UnsupportedError(f"The vectors are as small as {candidate.reducer.name} already.")
        return size

    def _measured(self, candidate: Candidate) -> tuple[MethodResult, Validated]:
        size, tried = self._bytes(candidate), {}

        def value(chosen: Params) -> float:
            found = self._scorer.validate(
                candidate.classifier, self._reduction(candidate, chosen).folds
            )
            tried[repr(chosen)] = found
            return found.score.value

        chosen = coordinate_search(candidate.reducer.settings, value)
        found = tried[repr(chosen)]
        final, reducing = self._reduction(candidate, chosen).final
        classifying, tested = self._scorer.finish(candidate.classifier, found.chosen, final)

        costs = (self._inputs.cost, reducing, classifying)
        train, predict = sum(cost.train for cost in costs), sum(cost.predict for cost in costs)
        sizes = [cost.model_bytes for cost in costs]
        stopped = not all(cost.converged for cost in costs)
        point = replace(
            pending(candidate, "ok", "A solver stopped at its limit of iterations." * stopped),
            bytes=size,
            settings={**chosen, **found.chosen},
            seconds=train + predict or None,
            train_seconds=train or None,
            features_seconds=self._inputs.cost.train or None,
            reduce_seconds=reducing.train or None,
            classifier_seconds=classifying.train or None,
            inference_seconds=predict / final[1].shape[0] or None,
            model_bytes=None if None in sizes else sum(filter(None, sizes)),
        )
        scores: dict[str, Any] = {**found.columns, **tested}
        return replace(point, **scores), found
