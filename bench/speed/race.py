"""Tune a case's peers, and time the best of them against us in alternating rounds."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from statistics import median
from typing import Any

from threadpoolctl import ThreadpoolController

from bench.speed.case import Case, Leg
from bench.speed.ceilings import Ceilings
from bench.speed.results import Entry, Outcome
from pcabench.errors import UnsupportedError
from pcabench.measure.clock import TimeLimitExceeded, give_up_after, time_calls
from pcabench.measure.referee import TARGET
from pcabench.measure.tuning import Tuner, thread_counts
from pcabench.measure.workload import Choice

_SHORTEST_SAMPLE = 0.03
_TUNING_SECONDS = 600
# What a library's first call, or the wait for idle threads, may add to a trial.
_SET_UP_SECONDS = 0.3
# One trial cannot rank peers that are closer than this.
_CLOSE = 1.1


def race(
    case: Case, threads: int, ceilings: Ceilings, finalists: Sequence[Sequence[Entry]] = ()
) -> Outcome:
    legs = case.legs()
    pools = ThreadpoolController()
    finalists = finalists or [_tuned(leg, threads, pools) for leg in legs]
    entries = [(i, entry) for i, own in enumerate(finalists) for entry in own]

    def all_ours() -> list[Any]:
        return [leg.ours() for leg in legs]

    calls = [(all_ours, threads)] + [(_call(legs[i], e), e.threads) for i, e in entries]
    # The first round warms everything up, and supplies the answers for the referee.
    our_answers, *answers = (_timed(*call, pools)[1] for call in calls)
    rounds = [[_timed(*call, pools)[0] for call in calls] for _ in range(case.rounds)]
    ours, *times = zip(*rounds, strict=True)
    best = [
        min((j for j, (i, _) in enumerate(entries) if i == leg), key=lambda j: median(times[j]))
        for leg in range(len(legs))
    ]
    ourselves = list(zip(legs, our_answers, strict=True))
    floors = [ceilings.least_seconds(leg.load(answer)) for leg, answer in ourselves]
    return Outcome(
        measured=date.today().isoformat(),
        ours=ours,
        theirs=tuple(map(sum, zip(*(times[j] for j in best), strict=True))),
        our_error=min(max(leg.error(answer) for leg, answer in ourselves), 1.0),
        their_error=min(max(legs[entries[j][0]].error(answers[j]) for j in best), 1.0),
        winners=tuple(entries[j][1] for j in best),
        finalists=tuple(map(tuple, finalists)),
        share=sum(seconds for seconds, _ in floors) / median(ours) or None,
        ceiling=max(floors)[1],
    )


def _call(leg: Leg, entry: Entry) -> Callable[[], Any]:
    return partial(next(peer for peer in leg.peers if peer.name == entry.peer).run, entry.options)


def _timed(work: Callable[[], Any], threads: int, pools: ThreadpoolController) -> tuple[float, Any]:
    """Seconds and the answer. Short work is repeated, since one call is mostly noise."""
    with pools.limit(limits=threads):
        times, answer = time_calls(work, seconds=_SHORTEST_SAMPLE)
    return median(times), answer


def _tuned(leg: Leg, threads: int, pools: ThreadpoolController) -> list[Entry]:
    """All peers share one search, so that each is dropped as soon as any other is ahead."""

    def entry_of(options: dict[str, Any], threads: int) -> Entry:
        own = {name: value for name, value in options.items() if name != "peer"}
        return Entry(options.get("peer", leg.peers[0].name), own, threads)

    used: set[str] = set()
    hopeless: list[dict[str, Any]] = []

    def attempt(choice: Choice, limit: float, scored: bool) -> tuple[float, float] | None:
        entry = entry_of(choice.options, choice.threads)
        if choice.options in hopeless:
            return None
        result, began = None, time.perf_counter()
        with suppress(TimeLimitExceeded, UnsupportedError), give_up_after(limit + _SET_UP_SECONDS):
            result = _timed(_call(leg, entry), entry.threads, pools)
        spent, first = time.perf_counter() - began, entry.peer not in used
        used.add(entry.peer)
        if spent > 3 * limit + 2 * _SET_UP_SECONDS:  # it cannot be interrupted, so once is enough
            hopeless.append(choice.options)
        elif first and spent < 3 * _SET_UP_SECONDS:
            return attempt(choice, limit, scored)
        return result and (result[0], leg.error(result[1]) / TARGET if scored else 0)

    grids = [
        [{"peer": peer.name, **level} for level in grid]
        for peer in leg.peers
        for grid in peer.grids
    ]
    tuner = Tuner(thread_counts(threads))
    winner, trials = tuner.tune(grids, attempt, lambda: _TUNING_SECONDS)
    for trial in trials:
        print(
            f"  {trial.options}, {trial.threads}: {trial.outcome} {trial.seconds or ''}",
            file=sys.stderr,
        )
    met = sorted((trial for trial in trials if trial.outcome == "met"), key=lambda t: t.seconds)
    limit = _CLOSE * met[0].seconds if met else math.inf
    close = [entry_of(t.options, t.threads) for t in reversed(met) if t.seconds <= limit]
    fastest_of_each = {entry.peer: entry for entry in close}
    return list(fastest_of_each.values()) or [entry_of(winner.options, winner.threads or threads)]
