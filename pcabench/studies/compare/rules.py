"""Rule on each figure of each cell: worse, better, the same, or not to be told."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

from pcabench.studies.compare.readings import FAILED, Figures, Reading, Side
from pcabench.studies.compare.stats import LEAST_PROCESSES, Change, level, paired, unpaired

type Verdict = Literal["worse", "undecided", "better", "same", "not judged"]
type Kind = Literal["status", "seconds", "bytes", "score", "error"]

FALSE_ALARM_RISK = 0.025
"""For all the times and memory figures of a comparison together."""
_MISS_RISK = 0.05
# A machine whose drift probe moved further than this is no longer the same machine.
_MOST_DRIFT = 1.25
_NO_FAULT = ("absent", "skipped", "unsupported")


@dataclass(frozen=True)
class Limit:
    """A change counts only if it is past both."""

    relative: float
    absolute: float

    def at(self, base: float) -> float:
        return max(self.relative * base, self.absolute)


LIVE_TIME, STORED_TIME = Limit(0.10, 0.005), Limit(0.20, 0.005)
MEMORY = Limit(0.10, 8e6)
# A score's relative limit applies to what it lacks of 1.
QUALITY: dict[str, tuple[Kind, Limit]] = {
    "accuracy": ("score", Limit(0.02, 0.005)),
    "macro-F1": ("score", Limit(0.02, 0.01)),
    "variance shortfall": ("error", Limit(1.0, 2e-4)),
    "objective gap": ("error", Limit(1.0, 2e-4)),
}


@dataclass(frozen=True)
class Check:
    """One figure of one cell."""

    cell: str
    metric: str
    kind: Kind
    verdict: Verdict
    base: float | str | None = None
    head: float | str | None = None
    ratio: float | None = None
    """`head` over `base`, for time and memory; `low` and `high` bound it with 90% confidence."""
    low: float | None = None
    high: float | None = None
    processes: int = 0
    """On the side that has fewer."""
    reason: str = ""
    suspect: bool = False
    """Whether these samples leave room for a change past the limit."""
    noisy: bool = False
    """Whether a statistical test gave the verdict."""


@dataclass(frozen=True)
class Rules:
    time: Limit
    together: bool
    """Whether the two sides' processes ran in pairs, and not at different times."""
    risk: float = FALSE_ALARM_RISK

    def check(
        self, base: Side, head: Side, only: Collection[tuple[str, str]] | None = None
    ) -> list[Check]:
        """`only` names cells and metrics. The risk is divided among the noisy figures judged."""
        tested = sum(check.noisy for check in self._check(base, head, only))
        return replace(self, risk=self.risk / max(tested, 1))._check(base, head, only)

    def _check(
        self, base: Side, head: Side, only: Collection[tuple[str, str]] | None
    ) -> list[Check]:
        theirs = list(dict.fromkeys(problem for problem, _ in head.readings))
        ours = list(dict.fromkeys(problem for problem, _ in base.readings))
        checks = []
        for key in base.readings | head.readings:
            problem, name = key
            old, new = base.readings.get(key), head.readings.get(key)
            if problem not in theirs:
                reason = f"Base solved {problem}, and head {' and '.join(theirs[:2])}."
                checks.append(Check(name, "status", "status", "undecided", reason=reason))
            else:
                name += f" ({problem})" * (len(ours) > 1)
                checks += self._cell(name, old, new, base.more_processes)
        return [check for check in checks if only is None or (check.cell, check.metric) in only]

    def _cell(self, name: str, old: Reading | None, new: Reading | None, cure: str) -> list[Check]:
        before, now = (reading.standing if reading else FAILED for reading in (old, new))
        verdict: Verdict = "worse" if now < before else "better" if now > before else "same"
        was, is_now = (reading.status if reading else "absent" for reading in (old, new))
        if before == now == FAILED and was.startswith(_NO_FAULT) and is_now.startswith(_NO_FAULT):
            return []
        status = Check(name, "status", "status", verdict, was, is_now)
        if old is None or new is None or FAILED in (before, now):
            return [status if verdict == "worse" else replace(status, verdict="not judged")]
        if old.tuning != new.tuning:  # tuning is itself noisy, and no number of processes shows it
            reason = "Tuning chose other settings."
            return [status, Check(name, "total", "seconds", "not judged", reason=reason)]

        checks = [status]
        unlike = old.hardware != new.hardware
        kinds: list[tuple[Kind, Figures, Figures]] = [
            ("seconds", old.seconds, new.seconds),
            ("bytes", old.memory, new.memory),
            ("score", old.quality, new.quality),
        ]
        for kind, figures, others in kinds:
            for metric, values in figures.items():
                if metric not in others:
                    checks.append(Check(name, metric, "status", "worse", "measured", "absent"))
                elif kind == "score":
                    checks.append(_quality(name, metric, median(values), median(others[metric])))
                else:
                    blank = Check(name, metric, kind, "undecided")
                    check = self._cost(blank, values, others[metric], old, new, cure)
                    if unlike:
                        reason = f"Base ran on {old.hardware}, and head on {new.hardware}."
                        check = replace(blank, base=check.base, head=check.head, reason=reason)
                    checks.append(check)
        return _within_the_total(checks)

    def _cost(
        self,
        blank: Check,
        before: tuple[float, ...],
        now: tuple[float, ...],
        old: Reading,
        new: Reading,
        cure: str,
    ) -> Check:
        limit = self.time if blank.kind == "seconds" else MEMORY
        count = min(len(before), len(now))
        base, head = level(before), level(now)
        check = replace(blank, base=base, head=head, processes=count)
        if count < LEAST_PROCESSES:
            reason = f"Samples from {LEAST_PROCESSES} processes a side are needed, not {count}."
            return replace(check, reason=f"{reason} {cure}")
        if max(*before, *now) < limit.absolute:
            return replace(check, verdict="same")
        # Far below the absolute limit a ratio means nothing, and at zero there is none.
        least = limit.absolute / 10
        before, now = (tuple(max(x, least) for x in side) for side in (before, now))
        change = (paired if self.together else unpaired)(before, now)
        allowed = math.log1p(limit.at(level(before)) / level(before))
        margin = change.margin(_MISS_RISK)
        verdict = self._verdict(change, allowed)
        check = replace(
            check,
            verdict=verdict,
            reason="The samples are too noisy to tell." * (verdict == "undecided"),
            suspect=change.mean + margin >= allowed,
            noisy=True,
        )
        if min(base, head) >= least:
            # Pairs cancel the machine's drift, so they tell head's figure better than its own mean.
            low, ratio, high = (math.exp(change.mean + side * margin) for side in (-1, 0, 1))
            check = replace(check, head=base * ratio, ratio=ratio, low=low, high=high)
        if (
            self.together
            or blank.kind != "seconds"
            or not (old.probe_seconds and new.probe_seconds)
        ):
            return check
        return self._allowing_for_drift(
            check, change, allowed, unpaired(old.probe_seconds, new.probe_seconds).mean
        )

    def _verdict(self, change: Change, allowed: float) -> Verdict:
        if abs(change.mean) >= allowed and abs(change.mean) > change.margin(self.risk):
            return "worse" if change.mean > 0 else "better"
        # A pass needs samples good enough to rule out a change of twice the limit.
        clear = change.mean < allowed and change.mean + change.margin(_MISS_RISK) < 2 * allowed
        return "same" if clear else "undecided"

    def _allowing_for_drift(
        self, check: Check, change: Change, allowed: float, drift: float
    ) -> Check:
        """A time is worse only if it is so both as measured and with the drift taken out."""
        without_drift = self._verdict(replace(change, mean=change.mean - drift), allowed)
        if abs(drift) <= math.log(_MOST_DRIFT):
            if without_drift == check.verdict:
                return check
            if without_drift in ("same", "better"):
                return replace(check, verdict="same", reason="")
        reason = (
            f"The machine itself was {abs(math.expm1(drift)):.0%} "
            f"{'slower' if drift > 0 else 'faster'} for head. Measure again, or compare live."
        )
        return replace(check, verdict="undecided", reason=reason)


def _within_the_total(checks: list[Check]) -> list[Check]:
    """Each figure leaves out its own disturbed pairs, so a large stage could pass the total."""
    total = next((c for c in checks if (c.kind, c.metric) == ("seconds", "total")), None)

    def within(check: Check) -> Check:
        match total, check:
            case Check(head=float(most)), Check(kind="seconds", base=float(base), head=float(head)):
                if head > most:
                    return replace(check, base=base * most / head, head=most)
        return check

    return [within(check) for check in checks]


def _quality(cell: str, metric: str, before: float, now: float) -> Check:
    kind, limit = QUALITY[metric]
    old, new = (1 - before, 1 - now) if kind == "score" else (before, now)
    verdict: Verdict = "same"
    if abs(new - old) > limit.at(min(old, new)):
        verdict = "worse" if new > old else "better"
    return Check(cell, metric, kind, verdict, before, now)
