"""Measure two installations side by side, and then the suspects again before ruling."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import Any, Literal

from pcabench.errors import InputError
from pcabench.measure.installation import OtherInstallation
from pcabench.measure.machine import anonymous
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings
from pcabench.measure.rounds import Rounds, Sides, ran
from pcabench.measure.scorer import Scorer
from pcabench.runtime.threads import cpu_count
from pcabench.studies.compare.readings import cell_name, side_of_runs
from pcabench.studies.compare.rules import Check, Limit, Rules, Verdict
from pcabench.studies.compare.stats import LEAST_PROCESSES
from pcabench.studies.run import plan
from pcabench.studies.run.arguments import check_numbers, chosen_backends

_SYNTHETIC_ROWS = 8_000
_SYNTHETIC_COMPONENTS = 64
_MOST_LOOKS = 3


@dataclass(frozen=True)
class Work:
    """What a live comparison measures. Most fields are those of `run`."""

    data: Any = None
    labels: Any = None
    backends: Iterable[str] | str | None = None
    rows: Iterable[int] | int | None = None
    components: Iterable[int] | int | None = None
    reducer: Literal["pca", "svd"] = "pca"
    C: float | Literal["auto"] = 1.0
    dims: int | None = None
    classes: int | None = None
    dtype: str | None = None
    seed: int = 0
    threads: int = 1
    device: int | None = None
    repeats: int = 2
    processes: int = LEAST_PROCESSES
    timeout: float = 120.0
    baseline: bool = False
    budget: float = 180.0
    """Suspects get one more set of processes in any case, and further sets within these seconds."""


class LiveComparison:
    """The data is made once, here, and one referee scores both sides."""

    def __init__(
        self, places: Sequence[OtherInstallation], work: Work, say: Callable[[str], None]
    ) -> None:
        self._deadline = time.monotonic() + work.budget
        self._places, self._say = places, say
        self._plan, problem = _plan(places, work)
        self._named = work.backends is not None
        self._rounds = Rounds(Scorer(problem), self._plan.settings, places)

    def rule(self, rules: Rules) -> tuple[list[Check], list[Run]]:
        """The checks, and what each side measured before any cell was singled out."""
        planned = plan.blank_cells(self._plan.settings, self._plan.data.dims)
        blank = [tuple(_unless_missing(cell, place) for cell in planned) for place in self._places]
        sides = self._measure(blank, "Measuring")
        self._need_named(sides)
        checks = {(c.cell, c.metric): c for c in self._check(rules, sides)}

        # Quality and status do not vary as times do, so one more process settles them.
        if lost := [key for key, c in checks.items() if c.verdict == "worse" and not c.noisy]:
            self._say("Checking again what no longer runs or lost quality")
            again = self._rounds.top_up(_of(blank, lost), 1)
            confirmed = {
                (c.cell, c.metric) for c in self._check(rules, again, lost) if c.verdict == "worse"
            }
            for key in set(lost) - confirmed:
                reason = "It was worse in one process, and not in the next."
                checks[key] = replace(checks[key], verdict="undecided", reason=reason)

        # The samples that made a cell a suspect would bias the ruling, so it rests on fresh ones.
        suspects = [key for key, check in checks.items() if check.suspect]
        fresh = [tuple(replace(cell, processes=()) for cell in side) for side in sides]
        risk = rules.risk / _MOST_LOOKS / max(len(suspects), 1)
        for _ in range(_MOST_LOOKS):
            if not suspects:
                break
            began = time.monotonic()
            fresh = self._measure(_of(fresh, suspects), "Measuring suspects again")
            found = self._check(replace(rules, risk=risk * len(suspects)), fresh, suspects)
            for key in suspects:  # one that now fails to run is not among those found
                reason = "A process failed when this configuration was measured again."
                checks[key] = replace(checks[key], verdict="undecided", reason=reason)
            checks |= {(check.cell, check.metric): check for check in found}
            # All times of a cell are shown from the same processes, so that they add up.
            for new in self._check(rules, fresh):
                if new.kind == "seconds" and (key := (new.cell, new.metric)) not in suspects:
                    checks[key] = _cleared_before(new, rules.time)
                    found.append(checks[key])
            in_doubt = {c.cell for c in found if c.suspect and c.verdict != "worse"}
            suspects = [(c.cell, c.metric) for c in found if c.suspect and c.cell in in_doubt]
            if 2 * time.monotonic() - began > self._deadline:
                break
        return list(checks.values()), self._runs(sides)

    def _measure(self, sides: Sides, what: str) -> Sides:
        had = max(len(cell.processes) for cell in sides[0])
        count = self._plan.settings.processes
        for number in range(1, count + 1):
            self._say(f"{what}: process {number} of {count}")
            sides = self._rounds.top_up(sides, had + number)
        return sides

    def _need_named(self, sides: Sides) -> None:
        for name in self._plan.settings.backends if self._named else ():
            cells = [cell for side in sides for cell in side if cell.backend == name]
            if not any(map(ran, cells)):
                raise InputError(f"{name} runs on neither side: {cells[-1].detail.rstrip('.')}.")

    def _check(
        self, rules: Rules, sides: Sides, only: list[tuple[str, str]] | None = None
    ) -> list[Check]:
        base, head = (side_of_runs([run]) for run in self._runs(sides))
        return rules.check(base, head, only)

    def _runs(self, sides: Sides) -> list[Run]:
        runs = []
        for side, (place, cells) in enumerate(zip(self._places, sides, strict=True)):
            infos = []
            for name in self._plan.settings.backends:
                backend = place.backend(name)
                info = BackendInfo(
                    name, backend.summary, backend.device, tuple(backend.tasks), "missing"
                )
                if loaded := self._rounds.loaded.get((side, name)):
                    facts = {key: anonymous(str(fact)) for key, fact in loaded[1].items()}
                    info = replace(info, state="available", versions=loaded[0], facts=facts)
                infos.append(info)
            machine = replace(self._plan.machine, python=place.python_version)
            run = replace(self._plan, pcabench=place.version, machine=machine, complete=True)
            runs.append(replace(run, backends=tuple(infos), cells=cells))
        return runs


def _cleared_before(check: Check, limit: Limit) -> Check:
    """A time that earlier processes cleared is in doubt again only if it is now past the limit."""
    base, head = float(check.base or 0), float(check.head or 0)
    if head - base >= limit.at(base):
        reason = "It was within the limit in one set of processes, and not in the next."
        return replace(check, verdict="undecided", reason=reason, suspect=True)
    verdict: Verdict = "better" if check.verdict == "better" else "same"
    return replace(check, verdict=verdict, reason="", suspect=False)


def _plan(places: Sequence[OtherInstallation], work: Work) -> tuple[Run, RunProblem]:
    check_numbers(
        seed=work.seed,
        threads=work.threads,
        device=work.device,
        repeats=work.repeats,
        processes=work.processes,
        timeout=work.timeout,
    )
    if work.processes < LEAST_PROCESSES:
        raise InputError(f"processes must be at least {LEAST_PROCESSES}, not {work.processes}.")
    known = list(dict.fromkeys(name for place in places for name in place.backend_names))
    present = [name for name in known if not all(place.why_missing(name) for place in places)]
    names = chosen_backends(work.backends, known) or present
    devices = {p.backend(name).device for p in places for name in names if not p.why_missing(name)}
    if work.device is not None and "gpu" not in devices:
        raise InputError("device chooses a GPU, and neither side has a backend that runs on one.")
    rows, components = work.rows, work.components
    if work.data is None:
        rows = _SYNTHETIC_ROWS if rows is None else rows
        if components is None and work.dims is None:
            components = _SYNTHETIC_COMPONENTS
    planned = plan.build_problem(
        work.data,
        work.labels,
        rows=rows,
        components=components,
        reducer=work.reducer,
        C=work.C,
        dims=work.dims,
        classes=work.classes,
        dtype=work.dtype,
        seed=work.seed,
    )
    if rows is None:
        planned = replace(planned, rows=planned.rows[-1:])
    if components is None:
        planned = replace(planned, components=(median_high(planned.components),))
    settings = RunSettings.for_workers(
        min(int(work.threads), cpu_count()),
        work.device,
        float(work.timeout),
        backends=tuple(names),
        repeats=int(work.repeats),
        baseline=bool(work.baseline),
        processes=int(work.processes),
    )
    return planned.blank_run(settings), planned.problem


def _unless_missing(cell: Cell, place: OtherInstallation) -> Cell:
    reason = place.why_missing(cell.backend)
    return replace(cell, status="unavailable", detail=reason) if reason else cell


def _of(sides: Sides, keys: list[tuple[str, str]]) -> Sides:
    names = {name for name, _ in keys}
    return [tuple(cell for cell in side if cell_name(cell) in names) for side in sides]
