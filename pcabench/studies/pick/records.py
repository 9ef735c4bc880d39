"""What `pick` is asked, and what it answers."""

from dataclasses import asdict, dataclass
from typing import Any

from pcabench.measure.workload import Choice
from pcabench.studies.pick.shape import Shape


@dataclass(frozen=True)
class Question:
    shape: Shape
    C: float
    fits: int | None = None
    """Count start-up and so many fits of the same rows. None counts one fit in a warm process."""
    room: float | None = None
    """The host memory for the rows and the work. None is most of the measured machine's."""
    read_seconds: float | None = None
    """One pass over rows that stay on disk. None if they are in memory, or nobody knows."""


@dataclass(frozen=True)
class Prediction:
    backend: str
    summary: str
    """What the backend is, in a few words."""
    hardware: str
    device: str
    seconds: float
    """What the ranking goes by. It lies between `low` and `high` nine times in ten."""
    low: float
    high: float
    stages: dict[str, float]
    """Of one fit in a warm process, from the rows on the host to the answer there."""
    first_fit_seconds: float
    """In a new process: loading the library, its one-off costs, and all the stages."""
    further_fit_seconds: float
    """Of the same rows, which need not be read or uploaded again if they could be kept."""
    peak_bytes: int
    """In host memory, with the rows unless they are streamed."""
    device_peak_bytes: int | None
    fits: bool
    streamed: bool
    met_target: bool
    extrapolated: bool
    beyond: tuple[str, ...]
    """How the shape lies outside the measurements."""
    decomposition: Choice
    classifier: Choice | None
    iterations: int | None
    python: str
    """Code that fits the rows `X` and the labels `y` with these settings."""
    measured_seconds: float | None = None
    """From `verify`, to set beside `seconds`."""


@dataclass(frozen=True)
class Excluded:
    backend: str
    reason: str
    prediction: Prediction | None = None


@dataclass(frozen=True)
class Crossover:
    """From how many rows the best GPU backend is predicted to beat the best on a CPU."""

    rows: int | None
    """None if it is behind at every size that was tried."""
    behind_again: int | None
    """The rows at which it loses that lead, as when they no longer fit the card."""
    fewest_tried: int
    most_tried: int
    gpu: str
    cpu: str
    extrapolated: bool


@dataclass(frozen=True)
class Picked:
    shape: Shape
    C: float | None
    fits: int | None
    ranking: tuple[Prediction, ...]
    """The backends that can win, the quickest first."""
    excluded: tuple[Excluded, ...]
    crossover: Crossover | None
    """None unless both a GPU and a CPU were measured."""
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def backend(self) -> str | None:
        return self.ranking[0].backend if self.ranking else None

    @property
    def python(self) -> str | None:
        return self.ranking[0].python if self.ranking else None

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"backend": self.backend, "python": self.python, **asdict(self)}
