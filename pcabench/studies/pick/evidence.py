"""Sort the cells of any runs into what is known about each backend on each machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from pcabench.backends.protocol import Backend, Task
from pcabench.measure.records import BackendInfo, Cell, Run
from pcabench.measure.table import hardware
from pcabench.studies.pick.routes import Route, route_of
from pcabench.studies.pick.shape import Shape


@dataclass(frozen=True)
class StageOutcome:
    route: Route
    met: bool
    iterations: int = 0


@dataclass(frozen=True)
class Observation:
    """One cell. A stage is None if it did not run, or if its settings carry to no other shape."""

    shape: Shape
    test_rows: int
    seconds: dict[str, float]
    reduce: StageOutcome | None
    train: StageOutcome | None
    host_peak: int | None = None
    device_peak: int | None = None
    piloted: bool = False
    """It ran on a sample of the very data that is asked about."""


@dataclass(frozen=True)
class Evidence:
    """One backend on one machine."""

    backend: Backend
    info: BackendInfo
    hardware: str
    threads: int
    memory_bytes: int
    reducer: Task
    observations: tuple[Observation, ...] = ()
    startup: float = 0.0
    trouble: str = ""
    """Why it could not run, or what stopped the first cell that failed."""
    on_disk: bool = False
    """It was measured only on rows that it read from disk, so its times include that."""

    def with_pilot(self, observation: Observation) -> "Evidence":
        return replace(self, observations=(*self.observations, replace(observation, piloted=True)))


def gather(runs: Sequence[Run]) -> list[Evidence]:
    """Of a backend that was measured in several versions on one machine, the latest counts."""
    runs = [run for run in runs if not run.data.sparse]  # their costs follow the non-zeros
    reducers = {cell.reducer for run in runs for cell in run.cells if "fit" in cell.samples}
    reducer: Task = "svd" if reducers == {"svd"} else "pca"
    found: dict[tuple[str, str, str], list[tuple[Run, BackendInfo]]] = {}
    for run in sorted(runs, key=lambda run: run.created):
        for info in run.backends:
            key = info.name, run.machine.cpu, hardware(run, info.name)
            found.setdefault(key, []).append((run, info))
    known = {key: _evidence(seen, reducer) for key, seen in found.items()}
    # Our estimators are built on scikit-learn's, which a worker of the engine never loads.
    sklearn = {cpu: each.startup for (name, cpu, _), each in known.items() if name == "sklearn"}
    return [
        replace(each, startup=each.startup + sklearn.get(cpu, 0))
        if each.backend.runs_engine
        else each
        for (_, cpu, _), each in known.items()
    ]


def _evidence(seen: list[tuple[Run, BackendInfo]], reducer: Task) -> Evidence:
    def cells(run: Run) -> Iterator[Cell]:
        return (c for c in run.cells if c.backend == name and c.reducer == reducer)

    name = seen[0][1].name
    timed = [(run, info) for run, info in seen if any("fit" in c.samples for c in cells(run))]
    latest, info = (timed or seen)[-1]
    runs = [r for r, i in seen if (r.pcabench, i.versions) == (latest.pcabench, info.versions)]
    backend, measured = info.backend(), [(run, cell) for run in runs for cell in cells(run)]
    on_disk = all(cell.streamed for _, cell in measured if cell.samples)
    failures = (f"{c.status} at {c.rows:,} rows: {c.detail}" for _, c in measured if not c.samples)
    return Evidence(
        backend,
        info,
        hardware(latest, name),
        latest.settings.threads,
        latest.machine.memory_gib * 2**30,
        reducer,
        tuple(
            observe(backend, cell, _shape(run, cell), run.settings.test_rows, run.settings.threads)
            for run, cell in measured
            if "fit" in cell.samples and cell.streamed == on_disk
        ),
        median([c.startup_seconds for _, c in measured if c.startup_seconds] or [0.0]),
        info.reason or next(failures, ""),
        on_disk and bool(timed),
    )


def _shape(run: Run, cell: Cell) -> Shape:
    data = run.data
    return Shape(cell.rows, data.dims, cell.components, data.classes or 0, data.dtype)


def observe(
    backend: Backend, cell: Cell, shape: Shape, test_rows: int, threads: int
) -> Observation:
    halves: list[StageOutcome | None] = []
    reducer: Task = "svd" if cell.reducer == "svd" else "pca"
    tasks: tuple[Task, Task] = reducer, "logistic"
    for task, solve in zip(tasks, (cell.decomposition, cell.classifier), strict=True):
        route = solve and route_of(backend, shape.problem(task), solve, threads)
        halves.append(
            StageOutcome(route, solve.met, solve.iterations or 0) if solve and route else None
        )
    seconds = {stage: time for stage in cell.samples if (time := cell.stage_seconds(stage))}
    if all(len(times) == 1 for times in cell.samples.values()):
        # One sample may have met a hiccup. Those only slow, and so does being the first call.
        seconds = {s: min(time, cell.first_call.get(s) or time) for s, time in seconds.items()}
    if cell.classifier is None:  # a backend that cannot train is given no labels or test rows
        shape, test_rows = replace(shape, classes=0), 0
    peaks = cell.host_peak_bytes, cell.device_peak_bytes
    return Observation(shape, test_rows, seconds, halves[0], halves[1], *peaks)
