"""The time that a run has left."""

import time
from collections.abc import Callable, Iterable, Sequence

from pcabench.measure.records import Cell


class Forecast:
    """Goes by the rate so far: that of the same backends if there is one, or else the slowest."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._spent: dict[frozenset[str], tuple[float, float]] = {}
        self._now, self._last = now, now()

    def after(self, group: Sequence[Cell], todo: Iterable[Sequence[Cell]]) -> float:
        """The seconds that `todo` will take, now that this group of cells has ended."""
        seconds, weight = self._spent.get(_backends(group), (0.0, 0.0))
        began, self._last = self._last, self._now()
        self._spent[_backends(group)] = seconds + self._last - began, weight + _weight(group)
        rates = {names: seconds / weight for names, (seconds, weight) in self._spent.items()}
        slowest = max(rates.values())
        return sum(rates.get(_backends(later), slowest) * _weight(later) for later in todo)


def _backends(group: Sequence[Cell]) -> frozenset[str]:
    return frozenset(cell.backend for cell in group)


def _weight(group: Sequence[Cell]) -> float:
    return sum(
        (c.rows + 3000) * (c.components + 200) * (1 + (c.settings == "tuned")) for c in group
    )
