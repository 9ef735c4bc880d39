"""The work that is timed: one backend's pipeline from host array to host predictions.

A live `compare` sends these records to the workers of other versions and calls these methods
there, so their names and arguments are fixed.
"""

import math
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from pcabench.backends.protocol import Backend, Options, Task, Training
from pcabench.data.sources.base import Source
from pcabench.engine.project import Mapped
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.measure.clock import Clock, TimeLimitExceeded, drift_probe, give_up_after, undisturbed
from pcabench.measure.memory import host_peak
from pcabench.runtime.arrays import Array, HostArray, to_host
from pcabench.runtime.budget import need_memory
from pcabench.runtime.threads import cpu_count


@dataclass(frozen=True)
class Choice:
    """How to run one half of the pipeline. With nothing given, as the library does by default."""

    options: Options = field(default_factory=dict)
    threads: int | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """One cell's problem: the first `rows` training rows, reduced unless `reducer` is None."""

    rows: int
    reducer: Task | None
    components: int
    labels: HostArray | None = None
    """Class codes without gaps. Without them, only the decomposition is run."""
    C: float = 1.0


@dataclass(frozen=True, eq=False)
class Answer:
    """What a backend returned, for the referee."""

    seconds: dict[str, float]
    fitted: Decomposition | None = None
    model: LinearModel | None = None
    predictions: HostArray | None = None
    host_peak: int | None = None
    device_peak: int | None = None


class Workload:
    """Holds the data, or its place on disk. Nothing that one pass computes is used by the next."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pools = ThreadpoolController()
        self._arrays: dict[str, Array] = {}
        self._job = Job(0, None, 0)
        self._kept: Array = None
        self._last_tried: object = None

    def allocate(self, name: str, shape: tuple[int, int], dtype: str) -> None:
        self._kept = None
        self._arrays.pop(name, None)  # or the old and the new would be held together
        need_memory(math.prod(shape) * np.dtype(dtype).itemsize, f"Holding {shape[0]:,} rows")
        rows = self._arrays[name] = np.empty(shape, dtype)
        # The first touch of fresh memory costs more than copying into it, and threads share that.
        with ThreadPoolExecutor(cpu_count()) as pool:
            deque(pool.map(lambda part: part.fill(0), np.array_split(rows, cpu_count())), 0)

    def attach(self, name: str, rows: Array) -> None:
        """`LazyRows`, or a sparse matrix."""
        self._kept, self._arrays[name] = None, rows

    def place(self, name: str, positions: HostArray, rows: HostArray) -> None:
        self._arrays[name][positions] = rows

    def fill(self, name: str, start: int, rows: HostArray) -> None:
        self._arrays[name][start : start + len(rows)] = rows

    def begin(self, job: Job) -> None:
        self._job, self._kept = job, None
        self._pools = ThreadpoolController()  # a library may load its pools on first use

    def pace(self, threads: int) -> float:
        """The drift probe, which released versions ask their workers for."""
        with undisturbed():
            return drift_probe(threads)

    def timed_pass(self, reduce: Choice, train: Choice) -> Answer:
        self._kept = None
        with undisturbed():
            return Answer(self._pipeline(reduce, train)[0].seconds)

    def inspected_pass(self, reduce: Choice, train: Choice) -> Answer:
        """An untimed pass that measures memory and keeps the features for the referee."""
        self._kept = None
        results: list[tuple[Answer, Array]] = []
        device, host = host_peak(
            lambda: self._backend.device_peak(lambda: results.append(self._pipeline(reduce, train)))
        )
        answer, self._kept = results[0]
        return replace(answer, host_peak=None if self._backend.remote else host, device_peak=device)

    def _pipeline(self, reduce: Choice, train: Choice) -> tuple[Answer, Array]:
        backend, job, clock = self._backend, self._job, Clock(self._backend.wait)
        fitted = model = predictions = None
        with clock.stage("upload"):
            X = self._training_rows()
            training = self._training()
            test = backend.admit(self._arrays["test"]) if training else None
        if job.reducer:
            with self._pools.limit(limits=reduce.threads):
                with clock.stage("fit"):
                    fitted = self._decompose(X, reduce)
                with clock.stage("transform"):
                    X = backend.project(X, fitted, reduce.options)
                    test = backend.project(test, fitted, reduce.options) if training else None
                    if isinstance(X, Mapped) and not training:  # too many to hold, but not free
                        deque(X.scan(lambda block: to_host(block.X)), 0)
        if training:
            with self._pools.limit(limits=train.threads):
                with clock.stage("train"):
                    model = backend.fit_logistic(X, training, train.options)
                with clock.stage("predict"):
                    predictions = backend.predict(test, model, train.options)
        with clock.stage("download"):
            result = predictions if training else X
            output = None if isinstance(result, Mapped) else backend.download(result)
        answer = Answer(
            clock.seconds,
            _plain(fitted, Decomposition) if job.reducer else None,
            _plain(model, LinearModel) if training else None,
            output if training else None,
        )
        return answer, X

    def _training_rows(self) -> Array:
        X = self._arrays["train"]
        return self._backend.admit(X if X.shape[0] == self._job.rows else X[: self._job.rows])

    def _training(self) -> Training | None:
        labels = self._job.labels
        if labels is None or "logistic" not in self._backend.tasks:
            return None
        return Training(self._backend.place.put(labels), int(labels.max()) + 1, self._job.C)

    def _decompose(self, X: Array, choice: Choice) -> Decomposition:
        fit = self._backend.fit_pca if self._job.reducer == "pca" else self._backend.fit_svd
        return fit(X, self._job.components, choice.options)

    def prepare(self, reduce: Choice | None) -> Decomposition | None:
        """Keep the input of the stage to be tuned on the device: rows, or their scores."""
        self._kept = self._last_tried = None
        X, fitted = self._training_rows(), None
        if reduce is not None:
            with self._pools.limit(limits=reduce.threads):
                fitted = self._decompose(X, reduce)
                X = self._backend.project(X, fitted, reduce.options)
        self._kept = X
        return None if fitted is None else _plain(fitted, Decomposition)

    def trial(self, task: Task, choice: Choice, limit: float) -> Answer | None:
        """Time one candidate on the prepared input, or give up on it after `limit` seconds."""
        backend, clock, training = self._backend, Clock(self._backend.wait), self._training()
        # A pool that the same solver left spinning is one that it would wake at once.
        solver = task, choice.threads, [v for v in choice.options.values() if isinstance(v, str)]
        quiet, self._last_tried = undisturbed(idle=solver != self._last_tried), solver
        try:
            with self._pools.limit(limits=choice.threads), quiet, give_up_after(limit):
                if task == "logistic" and training:
                    with clock.stage("train"):
                        model = backend.fit_logistic(self._kept, training, choice.options)
                    return Answer(clock.seconds, model=_plain(model, LinearModel))
                with clock.stage("fit"):
                    fitted = self._decompose(self._kept, choice)
                    backend.project(self._kept, fitted, choice.options)
                return Answer(clock.seconds, fitted=_plain(fitted, Decomposition))
        except TimeLimitExceeded:
            return None

    def features(self, start: int, stop: int) -> HostArray:
        kept, stop = self._kept, min(stop, self._job.rows)
        if isinstance(kept, Source):
            return to_host(kept.select(np.arange(start, stop)).gather())
        return self._backend.download(kept[start:stop, :])


def _plain[Record: (Decomposition, LinearModel)](returned: object, kind: type[Record]) -> Record:
    """A backend's record, without the library's own object."""
    if not isinstance(returned, kind):
        raise TypeError(f"the backend returned {type(returned).__name__}, not {kind.__name__}")
    return replace(returned, native=None)
