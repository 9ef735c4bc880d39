"""The result file, which runs add to case by case."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any

from bench.speed.ceilings import Ceilings
from pcabench.measure.machine import Machine


@dataclass(frozen=True)
class Entry:
    """A peer at the settings that tuning found."""

    peer: str
    options: dict[str, Any]
    threads: int


@dataclass(frozen=True)
class Outcome:
    measured: str
    ours: tuple[float, ...]
    theirs: tuple[float, ...]
    """Seconds, in rounds that alternate with ours."""
    our_error: float
    their_error: float
    winners: tuple[Entry, ...]
    """One a leg."""
    finalists: tuple[tuple[Entry, ...], ...]
    """For each leg, the peers too close for tuning to tell apart. The next run starts here."""
    share: float | None
    ceiling: str

    @property
    def ratio(self) -> float:
        return median(self.theirs) / median(self.ours)

    @property
    def noise(self) -> tuple[float, float]:
        """The least and the greatest ratio of any round."""
        ratios = [theirs / ours for theirs, ours in zip(self.theirs, self.ours, strict=True)]
        return min(ratios), max(ratios)


@dataclass(frozen=True)
class Results:
    machine: Machine
    versions: dict[str, str]
    ceilings: dict[str, Ceilings] = field(default_factory=dict)
    """By thread count."""
    cases: dict[str, Outcome] = field(default_factory=dict)
