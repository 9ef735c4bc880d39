"""Time cells in one fresh process after another, with several installations taking turns."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from pcabench.measure.cells import CellRunner
from pcabench.measure.installation import Installation
from pcabench.measure.records import Cell, Process, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.measure.turns import take_turns

type Sides = list[tuple[Cell, ...]]
"""The same cells in the same order, once for each installation."""


class Rounds:
    """A round gives every cell one more process on each side.

    The sides' processes live together and take turns. Blank cells are first scored by the referee.
    """

    def __init__(
        self, scorer: Scorer, settings: RunSettings, places: Sequence[Installation]
    ) -> None:
        self._scorer, self._settings, self._places = scorer, settings, places
        self._order = list(range(len(places)))
        self.loaded: dict[tuple[int, str], tuple[dict[str, str], dict[str, str]]] = {}
        """The versions and facts of each side's backends."""

    def top_up(self, sides: Sides, processes: int) -> Sides:
        """One round, over the cells that are blank, or run on all sides in too few processes."""
        rows = [list(row) for row in zip(*sides, strict=True)]
        due = [
            row
            for row in rows
            if any(map(_blank, row)) or (all(map(ran, row)) and len(row[0].processes) < processes)
        ]
        for name in dict.fromkeys(row[0].backend for row in due):
            with ExitStack() as stack:
                runners = [
                    stack.enter_context(CellRunner(name, self._scorer, self._settings, place))
                    for place in self._places
                ]
                for row in (row for row in due if row[0].backend == name):
                    row[:] = self._measure(runners, row)
                for side, runner in enumerate(runners):
                    if runner.versions or runner.facts:
                        self.loaded[side, name] = runner.versions, runner.facts
        return [tuple(row[side] for row in rows) for side in range(len(sides))]

    def _measure(self, runners: list[CellRunner], row: list[Cell]) -> list[Cell]:
        def loaded(runner: CellRunner, cell: Cell) -> Cell:
            due = _blank(cell) or ran(cell)
            ready = runner.attempt(cell, lambda *_: cell) if due else cell
            return cell if ready is cell else _with_process(cell, ready)

        with ThreadPoolExecutor() as pool:  # loading is not timed, so the sides do it together
            row = list(pool.map(loaded, runners, row))
        self._order.reverse()  # the other side goes first in the next process
        sides = [side for side in self._order if _blank(row[side]) or ran(row[side])]
        turns = [runners[side].turns(row[side]) for side in sides]
        for place, again in take_turns(turns, self._settings.threads):
            row[sides[place]] = _with_process(row[sides[place]], again)
        return row


def ran(cell: Cell) -> bool:
    """A backend without a classifier is "unsupported" and still has its decomposition timed."""
    return bool(cell.samples) and cell.status in ("ok", "missed_target", "unsupported")


def _blank(cell: Cell) -> bool:
    return cell.status == "ok" and not cell.samples


def _with_process(cell: Cell, again: Cell) -> Cell:
    """The cell with what one more process measured of it, or with that process's failure."""
    if not again.samples:
        return replace(cell, status=again.status, detail=again.detail)
    assert again.pace is not None
    process = Process(again.samples, again.host_peak_bytes, again.device_peak_bytes, again.pace)
    return replace(cell if cell.samples else again, processes=(*cell.processes, process))
