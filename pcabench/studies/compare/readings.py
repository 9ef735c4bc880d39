"""Bring runs and asv's results into the one form that `compare` judges."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from pcabench.errors import InputError
from pcabench.measure import asv_results
from pcabench.measure.asv_results import AsvResult
from pcabench.measure.records import Cell, Process, Run
from pcabench.measure.referee import TARGET
from pcabench.measure.rounds import ran
from pcabench.measure.store import read_runs, runs_under
from pcabench.measure.table import hardware

type Figures = dict[str, tuple[float, ...]]

FAILED, MISSED, MET = range(3)


@dataclass(frozen=True)
class Reading:
    """One cell on one side. Times and memory hold one figure for each process."""

    status: str
    standing: int
    hardware: str
    seconds: Figures = field(default_factory=dict)
    memory: Figures = field(default_factory=dict)
    quality: Figures = field(default_factory=dict)
    probe_seconds: tuple[float, ...] = ()
    """The time of a fixed task on the CPU, for cells that ran there."""
    tuning: str = ""
    """The settings that tuning chose."""


@dataclass
class Side:
    readings: dict[tuple[str, str], Reading] = field(default_factory=dict)
    """By the problem solved, and the cell's name."""
    software: dict[str, str] = field(default_factory=dict)
    more_processes: str = "Make both results with `pcabench run --processes 5`."


def read_side(path: Path) -> Side:
    found = asv_results.read_asv(path)
    if len(found) > 1:
        raise InputError(
            f"{path} holds asv's results for {len(found)} commits or environments. "
            "Name one file on each side."
        )
    if found and path.is_dir() and runs_under(path):
        raise InputError(f"{path} holds both asv's results and runs. Name one file on each side.")
    if found:
        return side_of_asv(found[0])
    runs = read_runs(path)
    if not all(run.complete for run in runs):
        raise InputError(f"{path} holds a run that was interrupted. Resume it first.")
    return side_of_runs(runs, str(path))


def cell_name(cell: Cell) -> str:
    width = "no reduction" if cell.reducer == "none" else f"{cell.reducer} {cell.components}"
    return f"{cell.backend}{' tuned' * (cell.settings == 'tuned')}, {cell.rows:,} rows, {width}"


def side_of_runs(runs: list[Run], label: str = "") -> Side:
    """Runs of the same cells are pooled, each run counting as at least one process."""
    side = Side()
    for run in runs:
        software = {"pcabench": run.pcabench, "Python": run.machine.python}
        for info in run.backends:
            software |= info.versions if info.name in run.settings.backends else {}
        for name, version in software.items():
            if side.software.setdefault(name, version) != version:
                raise InputError(f"{label} holds runs of two versions of {name}. Name one file.")
        for cell in run.cells:
            key, reading = (_problem(run), cell_name(cell)), _reading(run, cell)
            if earlier := side.readings.get(key):
                if earlier.hardware != reading.hardware:
                    raise InputError(f"{label} holds runs from unlike machines. Name one file.")
                reading = _pooled(earlier, reading)
            side.readings[key] = reading
    return side


def _problem(run: Run) -> str:
    data, settings = run.data, run.settings
    name = "synthetic data" if data.synthetic else "data"
    penalty = (
        "" if settings.C is None else f", {settings.test_rows:,} test rows, C={settings.C:.3g}"
    )
    return f"{name} {data.fingerprint}, seed {settings.seed}{penalty}"


def _reading(run: Run, cell: Cell) -> Reading:
    machine = run.machine
    where = f"{hardware(run, cell.backend)} ({machine.cores} cores, {machine.system})"
    where += " with the rows on disk" * cell.streamed
    status = f"{cell.status} ({cell.detail})" if cell.detail else cell.status
    if not ran(cell):
        return Reading(status, FAILED, where)
    solves = [solve for solve in (cell.decomposition, cell.classifier) if solve]
    processes = cell.processes or (
        Process(cell.samples, cell.host_peak_bytes, cell.device_peak_bytes, cell.pace or 0),
    )
    # Whatever else the machine does can only add time, so a process's fastest pass stands for it.
    seconds = {
        "total": tuple(min(map(sum, zip(*p.samples.values(), strict=True))) for p in processes),
        **{stage: tuple(min(p.samples[stage]) for p in processes) for stage in cell.samples},
    }
    memory = _known(
        {
            "host memory": [p.host_peak_bytes for p in processes],
            "device memory": [p.device_peak_bytes for p in processes],
        }
    )
    scores = {"accuracy": cell.accuracy, "macro-F1": cell.macro_f1}
    quality = _known({name: [score.value] for name, score in scores.items() if score})
    if cell.settings == "shipped":  # tuning spends whatever the target leaves
        halves = {"variance shortfall": cell.decomposition, "objective gap": cell.classifier}
        quality |= _known({name: [solve.error] for name, solve in halves.items() if solve})
    on_cpu = any(info.name == cell.backend and info.device == "cpu" for info in run.backends)
    return Reading(
        status,
        MET if all(solve.met for solve in solves) else MISSED,
        where,
        seconds,
        memory,
        quality,
        probe_seconds=tuple(p.pace for p in processes if on_cpu and p.pace),
        tuning="; ".join(solve.description for solve in solves if cell.settings == "tuned"),
    )


def _known(figures: dict[str, list[float | None]]) -> Figures:
    kept = {name: tuple(x for x in values if x is not None) for name, values in figures.items()}
    return {name: values for name, values in kept.items() if values}


def _pooled(one: Reading, other: Reading) -> Reading:
    def joined(a: Figures, b: Figures) -> Figures:
        return {name: a[name] + b[name] for name in a if name in b}

    return replace(
        min(one, other, key=lambda reading: reading.standing),
        seconds=joined(one.seconds, other.seconds),
        memory=joined(one.memory, other.memory),
        quality=joined(one.quality, other.quality),
        probe_seconds=one.probe_seconds + other.probe_seconds,
        tuning=one.tuning if one.tuning == other.tuning else f"{one.tuning} or {other.tuning}",
    )


def side_of_asv(result: AsvResult) -> Side:
    cure = "Run asv with --record-samples, without --quick, and with 5 rounds or more."
    side = Side(more_processes=cure)
    for cell in result.cells:
        figures = {name: tuple(map(min, found)) for name, found in cell.processes.items()}
        quality = {
            name.replace("_", " "): figures[name] for name in asv_results.ERRORS if name in figures
        }
        missed = any(values[0] > TARGET for values in quality.values())
        if "test_error" in figures:
            quality["accuracy"] = (1 - figures["test_error"][0],)
        standing = FAILED if not figures else MISSED if missed else MET
        by_unit = [
            {n.replace("_", " "): v for n, v in figures.items() if cell.units[n] == unit}
            for unit in ("seconds", "bytes")
        ]
        side.readings[cell.version, cell.name] = Reading(
            ("failed" if cell.failed else "skipped", "missed_target", "ok")[standing],
            standing,
            result.hardware,
            by_unit[0],
            by_unit[1],
            quality,
            probe_seconds=result.probe_seconds if "device_memory" not in figures else (),
        )
    return side
