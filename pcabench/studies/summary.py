"""What one or more runs add up to: series, the Pareto front, speed-ups and the answer."""

import math
from dataclasses import dataclass, field
from statistics import median, variance

from scipy.special import stdtrit

from pcabench.backends.registry import ENGINE_BACKENDS
from pcabench.measure.records import Cell, Run
from pcabench.measure.table import hardware

LIKE_FOR_LIKE = (("sklearn", "cuml"), ("numpy", "cupy"), ("sklearn", "sklearn-cupy"))
NEAR_BEST = 0.01
"""A cell this close to the best accuracy counts as equally good."""
TIMED_PARTS = ("pipeline", "fit", "train")


@dataclass(frozen=True)
class Point:
    """A cell, and the line that it is drawn on."""

    cell: Cell
    series: str
    hardware: str

    @property
    def ours(self) -> bool:
        return self.cell.backend in ENGINE_BACKENDS

    @property
    def problem(self) -> tuple[int, int, str]:
        return self.cell.rows, self.cell.components, self.cell.reducer

    def samples(self, part: str) -> tuple[float, ...]:
        """The times of the whole pipeline or of one stage, if it met its quality target."""
        cell = self.cell
        if part == "pipeline":
            return cell.totals if cell.status == "ok" else ()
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
    def level(self) -> bool:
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

    def front(self, rows: int) -> list[Point]:
        """The cells that no faster cell matches in quality."""
        front: list[Point] = []
        for point in self.winners(rows):
            if not front or quality(point.cell) > quality(front[-1].cell):
                front.append(point)
        return front

    def best_buy(self, rows: int) -> Point | None:
        """The fastest cell of about the best quality."""
        front = self.front(rows)
        return next(
            (p for p in front if quality(p.cell) >= quality(front[-1].cell) - NEAR_BEST), None
        )

    def engine_speed_ups(self, part: str) -> list[SpeedUp]:
        """Our engine as shipped, against the fastest other library on the same hardware."""
        found = []
        for point in self.points:
            if point.ours and point.cell.settings == "shipped":
                rivals = [p for p in self.points if not p.ours and p.hardware == point.hardware]
                found += _against_fastest(point, rivals, part)
        return found

    def gpu_speed_ups(self) -> list[SpeedUp]:
        """Each GPU backend against its CPU twin, with the same settings."""
        found = []
        for cpu, gpu in LIKE_FOR_LIKE:
            for point in (p for p in self.points if p.cell.backend == gpu):
                wanted = (cpu, point.cell.settings)
                twins = [p for p in self.points if (p.cell.backend, p.cell.settings) == wanted]
                for machine in dict.fromkeys(twin.hardware for twin in twins):
                    on_it = [twin for twin in twins if twin.hardware == machine]
                    found += _against_fastest(point, on_it, "pipeline")
        return found


def quality(cell: Cell) -> float:
    """Test accuracy, or without labels the share of variance kept."""
    # Rounding keeps the last digits of one shared answer from putting a slower cell on the front.
    return cell.accuracy.value if cell.accuracy else round(cell.variance_kept or 0.0, 4)


def _against_fastest(point: Point, others: list[Point], part: str) -> list[SpeedUp]:
    rivals = [other for other in others if other.problem == point.problem and other.samples(part)]
    if not rivals or not point.samples(part):
        return []
    rival = min(rivals, key=lambda other: median(other.samples(part)))
    return [SpeedUp(part, point, rival, *ratio_interval(rival.samples(part), point.samples(part)))]


def ratio_interval(
    slow: tuple[float, ...], fast: tuple[float, ...]
) -> tuple[float, float | None, float | None]:
    """The ratio of the medians, with the width of Welch's 95% interval on the log times."""
    ratio = median(slow) / median(fast)
    if min(len(slow), len(fast)) < 2:
        return ratio, None, None
    parts = [(variance(map(math.log, times)) / len(times), len(times)) for times in (slow, fast)]
    total = sum(part for part, _ in parts)
    freedom = total**2 / sum(part**2 / (n - 1) for part, n in parts) if total else 1
    width = math.exp(stdtrit(freedom, 0.975) * math.sqrt(total))
    return ratio, ratio / width, ratio * width


def comparisons(runs: list[Run]) -> list[Comparison]:
    """Group runs by problem. Other data, another split or another C never shares a group."""
    groups: list[Comparison] = []
    for run in runs:
        group = next((g for g in groups if _same_problem(g.runs[0], run)), None)
        if group is None:
            groups.append(group := Comparison())
        group.runs.append(run)
    for group in groups:
        group.points = _points(group.runs)
    return groups


def _same_problem(a: Run, b: Run) -> bool:
    def identity(run: Run) -> tuple[object, ...]:
        return run.data.fingerprint, run.settings.seed, run.settings.reducer, run.settings.test_rows

    return identity(a) == identity(b) and math.isclose(
        a.settings.C or 0, b.settings.C or 0, rel_tol=2e-3
    )


def _points(runs: list[Run]) -> list[Point]:
    """A series is one backend on one device. A cell measured again starts a further series."""
    lines: dict[tuple[str, str], list[tuple[object, list[Cell]]]] = {}
    for run in runs:
        for info in run.backends:
            cells = [cell for cell in run.cells if cell.backend == info.name]
            if not cells:
                continue
            same = lines.setdefault((info.name, hardware(run, info.name)), [])
            setup, keys = (run.pcabench, info.versions, info.facts), {cell.key for cell in cells}
            open_ = (line for s, line in same if s == setup and not keys & {c.key for c in line})
            if (line := next(open_, None)) is None:
                same.append((setup, line := []))
            line.extend(cells)
    machines = {(run.machine, run.settings.threads) for run in runs}
    points = []
    for (backend, device), same in lines.items():
        name = backend if len(machines) == 1 else f"{backend} on {device}"
        for number, (_, cells) in enumerate(same, 1):
            series = name if len(same) == 1 else f"{name} (run {number})"
            points += [Point(cell, series, device) for cell in cells]
    return points
