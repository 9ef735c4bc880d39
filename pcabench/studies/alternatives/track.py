"""Take each entry from its search for settings to its timed fit, and give it a status."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from pcabench.errors import InputError, UnavailableError, UnsupportedError
from pcabench.measure.clock import Overtaken, give_up_after
from pcabench.measure.machine import anonymous
from pcabench.methods.settings import Chosen, climb
from pcabench.studies.alternatives.judges import ByLabels, ByNeighbours, Validated
from pcabench.studies.alternatives.plan import Entry
from pcabench.studies.alternatives.records import Point, Status
from pcabench.studies.alternatives.stages import Inputs, Reduced


def blank(entry: Entry, status: Status = "interrupted", detail: str = "") -> Point:
    classifier = entry.classifier.name if entry.classifier else None
    return Point(
        entry.name, entry.features, entry.reducer.name, entry.components, classifier, status, detail
    )


def failed(point: Point, error: Exception) -> Point:
    status: Status = "crashed"
    if isinstance(error, MemoryError):
        status = "out_of_memory"
    elif isinstance(error, InputError):
        status = "unavailable" if isinstance(error, UnavailableError) else "unsupported"
    kind = f"{type(error).__name__}: " * (status == "crashed")
    return replace(point, status=status, detail=anonymous(f"{kind}{error}"))


def attempted(
    point: Point, work: Callable[[], tuple[Point, Validated]], timeout: float | None
) -> tuple[Point, Validated | None]:
    """One method's failure is its result, and the race goes on."""
    try:
        with give_up_after(timeout) if timeout else nullcontext():
            return work()
    except Overtaken:
        return replace(point, status="timeout", detail=f"It took over {timeout:g} s."), None
    except Exception as error:
        return failed(point, error), None


class Track:
    """Runs entries on one kind of features, and holds on to the latest reduction only."""

    def __init__(
        self, inputs: Inputs, judge: ByLabels | ByNeighbours, seed: int, timeout: float | None
    ) -> None:
        self._inputs, self._judge, self._seed, self._timeout = inputs, judge, seed, timeout
        self._latest: tuple[str, int | None] | None = None
        self._reduced: dict[str, Reduced] = {}

    def run(self, entry: Entry) -> tuple[Point, Validated | None]:
        return attempted(blank(entry), lambda: self._measured(entry), self._timeout)

    def _reduction(self, entry: Entry, chosen: Chosen) -> Reduced:
        if self._latest != (key := (entry.reducer.name, entry.size)):
            self._latest, self._reduced = key, {}
        k = entry.components or 0
        fresh = Reduced(self._inputs, entry.reducer, k, chosen, self._seed)
        return self._reduced.setdefault(repr(chosen), fresh)

    def _bytes(self, entry: Entry) -> float | None:
        if entry.size or entry.reducer.stored is None:
            return entry.size or self._inputs.bytes
        entry.reducer.make(self._inputs.final[0], 0)  # it may refuse such rows at any size
        size = self._inputs.final[0].shape[1] * np.dtype(entry.reducer.stored).itemsize
        if size >= (self._inputs.bytes or 0):
            raise UnsupportedError(f"The vectors are as small as {entry.reducer.name} already.")
        return size

    def _measured(self, entry: Entry) -> tuple[Point, Validated]:
        size, tried = self._bytes(entry), {}

        def value(chosen: Chosen) -> float:
            found = self._judge.validate(entry.classifier, self._reduction(entry, chosen).folds)
            tried[repr(chosen)] = found
            return found.score.value

        chosen = climb(entry.reducer.settings, value)
        found = tried[repr(chosen)]
        final, reducing = self._reduction(entry, chosen).final
        classifying, tested = self._judge.finish(entry.classifier, found.chosen, final)

        costs = (self._inputs.cost, reducing, classifying)
        train, predict = sum(cost.train for cost in costs), sum(cost.predict for cost in costs)
        sizes = [cost.model_bytes for cost in costs]
        stopped = not all(cost.converged for cost in costs)
        point = replace(
            blank(entry, "ok", "A solver stopped at its limit of iterations." * stopped),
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
