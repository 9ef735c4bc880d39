"""What one or more runs add up to: series, the Pareto front, speed-ups and the answer."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from operator import truediv
from statistics import geometric_mean, median, variance

from scipy.special import stdtrit

from pcabench.measure.records import Cell, Run
from pcabench.measure.referee.predictions import Z_95
from pcabench.measure.table import hardware

NEAR_BEST = 0.01
"""A cell this close to the best accuracy counts as equally good."""
TIMED_PARTS = ("pipeline", "fit", "train")
LEAST_SAMPLES = 3
"""For an interval. Two samples say next to nothing about their spread."""
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Point:
    """A cell, and the line that it is drawn on."""

    cell: Cell
    series: str
    hardware: str
    drift: float = 0.0
    """How far the machine's own speed may have moved this cell's times, as a log ratio."""
    device: str = "cpu"
    ours: bool = False
    """Its backend runs pcabench's engine."""
    twin: str = ""
    """The CPU backend that its own is compared with like for like."""
    group: tuple[int, int] | None = None
    """Its run, and the group that it took turns in."""

    @property
    def problem(self) -> tuple[int, int, str]:
        return self.cell.rows, self.cell.components, self.cell.reducer

    def samples(self, part: str) -> tuple[float, ...]:
        """The times of the pipeline, of its part "on_device" or of a stage, if at the target."""
        cell = self.cell
        if part == "pipeline":
            return cell.totals if cell.status == "ok" else ()
        if part == "on_device":
            return cell.on_device_totals if cell.status == "ok" else ()
        solve = cell.decomposition if part == "fit" else cell.classifier
        return cell.samples.get(part, ()) if solve is not None and solve.met else ()


@dataclass(frozen=True)
class SpeedUp:
    """How many times faster `point` is than `against`, with a 95% interval if there is one."""

    part: str
    point: Point
    against: Point
    ratio: float
    low: float | None
    high: float | None

    @property
    def behind(self) -> bool:
        return (self.high or self.ratio) < 1

    @property
    def within_noise(self) -> bool:
        return self.low is not None and self.high is not None and self.low <= 1 <= self.high


@dataclass
class Comparison:
    """Runs that solved the same problem, and so may share a chart."""

    runs: list[Run] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)

    @property
    def labelled(self) -> bool:
        return self.runs[0].settings.C is not None

    @property
    def finished(self) -> list[Point]:
        return [point for point in self.points if point.cell.seconds is not None]

    @property
    def sizes(self) -> list[int]:
        return sorted({point.cell.rows for point in self.finished})

    @property
    def main_size(self) -> int | None:
        """The largest size that the most series finished."""
        reached = {
            n: len({p.series for p in self.finished if p.cell.rows == n}) for n in self.sizes
        }
        return max(reached, key=lambda n: (reached[n], n), default=None)

    def winners(self, rows: int) -> list[Point]:
        """The cells of one size that may win, fastest first."""
        met = [p for p in self.points if p.cell.rows == rows and p.cell.status == "ok"]
        return sorted(met, key=lambda point: point.cell.seconds or math.inf)

    def pareto_front(self, rows: int) -> list[Point]:
        """The cells that no faster cell matches in quality.

        Cells that solved one problem to the target are equal in quality, though they may differ
        in a test row or two. Only the fastest of them is a candidate.
        """
        fastest: dict[tuple[int, int, str], Point] = {}
        for point in self.winners(rows):
            fastest.setdefault(point.problem, point)
        front: list[Point] = []
        for point in fastest.values():
            if not front or quality(point.cell) > quality(front[-1].cell):
                front.append(point)
        return front

    def recommended(self, rows: int) -> Point | None:
        """The fastest cell of about the best quality."""
        front = self.pareto_front(rows)
        return next(
            (p for p in front if quality(p.cell) >= quality(front[-1].cell) - NEAR_BEST), None
        )

    def engine_speed_ups(self, part: str) -> list[SpeedUp]:
        """Our engine at its defaults, against the fastest other library on the same hardware."""
        found = []
        for point in self.points:
            if point.ours and point.cell.settings == "shipped":
                rivals = [p for p in self.points if not p.ours and p.hardware == point.hardware]
                found += _against_fastest(point, rivals, part)
        return found

    def gpu_speed_ups(self) -> list[SpeedUp]:
        """Of each backend that ran on a GPU, from host to host."""
        return [pair for pair in self.twin_speed_ups("pipeline") if pair.point.device == "gpu"]

    def twin_speed_ups(self, part: str) -> list[SpeedUp]:
        """Each backend for a device against its CPU twin, with the same settings."""
        found = []
        for point in (p for p in self.points if p.twin):
            wanted = (point.twin, point.cell.settings)
            twins = [p for p in self.points if (p.cell.backend, p.cell.settings) == wanted]
            for machine in dict.fromkeys(twin.hardware for twin in twins):
                on_it = [twin for twin in twins if twin.hardware == machine]
                found += _against_fastest(point, on_it, part)
        return found


def quality(cell: Cell) -> float:
    """Test accuracy, or without labels the share of variance kept."""
    return cell.accuracy.value if cell.accuracy else cell.variance_kept or 0.0


def _against_fastest(point: Point, others: list[Point], part: str) -> list[SpeedUp]:
    rivals = [other for other in others if other.problem == point.problem and other.samples(part)]
    if not rivals or not point.samples(part):
        return []
    rival = min(rivals, key=lambda other: median(other.samples(part)))
    times = rival.samples(part), point.samples(part)
    paired = point.group is not None and point.group == rival.group
    drift = math.hypot(point.drift, rival.drift)
    return [SpeedUp(part, point, rival, *ratio_interval(*times, drift, paired=paired))]


def ratio_interval(
    slow: tuple[float, ...], fast: tuple[float, ...], drift: float = 0.0, *, paired: bool = False
) -> tuple[float, float | None, float | None]:
    """The ratio of the medians and its 95% interval, on a log scale.

    Where the passes are `paired` in turns, the machine's drift cancels in each turn's ratio.
    Otherwise Welch's interval covers the spread of each side, and `drift` is added in quadrature.
    """
    ratio = median(slow) / median(fast)
    if min(len(slow), len(fast)) < LEAST_SAMPLES:
        return ratio, None, None
    sides, centre = [slow, fast], ratio
    if paired and len(slow) == len(fast):
        sides, drift = [tuple(map(truediv, slow, fast))], 0
        centre = geometric_mean(sides[0])
    parts = [(variance(map(math.log, times)) / len(times), len(times)) for times in sides]
    total = sum(part for part, _ in parts)
    freedom = total**2 / sum(part**2 / (n - 1) for part, n in parts) if total else 1
    width = math.exp(math.hypot(stdtrit(freedom, 0.975) * math.sqrt(total), drift))
    return ratio, min(centre / width, ratio), max(centre * width, ratio)


def drifts(run: Run) -> list[float]:
    """For each cell, how far the drift probe ranges over the run, or its own if that is further."""
    logs = [math.log(cell.pace) for cell in run.cells if cell.pace] or [0.0]
    usual = median(logs)
    spread = Z_95 * _MAD_TO_SIGMA * median(abs(log - usual) for log in logs)
    return [max(spread, abs(math.log(c.pace) - usual) if c.pace else 0) for c in run.cells]


def comparisons(runs: list[Run]) -> list[Comparison]:
    """Group runs by problem. Other data, another split or another C never shares a group."""
    groups: list[Comparison] = []
    for run in runs:
        group = next((g for g in groups if not differences(g.runs[0], run)), None)
        if group is None:
            groups.append(group := Comparison())
        group.runs.append(run)
    for group in groups:
        group.points = _points(group.runs)
    return groups


def differences(a: Run, b: Run) -> list[str]:
    """What keeps two runs off one curve."""
    ours, theirs = a.settings, b.settings
    if a.data.fingerprint != b.data.fingerprint:
        return ["data"]
    same = {
        "seed": ours.seed == theirs.seed,
        "reducer": ours.reducer == theirs.reducer,
        "test rows": ours.test_rows == theirs.test_rows,
        "C": math.isclose(ours.C or 0, theirs.C or 0, rel_tol=2e-3),
    }
    return [name for name, equal in same.items() if not equal]


def _points(runs: list[Run]) -> list[Point]:
    """A series is one backend on one device. A cell measured again starts a further series."""
    lines: dict[tuple[str, str], list[tuple[object, list[Point]]]] = {}
    for number, run in enumerate(runs):
        for info in run.backends:
            if not any(cell.backend == info.name for cell in run.cells):
                continue
            device, backend, found = hardware(run, info.name), info.backend(), []
            about = info.device, backend.runs_engine, backend.twin
            for cell, drift in zip(run.cells, drifts(run), strict=True):
                if cell.backend == info.name:
                    group = None if cell.group is None else (number, cell.group)
                    found.append(Point(cell, "", device, drift, *about, group))
            same = lines.setdefault((info.name, device), [])
            setup, keys = (run.pcabench, info.versions, info.facts), {p.cell.key for p in found}
            open_ = (
                line for s, line in same if s == setup and not keys & {p.cell.key for p in line}
            )
            if (line := next(open_, None)) is None:
                same.append((setup, line := []))
            line.extend(found)
    one_machine = len({(run.machine, run.settings.threads) for run in runs}) == 1
    devices = Counter(name for name, _ in lines)
    points = []
    for (own, device), same in lines.items():
        name = own if one_machine and devices[own] == 1 else f"{own} on {device}"
        for number, (_, line) in enumerate(same, 1):
            series = name if len(same) == 1 else f"{name} (run {number})"
            points += [replace(point, series=series) for point in line]
    return points
