"""Measure this machine on a few small synthetic problems, as ordinary runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcabench.backends.protocol import Backend
from pcabench.backends.registry import get_backend
from pcabench.data.synthetic import synthetic
from pcabench.measure.probe import probe
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.runtime.budget import fits
from pcabench.runtime.threads import own_threads
from pcabench.studies.pick.routes import Route, route_of, standard_routes, work_of
from pcabench.studies.pick.runner import RouteRunner
from pcabench.studies.pick.shape import Shape


class Step(NamedTuple):
    shape: Shape
    fewer_rows: int = 0
    """Also measured on so many of the rows, which tells the cost of a row from all the rest."""
    iterative: int = 0
    """The components to ask of a randomized solver as well, for backends that have one."""
    wide: bool = False
    """It would take seconds of a backend with a slow eigensolver, which is spared it."""
    repeats: int = 1
    """Timed passes over all the rows. Large shapes are predicted mostly from these."""


# Each is mostly one kind of work, which tells the costs apart. The first settles thread counts.
STEPS = (
    Step(Shape(32_000, 768, 96, 3), fewer_rows=8_000, repeats=3),
    Step(Shape(24_000, 192, 64, 16, "float16")),
    Step(Shape(14_000, 384, 192, 5)),
    Step(Shape(3_000, 1280, 256), iterative=32, wide=True),
    Step(Shape(12_000, 384, 16, 0, "float64"), iterative=8),
    Step(Shape(500, 1024, 32), iterative=96),
    Step(Shape(96_000, 256, 48, 2), fewer_rows=2_000),
)
# For backends so quick that the steps above time little but their overheads, as on a GPU.
FURTHER_STEPS = (Step(Shape(128_000, 768, 256, 3)), Step(Shape(512_000, 768, 64)))
# A backend is too quick, or slow, by its time on the first step.
_TOO_QUICK_SECONDS, _SLOW_SECONDS = 0.05, 0.5
_TEST_ROWS, _C, _TIMEOUT = 500, 1.0, 120.0
_NOTE = (
    "A calibration of pcabench pick. Its tuned configurations use the same settings for all "
    "shapes, with no search for each."
)


def calibrate(
    names: Sequence[str], threads: int, gpu: int | None, progress: Callable[[str], None]
) -> list[Run]:
    """A run for each step. The backends take turns, so that any drift falls on all of them."""
    progress("Calibrating this machine, which takes about 20 seconds")
    infos = probe(list(names), gpu)
    # BLAS's threads in this process would have to stop spinning before each timing.
    with own_threads(), ExitStack() as stack:
        bench = _Bench(stack, infos, threads, gpu)
        runs = [bench.run(STEPS[0], [info.name for info in infos if info.state == "available"])]
        first = _longest(runs[0])
        for number, step in enumerate(STEPS[1:], 2):
            progress(f"Calibrating this machine: shape {number} of {len(STEPS)}")
            able = [name for name in first if not step.wide or first[name] < _SLOW_SECONDS]
            runs.append(bench.run(step, able))
        for step in FURTHER_STEPS:
            quick = [name for name, seconds in first.items() if seconds < _TOO_QUICK_SECONDS]
            if not quick or not fits((2 + len(quick)) * step.shape.bytes, 1):
                break
            progress(f"Calibrating {', '.join(quick)} at {step.shape.rows:,} rows")
            runs.append(bench.run(step, quick))
            first = _longest(runs[-1])
    return [run for run in runs if run.cells]


def _longest(run: Run) -> dict[str, float]:
    """For each backend that ran, the seconds of its pass over all the rows."""
    whole = (c for c in run.cells if c.samples and c.rows == run.settings.rows[-1])
    return {cell.backend: _seconds(cell) for cell in whole}


def _seconds(cell: Cell) -> float:
    return sum(map(min, cell.samples.values()))


class _Bench:
    """Keeps each backend's process, and its settings, from one step to the next."""

    def __init__(
        self, stack: ExitStack, infos: tuple[BackendInfo, ...], threads: int, gpu: int | None
    ) -> None:
        self._stack, self._infos = stack, infos
        self._settings = RunSettings.for_workers(threads, gpu, _TIMEOUT)
        self._runners: dict[str, RouteRunner] = {}
        self._training: dict[str, Route] = {}

    def run(self, step: Step, names: list[str]) -> Run:
        shape = step.shape
        rows = np.arange(shape.rows + _TEST_ROWS * bool(shape.classes))
        data = synthetic(len(rows), shape.dims, shape.classes, shape.dtype)
        C = _C if shape.classes else None
        problem = RunProblem(data.X, data.codes, rows[: shape.rows], rows[shape.rows :], C)
        scorer, cells = Scorer(problem), list[Cell]()
        for name in names:
            if name not in self._runners:
                runner = RouteRunner(name, scorer, self._settings)
                self._runners[name] = self._stack.enter_context(runner)
            self._runners[name].switch_to(scorer)
            cells += self._cells(get_backend(name), step)
        settings = replace(
            self._settings,
            backends=tuple(names),
            rows=tuple(sorted({cell.rows for cell in cells})),
            components=tuple(sorted({cell.components for cell in cells})),
            C=C,
            test_rows=len(problem.test),
            repeats=step.repeats,
        )
        run = Run.begin(settings, data.identity(), self._infos, (_NOTE,))
        return replace(run, cells=tuple(cells), complete=True)

    def _cells(self, backend: Backend, step: Step) -> Iterator[Cell]:
        runner, shape = self._runners[backend.name], step.shape
        reduce, *others = standard_routes(backend, shape.problem("pca"))
        for rows in filter(None, (shape.rows, step.fewer_rows)):
            sized, train = replace(shape, rows=rows), self._training_route(backend, shape, reduce)
            repeats = step.repeats if rows == shape.rows and train else 1
            yield (cell := runner.follow(sized, reduce, train, repeats, tighten=True))
            if _seconds(cell) > _SLOW_SECONDS and train is None:
                break  # its eigensolver would take as long again
            if train and cell.classifier and cell.classifier.met:  # keep any tightening
                problem, threads = sized.problem("logistic"), self._settings.threads
                taken = route_of(backend, problem, cell.classifier, threads)
                self._training[backend.name] = taken or train
        iterative = [route for route in others if work_of(backend, route).method == "iterative"]
        if step.iterative and iterative:
            # Like the training, it suffers from alternating between NumPy's and SciPy's threads.
            route = replace(iterative[0], threads=self._training.get(backend.name, Route()).threads)
            yield runner.follow(replace(shape, components=step.iterative), route, None, 1)

    def _training_route(self, backend: Backend, shape: Shape, reduce: Route) -> Route | None:
        if not shape.classes or "logistic" not in backend.tasks:
            return None
        if backend.name not in self._training:
            route = standard_routes(backend, shape.problem("logistic"))[0]
            on_cpu = any(i.name == backend.name and i.device == "cpu" for i in self._infos)
            if route != Route() and on_cpu and self._settings.threads > 1:
                route = self._runners[backend.name].quickest_threads(shape, reduce, route)
            self._training[backend.name] = route
        return self._training[backend.name]
