"""Have cells take turns pass by pass, so that whatever else the machine does falls on all."""

from collections.abc import Generator, Iterator, Sequence

from pcabench.measure.clock import drift_probe
from pcabench.measure.records import Cell

type Turns = Generator[None, float, Cell]
"""The measuring of one cell. It waits before each timed pass, and is sent the drift probe."""


def take_turns(cells: Sequence[Turns], threads: int) -> Iterator[tuple[int, Cell]]:
    """Yield each cell, with its place in `cells`, as it ends.

    All are made ready first. Then no cell always goes first: C B A, A B C, C B A.
    """
    waiting, probe = dict(enumerate(cells)), None
    while waiting:
        for place, turns in list(waiting.items()):
            try:
                next(turns) if probe is None else turns.send(probe)
            except StopIteration as end:
                del waiting[place]
                yield place, end.value
        if waiting := dict(reversed(waiting.items())):
            probe = drift_probe(threads)
