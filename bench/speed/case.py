"""What a row of the table is made of. Each `*_cases.py` here lists some in `CASES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pcabench.backends.protocol import Backend, Ladder, Options, Problem
from pcabench.backends.registry import get_backend

PEERS = ("sklearn", "sklearnex", "faiss")


@dataclass(frozen=True)
class Peer:
    name: str
    grids: list[Ladder]
    run: Callable[[Options], Any]
    """The timed call. No options means "as shipped"."""


@dataclass(frozen=True)
class Load:
    """The work that the textbook method needs, to be set against the machine's ceilings."""

    flops: float = 0
    bytes: float = 0
    double: bool = False


@dataclass(frozen=True)
class Leg:
    """One stage of a race. Its peers are tuned by themselves, and their best times added up."""

    ours: Callable[[], Any]
    """The timed call, through the public interface."""
    peers: list[Peer]
    error: Callable[[Any], float]
    """The referee's shortfall or gap of anyone's answer; infinite if it is at fault."""
    load: Callable[[Any], Load] = lambda answer: Load()
    """Given our answer, which knows how many passes it took."""


@dataclass(frozen=True)
class Case:
    name: str
    work: str
    """The first column of the table."""
    legs: Callable[[], Sequence[Leg]]
    """Makes the data, off the clock."""
    target: float | None = None
    """The speed-up to reach. A shape that nobody tuned for has none, and must not be behind."""
    threads: int | None = None
    rounds: int = 5
    like: str = ""
    """A case that sets the peers the same problem, so that their settings carry over."""


def peers_for(problem: Problem, run: Callable[[Backend, Options], Any]) -> list[Peer]:
    """The installed peers that do this task, each with its own tolerance grids."""
    backends = [get_backend(name) for name in PEERS]
    able = [b for b in backends if problem.task in b.tasks and not b.why_unavailable()]
    for backend in able:
        backend.load()
    return [Peer(b.name, b.ladders(problem), lambda options, b=b: run(b, options)) for b in able]
