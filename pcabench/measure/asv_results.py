"""Read the result files that asv writes, without importing asv."""

import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcabench.errors import InputError

ERRORS = ("variance_shortfall", "objective_gap")
DRIFT_PROBE = "machine.track_pace"
_FORMAT_VERSION = 2


@dataclass
class AsvCell:
    """The benchmarks of one class at one set of parameters, by name without asv's prefix."""

    suite: str
    parameters: dict[str, str]
    version: str
    processes: dict[str, list[list[float]]] = field(default_factory=dict)
    """The samples of each process, for those benchmarks that gave a result."""
    units: dict[str, str] = field(default_factory=dict)
    failed: bool = False

    @property
    def name(self) -> str:
        return ", ".join(
            [self.suite, *(f"{key}={value}" for key, value in self.parameters.items())]
        )


@dataclass(frozen=True)
class AsvResult:
    commit: str
    date: int
    """Of the commit, in milliseconds since 1970."""
    machine: dict[str, str]
    cells: list[AsvCell]
    probe_seconds: tuple[float, ...]

    @property
    def hardware(self) -> str:
        """All that asv knows of it: without a CPU's name, only the machine's name is left."""
        cpu, cores, gpu = (self.machine.get(key) for key in ("cpu", "num_cpu", "gpu"))
        return (
            f"{cpu} ({cores} cores){f', {gpu}' if gpu else ''}" if cpu else self.machine["machine"]
        )


def read_asv(path: Path) -> list[AsvResult]:
    """The results in this file or under this folder, oldest first. Other files are passed over."""
    found = []
    for file in filter(Path.is_file, sorted(path.rglob("*.json")) if path.is_dir() else [path]):
        if b'"result_columns"' not in (content := file.read_bytes()):
            continue
        index = file.resolve().parent.parent / "benchmarks.json"
        if not index.is_file():
            raise InputError(
                f"{file} is asv's, and needs benchmarks.json in the folder above its own."
            )
        try:
            found.append(_result(json.loads(content), json.loads(index.read_bytes())))
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            raise InputError(f"{file} or its benchmarks.json is damaged: {error}.") from error
    return sorted(found, key=lambda result: result.date)


def _result(document: dict[str, Any], index: dict[str, Any]) -> AsvResult:
    if document["version"] != _FORMAT_VERSION:
        raise ValueError(f"its format is {document['version']!r}, and not {_FORMAT_VERSION}")
    cells: dict[tuple[str, ...], AsvCell] = {}
    probe_seconds: tuple[float, ...] = ()
    for name, row in document["results"].items():
        if name not in index:  # asv keeps the results of benchmarks that were since deleted
            continue
        about, stored = index[name], dict(zip(document["result_columns"], row, strict=False))
        suite, _, method = name.rpartition(".")
        metric = method.partition("_")[2]
        for number, values in enumerate(itertools.product(*stored.get("params") or [])):
            value, samples = (
                stored[column][number] if stored.get(column) else None
                for column in ("result", "samples")
            )
            found = (
                None if value is None or math.isnan(value) else _by_process(value, samples, about)
            )
            if name == DRIFT_PROBE:
                probe_seconds = tuple(filter(None, map(min, found or ())))
                continue
            shown = [text.strip("'") for text in values]
            parameters = dict(zip(about["param_names"], shown, strict=True))
            blank = AsvCell(suite.rpartition(".")[2], parameters, str(stored.get("version")))
            cell = cells.setdefault((suite, blank.version, *shown), blank)
            cell.units[metric] = about["unit"]
            cell.failed |= value is None
            if found:
                cell.processes[metric] = found
    machine = {key: str(value) for key, value in document["params"].items()}
    machine.setdefault("machine", "an unknown machine")
    return AsvResult(
        str(document["commit_hash"]),
        int(document["date"]),
        machine,
        list(cells.values()),
        probe_seconds,
    )


def _by_process(
    value: float, samples: list[float] | None, about: dict[str, Any]
) -> list[list[float]]:
    """asv joins the samples of its rounds, each a process, into one list."""
    found = [float(sample) for sample in samples or [value]]
    if not all(0 <= sample < math.inf for sample in found) and about["unit"] in (
        "seconds",
        "bytes",
    ):
        raise ValueError(f"{about['name']} has figures that cannot be")
    repeat = about.get("repeat") if isinstance(about.get("repeat"), int) else None
    count = max(1, min(about.get("rounds", 1), len(found) // (repeat or 1)))
    return [found[i * len(found) // count : (i + 1) * len(found) // count] for i in range(count)]
