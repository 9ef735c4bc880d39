"""Find a backend's fastest solver, thread count and tolerance that meets the quality target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from pcabench.backends.protocol import Ladder
from pcabench.measure.records import Trial
from pcabench.measure.workload import Choice

# A candidate is dropped once it has taken this many times as long as the leader.
_BEHIND = 1.3
_GRACE_SECONDS = 0.01
# A time this short, this near the leader's, is taken again before it is believed.
_NOISY_SECONDS = 0.1


class Attempt(Protocol):
    def __call__(self, choice: Choice, limit: float, judge: bool) -> tuple[float, float] | None:
        """Seconds and error as a share of the target (0 unless judged), or None past `limit`."""


@dataclass
class _Bracket:
    """What is known of one ladder. Quality does not depend on the thread count."""

    rung: int
    missed: int = -1
    met: float = math.inf


class Tuner:
    """Tunes one stage of one backend, starting each cell from the last cell's winner."""

    def __init__(self, thread_counts: list[int]) -> None:
        self._thread_counts = thread_counts
        self._winner: Choice | None = None
        self._rungs: dict[int, int] = {}

    def tune(
        self, ladders: list[Ladder], attempt: Attempt, seconds_left: Callable[[], float]
    ) -> tuple[Choice, list[Trial]]:
        """The winner, or the nearest miss, and every trial. Stops when the time is used up."""
        search = _Search(attempt, seconds_left)
        ladders = [*ladders, [{}]]  # as shipped is a candidate too
        brackets = [
            _Bracket(min(self._rungs.get(i, len(ladder) // 4), len(ladder) - 1))
            for i, ladder in enumerate(ladders)
        ]
        pairs = [(i, threads) for i in range(len(ladders)) for threads in self._thread_counts]
        if last := self._winner:
            pairs.sort(key=lambda p: (last.options not in ladders[p[0]], p[1] != last.threads))
        for i, threads in pairs:
            search.climb(ladders[i], brackets[i], threads)
        self._rungs = {i: int(min(b.met, b.rung)) for i, b in enumerate(brackets)}
        self._winner = search.best or search.nearest or Choice()
        return self._winner, search.trials


class _Search:
    def __init__(self, attempt: Attempt, seconds_left: Callable[[], float]) -> None:
        self._attempt, self._seconds_left = attempt, seconds_left
        self._best_seconds = self._nearest_error = math.inf
        self.best: Choice | None = None
        self.nearest: Choice | None = None
        self.trials: list[Trial] = []

    def climb(self, ladder: Ladder, known: _Bracket, threads: int) -> None:
        """Tighten while the target is missed; loosen while it is met or the time is too long."""
        rung, tried, drops = int(min(known.met, max(known.rung, known.missed + 1))), set(), 0
        while known.missed < rung < len(ladder) and rung not in tried and self._seconds_left() > 0:
            tried.add(rung)
            known.rung = rung
            outcome = self._try(Choice(ladder[rung], threads), judge=rung < known.met)
            if outcome == "missed_target":
                known.missed, rung = rung, rung + 1
            elif outcome == "met":
                known.met, rung = min(known.met, rung), rung - 1
            elif rung == known.missed + 1 or drops:
                return
            else:  # too slow here: if the loosest open rung is too, the solver is beaten
                rung, drops = known.missed + 1, 1

    def _try(self, choice: Choice, judge: bool) -> str:
        limit = min(_BEHIND * self._best_seconds + _GRACE_SECONDS, self._seconds_left())
        result = self._attempt(choice, limit, judge)
        if result is None:
            self.trials.append(Trial(dict(choice.options), choice.threads, "dropped", None))
            return "dropped"
        seconds, error = result
        outcome = "met" if error <= 1 else "missed_target"
        if outcome == "met":
            near = seconds < min(_BEHIND * self._best_seconds, _NOISY_SECONDS)
            if near and (again := self._attempt(choice, limit, False)):
                seconds = min(seconds, again[0])
            if seconds < self._best_seconds:
                self.best, self._best_seconds = choice, seconds
        elif error < self._nearest_error:
            self.nearest, self._nearest_error = choice, error
        self.trials.append(Trial(dict(choice.options), choice.threads, outcome, seconds))
        return outcome


def thread_counts(most: int) -> list[int]:
    """All cores, then a quarter as many each time, down to one."""
    return list(dict.fromkeys([*(max(1, most // 4**i) for i in range(most.bit_length())), 1]))
