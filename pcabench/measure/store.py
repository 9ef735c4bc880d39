"""The result file: versioned JSON, written atomically."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.errors import InputError
from pcabench.io.outputs import write_text
from pcabench.measure.asv_runs import asv_runs
from pcabench.measure.records import Run
from pcabench.measure.typed_json import from_json

FORMAT = "pcabench-run"
FORMAT_VERSION = 1
RESULT_NAME = "results.json"

type Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def run_document(run: Run) -> dict[str, Any]:
    """The stored form. Each cell's totals are added for readers in other languages."""
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(run)}
    for stored, cell in zip(document["cells"], run.cells, strict=True):
        stored |= {
            name: getattr(cell, name) for name in ("seconds", "cold_seconds", "on_device_seconds")
        }
    return document


def save_run(run: Run, path: Path) -> None:
    document = run_document(run)
    cells = ",\n".join(json.dumps(cell, allow_nan=False) for cell in document.pop("cells"))
    # One line a cell keeps a committed file readable in a diff.
    write_text(path, f'{json.dumps(document, indent=1)[:-2]},\n "cells": [\n{cells}\n]}}\n')


class ForeignFileError(InputError):
    """A file that never was a result of `run`."""


def read_run(path: Path) -> Run:
    content = path.read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        ours = FORMAT.encode() in content[:100] or path.name == RESULT_NAME
        kind = InputError if ours else ForeignFileError
        raise kind(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ForeignFileError(f"{path} is not a result of `pcabench run`.")
    version = document.get("format_version")
    if version != FORMAT_VERSION:
        later = isinstance(version, int) and version > FORMAT_VERSION
        raise InputError(
            f"{path} has format version {version!r}, and this pcabench reads version "
            f"{FORMAT_VERSION}. {'Upgrade pcabench' if later else 'The file is damaged'}."
        )
    try:
        return _checked(from_json(Run, document))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def _checked(run: Run) -> Run:
    names = {info.name for info in run.backends}
    data = run.data
    sizes = (data.rows, data.dims, 1 if data.classes is None else data.classes)
    if not _are_counts(*sizes, least=1) or data.dtype not in np.sctypeDict:
        raise ValueError("data has a size or a type that cannot be")
    if not _are_counts(run.settings.test_rows):
        raise ValueError(f"settings.test_rows cannot be {run.settings.test_rows}")
    if any(info.device not in ("cpu", "gpu") for info in run.backends):
        raise ValueError("a backend has a device that cannot be")
    for number, cell in enumerate(run.cells):
        if cell.classifier is not None and data.classes is None:
            raise ValueError(f"cells[{number}] has a classifier, and the data no classes")
        times = [*(time for stage in cell.samples.values() for time in stage), cell.pace or 1]
        counts = set(map(len, cell.samples.values()))
        if cell.backend not in names or not _are_counts(cell.rows, cell.components, least=1):
            raise ValueError(f"cells[{number}] has a backend or a size that cannot be")
        if len(counts) > 1 or min(times) < 0 or (cell.status == "ok" and not cell.seconds):
            raise ValueError(f"cells[{number}] has times that cannot be")
        for process in cell.processes:
            counts = set(map(len, process.samples.values()))
            if (
                process.samples.keys() != cell.samples.keys()
                or len(counts) != 1
                or 0 in counts
                or process.pace <= 0
            ):
                raise ValueError(f"cells[{number}] has a process that cannot be")
    return run


def _are_counts(*values: int, least: int = 0) -> bool:
    return all(least <= value < 2**63 for value in values)


def as_paths(paths: Paths) -> list[Path]:
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def result_files(paths: list[Path]) -> list[Path]:
    """All that `read_runs` may read."""
    return [file for p in paths for file in (p.rglob("*.json") if p.is_dir() else [p])]


def read_runs(paths: Paths) -> list[Run]:
    """The runs in these files and anywhere under these folders, each once. asv's count too."""
    runs: list[Run] = []
    for path in as_paths(paths):
        if not path.exists():
            raise InputError(f"{path} is not there.")
        found = asv_runs(path)
        found = found + runs_under(path) if path.is_dir() else found or [read_run(path)]
        if not found:
            raise InputError(f"{path} holds no result of `pcabench run`.")
        for run in found:
            if run not in runs:
                runs.append(run)
    if not runs:
        raise InputError("No result file was named.")
    return runs


def runs_under(folder: Path) -> list[Run]:
    runs = []
    for path in sorted(filter(Path.is_file, folder.rglob("*.json"))):
        try:
            runs.append(read_run(path))
        except ForeignFileError:
            continue
    return runs
