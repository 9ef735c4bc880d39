"""What a run stores: its settings, where it ran, and one record a cell."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from statistics import median
from typing import Annotated, Any, Literal, Self

from pcabench import __version__
from pcabench.backends.protocol import Backend
from pcabench.backends.registry import get_backend
from pcabench.data.dataset import DataIdentity
from pcabench.errors import InputError
from pcabench.measure.clock import TRANSFERS
from pcabench.measure.machine import Machine, describe_machine
from pcabench.measure.referee import TARGET
from pcabench.measure.referee.predictions import Estimate
from pcabench.measure.typed_json import Bytes, Count, Seconds, Size, Within

type Status = Literal[
    "ok", "missed_target", "unavailable", "unsupported", "timeout", "out_of_memory", "crashed"
]
type Reducer = Literal["pca", "svd", "none"]
type Settings = Literal["shipped", "tuned"]
"""A library's default settings, or its fastest that meet the quality target."""
type ProbeSeconds = Annotated[float, Within(1e-9, 1e6)]


@dataclass(frozen=True)
class Trial:
    """One candidate that tuning tried."""

    options: dict[str, Any]
    threads: int | None
    outcome: str
    seconds: float | None


@dataclass(frozen=True)
class Solve:
    """How one half of the pipeline was run, and the referee's verdict on it."""

    solver: str
    options: dict[str, Any]
    threads: Size
    error: float | None
    """The variance shortfall or the objective gap; None if the answer could not be scored."""
    faults: tuple[str, ...] = ()
    iterations: Count | None = None
    trials: tuple[Trial, ...] = ()

    @property
    def met(self) -> bool:
        return self.error is not None and self.error <= TARGET and not self.faults

    @property
    def description(self) -> str:
        shown = [f"{key}={value}" for key, value in self.options.items() if value != self.solver]
        return ", ".join([self.solver, *shown, f"{self.threads} thread{'s' * (self.threads != 1)}"])


@dataclass(frozen=True)
class Process:
    """A cell timed again in a process of its own."""

    samples: dict[str, tuple[Seconds, ...]]
    host_peak_bytes: Bytes | None
    device_peak_bytes: Bytes | None
    pace: ProbeSeconds


@dataclass(frozen=True)
class Cell:
    """One configuration of the grid, and what was measured of it."""

    backend: str
    settings: Settings
    rows: Size
    reducer: Reducer
    components: Size
    """The full width where `reducer` is "none"."""
    status: Status = "ok"
    detail: str = ""
    samples: dict[str, tuple[Seconds, ...]] = field(default_factory=dict)
    """The warm times of each stage that ran."""
    first_call: dict[str, Seconds] = field(default_factory=dict)
    startup_seconds: Seconds | None = None
    host_peak_bytes: Bytes | None = None
    device_peak_bytes: Bytes | None = None
    decomposition: Solve | None = None
    classifier: Solve | None = None
    variance_kept: Annotated[float, Within(-1e3, 1e3)] | None = None
    accuracy: Estimate | None = None
    macro_f1: Estimate | None = None
    pace: ProbeSeconds | None = None
    """Seconds of the drift probe: a fixed task between the samples, which times the machine."""
    processes: tuple[Process, ...] = ()
    """What `compare` judges: `samples` come from one process, which hides most of the noise."""
    streamed: bool = False
    """The rows did not fit the memory budget, so the times include reading them from disk."""
    group: Count | None = None
    """A run's cells of one group took turns pass by pass, so their samples come in pairs."""

    @property
    def key(self) -> tuple[str, str, int, str, int]:
        return self.backend, self.settings, self.rows, self.reducer, self.components

    @property
    def totals(self) -> tuple[float, ...]:
        """Each warm pass, host to host. Empty unless the whole pipeline ran."""
        if self.status not in ("ok", "missed_target"):
            return ()
        return tuple(map(sum, zip(*self.samples.values(), strict=True)))

    @property
    def seconds(self) -> float | None:
        return median(self.totals) if self.totals else None

    @property
    def on_device_totals(self) -> tuple[float, ...]:
        """Each warm pass without its transfers."""
        stages = [times for stage, times in self.samples.items() if stage not in TRANSFERS]
        known = self.totals and "upload" in self.samples  # asv does not time transfers apart
        return tuple(map(sum, zip(*stages, strict=True))) if known else ()

    @property
    def on_device_seconds(self) -> float | None:
        return median(self.on_device_totals) if self.on_device_totals else None

    @property
    def cold_seconds(self) -> float | None:
        """Loading the library, its one-off costs, and the first call of this cell."""
        known = self.totals and self.first_call
        return (self.startup_seconds or 0) + sum(self.first_call.values()) if known else None

    def stage_seconds(self, stage: str) -> float | None:
        return median(self.samples[stage]) if self.samples.get(stage) else None


@dataclass(frozen=True)
class BackendInfo:
    name: str
    summary: str
    device: Literal["cpu", "gpu"]
    tasks: tuple[str, ...]
    state: Literal["available", "missing", "broken"]
    """"missing" lacks its package or its hardware; "broken" has both and still failed to start."""
    reason: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)

    def backend(self) -> Backend:
        """To ask what it can do. Of a plug-in that is not installed here, only this is known."""
        try:
            return get_backend(self.name)
        except InputError:
            described = {"name": self.name, "device": self.device, "tasks": self.tasks}
            return type("Absent", (Backend,), described)()


@dataclass(frozen=True)
class RunSettings:
    backends: tuple[str, ...]
    rows: tuple[int, ...]
    components: tuple[int, ...]
    reducer: Literal["pca", "svd"]
    C: float | None
    """None where there are no labels."""
    C_chosen: bool
    test_rows: Count
    seed: int
    threads: Size
    gpu: int | None
    repeats: int
    timeout: float
    tune: bool
    baseline: bool
    processes: int = 0

    @classmethod
    def for_workers(cls, threads: int, gpu: int | None, timeout: float, **more: Any) -> Self:
        """How to measure: one untuned pass, unless `more` says otherwise. They name no problem."""
        blank = cls((), (), (), "pca", None, False, 0, 0, threads, gpu, 1, timeout, False, False)
        return replace(blank, **more)


@dataclass(frozen=True)
class Run:
    pcabench: str
    created: str
    settings: RunSettings
    data: DataIdentity
    machine: Machine
    backends: tuple[BackendInfo, ...]
    notes: tuple[str, ...] = ()
    cells: tuple[Cell, ...] = ()
    complete: bool = False

    @classmethod
    def begin(
        cls,
        settings: RunSettings,
        data: DataIdentity,
        backends: tuple[BackendInfo, ...],
        notes: tuple[str, ...],
    ) -> Self:
        """A run without cells, of this version, on this machine, now."""
        created = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(__version__, created, settings, data, describe_machine(), backends, notes)
