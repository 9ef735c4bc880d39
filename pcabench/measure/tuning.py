"""Find a backend's fastest solver, thread count and tolerance that meets the quality target."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Protocol

from pcabench.backends.protocol import Ladder
from pcabench.measure.records import Trial
from pcabench.measure.workload import Choice

# A candidate is dropped once it has taken this many times as long as the leader.
_BEHIND = 1.15
_GRACE_SECONDS = 0.01
# A time this short, this near the leader's, is taken again before it is believed.
_NOISY_SECONDS = 0.1
_NEAR = 1.3
# Errors go roughly with the square of a tolerance, and a grid has three levels to a decade.
_GAIN_A_LEVEL = 10 ** (2 / 3)
_LONGEST_STRIDE = 3
# A solver that still misses is given up once it is behind, or nearly so and this far off.
_HOPELESS_SHARE, _HOPELESS_ERROR = 0.8, 10
_SHORT_PASS_SECONDS = 0.5

OUT_OF_TIME = "out_of_time"
"""The outcome of the first candidate that the time limit left no room for."""


class Attempt(Protocol):
    def __call__(self, choice: Choice, limit: float, scored: bool) -> tuple[float, float] | None:
        """Seconds and error as a share of the target (0 unless scored), or None past `limit`."""


@dataclass
class _Bracket:
    """What is known of one tolerance grid. Quality does not depend on the thread count."""

    level: int
    missed: int = -1
    met: float = math.inf
    least: dict[int, float] = field(default_factory=dict)
    """For each thread count that was tried, the seconds that no level on target can beat."""

    def takes(self, threads: int, seconds: float) -> None:
        self.least[threads] = min(self.least.get(threads, math.inf), seconds)


@dataclass(frozen=True)
class _WarmStart:
    """Where a search ended. It only sets where the next one starts."""

    winner: Choice | None = None
    levels: dict[int, int] = field(default_factory=dict)


class Tuner:
    """Tunes one stage of one backend, starting each cell from an earlier cell's winner."""

    def __init__(self, thread_counts: list[int]) -> None:
        self._thread_counts = thread_counts
        self._last = _WarmStart()
        self._warm_starts: dict[Hashable, _WarmStart] = {}

    def tune(
        self,
        grids: list[Ladder],
        attempt: Attempt,
        seconds_left: Callable[[], float],
        kind: Hashable = None,
    ) -> tuple[Choice, list[Trial]]:
        """The winner, or the nearest miss, and every trial. Stops when the time is used up.

        The search starts from the last one of the same `kind`, or else from the last one.
        """
        search, start = _Search(attempt, seconds_left), self._warm_starts.get(kind, self._last)
        grids = [*grids, [{}]]  # the defaults are a candidate too
        brackets = [
            _Bracket(min(start.levels.get(i, len(grid) // 4), len(grid) - 1))
            for i, grid in enumerate(grids)
        ]
        pairs = [(i, threads) for i in range(len(grids)) for threads in self._thread_counts]
        if last := start.winner:
            pairs.sort(key=lambda p: (last.options not in grids[p[0]], p[1] != last.threads))
        search.bisect(grids[pairs[0][0]], brackets[pairs[0][0]], pairs[0][1])
        if search.best_seconds < _NOISY_SECONDS:  # waiting for a pool to idle outlasts a trial
            pairs[1:] = sorted(pairs[1:], key=lambda pair: pair[1])
        for i, threads in pairs[1:]:
            if not _lacks_what_pays(grids[i], grids[:i], search.best):
                search.bisect(grids[i], brackets[i], threads)
        winner = search.best or search.nearest or Choice()
        levels = {i: int(b.met) if b.met < math.inf else b.level for i, b in enumerate(brackets)}
        self._last = self._warm_starts[kind] = _WarmStart(winner, levels)
        return winner, search.trials


class _Search:
    def __init__(self, attempt: Attempt, seconds_left: Callable[[], float]) -> None:
        self._attempt, self._seconds_left = attempt, seconds_left
        self.best_seconds = self._nearest_error = math.inf
        self.best: Choice | None = None
        self.nearest: Choice | None = None
        self.trials: list[Trial] = []

    def bisect(self, grid: Ladder, known: _Bracket, threads: int) -> None:
        """Close in on the loosest level that meets the target, for as long as it could win."""
        level, drops = int(known.met) if known.met < math.inf else known.level, 0
        ceiling = len(grid)  # from here up, levels are no faster than one that was tried
        # At best, more threads divide the time among them.
        fewer = (seconds * n / threads for n, seconds in known.least.items() if n < threads)
        if max(fewer, default=0) > self.best_seconds:
            return
        while known.missed + 1 < ceiling:
            if self.trials and self.trials[-1].outcome == OUT_OF_TIME:
                return
            level = known.level = min(max(level, known.missed + 1), ceiling - 1)
            result = self._try(Choice(grid[level], threads), scored=level < known.met)
            if result is None:  # too slow: try the next looser level, and then halve what is left
                known.takes(threads, self._behind)
                ceiling, drops = level, drops + 1
                level = level - 1 if drops == 1 else (known.missed + level) // 2
                continue
            seconds, error = result
            if error <= 1:
                known.takes(threads, seconds)
                known.met, ceiling = min(known.met, level), level
                level -= _stride(error)
            else:
                known.missed, level = level, level + _stride(error)
                far_off = error > _HOPELESS_ERROR and known.met == math.inf
                share = _HOPELESS_SHARE if far_off else 1
                if seconds > share * self.best_seconds + _GRACE_SECONDS:
                    known.takes(threads, seconds)
                    return

    @property
    def _behind(self) -> float:
        return _BEHIND * self.best_seconds + _GRACE_SECONDS

    def _try(self, choice: Choice, scored: bool) -> tuple[float, float] | None:
        behind, left = self._behind, self._seconds_left()
        limit = min(behind, left)
        result = self._attempt(choice, limit, scored) if limit > 0 else None
        if result is None:
            outcome = "dropped" if behind < left or self._seconds_left() > 0 else OUT_OF_TIME
            self.trials.append(Trial(dict(choice.options), choice.threads, outcome, None))
            return None
        seconds, error = result
        if error <= 1:
            near = seconds < min(_NEAR * self.best_seconds, _NOISY_SECONDS)
            if near and (again := self._attempt(choice, limit, False)):
                seconds = min(seconds, again[0])
            if seconds < self.best_seconds:
                self.best, self.best_seconds = choice, seconds
        elif error < self._nearest_error:
            self.nearest, self._nearest_error = choice, error
        outcome = "met" if error <= 1 else "missed_target"
        self.trials.append(Trial(dict(choice.options), choice.threads, outcome, seconds))
        return seconds, error


def _lacks_what_pays(grid: Ladder, earlier: list[Ladder], leader: Choice | None) -> bool:
    """It is an earlier grid without a step, such as centring, with which another solver leads."""
    fuller = next((other for other in earlier if grid[0].items() < other[0].items()), None)
    if not (grid[0] and fuller and leader) or leader.options in fuller:
        return False
    return fuller[0].keys() - grid[0].keys() <= leader.options.keys()


def _stride(error: float) -> int:
    """How many levels away the target probably is. A wrong guess costs trials, not the winner."""
    if not 0 < error < math.inf:
        return 1
    return min(max(round(abs(math.log(error, _GAIN_A_LEVEL))), 1), _LONGEST_STRIDE)


def best_together(
    timed: Callable[[Choice, Choice], float], reduce: Choice, train: Choice, seconds: float
) -> tuple[Choice, Choice]:
    """Try each stage on one thread within a short pipeline, which took `seconds` as it is.

    A thread pool spins for about a tenth of a second after its stage, and can slow the next
    stage by more than it saved. Tuning the stages apart does not show that.
    """
    given = reduce, train
    if seconds >= _SHORT_PASS_SECONDS:
        return given
    pairs = (replace(reduce, threads=1), train), (reduce, replace(train, threads=1))
    rivals = [(timed(*pair), pair) for pair in pairs if pair != given]
    fastest, best = min(rivals, key=lambda rival: rival[0], default=(seconds, given))
    # The pass that took `seconds` was the coldest, so it gets a second chance.
    return best if fastest < seconds and fastest < timed(*given) else given


def thread_counts(most: int) -> list[int]:
    """All cores, then a quarter as many each time, down to one."""
    return list(dict.fromkeys([*(max(1, most // 4**i) for i in range(most.bit_length())), 1]))
