"""The time that a run has left."""

import time
from collections.abc import Callable

from pcabench.measure.records import Cell


class Forecast:
    """Goes by the rate so far: a backend's own once it has one, and until then the slowest."""

    def __init__(self, todo: list[Cell], now: Callable[[], float] = time.monotonic) -> None:
        self._todo = {cell.key: cell for cell in todo}
        self._spent: dict[str, tuple[float, float]] = {}
        self._now, self._last = now, now()

    def after(self, cell: Cell) -> float:
        """The seconds left, now that `cell` has ended."""
        del self._todo[cell.key]
        seconds, weight = self._spent.get(cell.backend, (0.0, 0.0))
        began, self._last = self._last, self._now()
        self._spent[cell.backend] = seconds + self._last - began, weight + _weight(cell)
        rates = {name: seconds / weight for name, (seconds, weight) in self._spent.items()}
        slowest = max(rates.values())
        return sum(rates.get(c.backend, slowest) * _weight(c) for c in self._todo.values())


def _weight(cell: Cell) -> float:
    return (cell.rows + 3000) * (cell.components + 200) * (2 if cell.settings == "tuned" else 1)
