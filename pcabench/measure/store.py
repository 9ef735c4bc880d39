"""The result file: versioned JSON, written atomically."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.errors import InputError
from pcabench.io.outputs import write_text
from pcabench.measure.asv_runs import asv_runs
from pcabench.measure.clock import TRANSFERS, Samples
from pcabench.measure.records import Cell, Run
from pcabench.measure.typed_json import from_json

FORMAT = "pcabench-run"
FORMAT_VERSION = 1
RESULT_NAME = "results.json"
_LEAST_SECONDS = 1e-12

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
    return _checked(document, path)


def _checked(document: dict[str, Any], path: Path) -> Run:
    try:
        run = from_json(Run, document)
        _check_problem(run)
        for number, cell in enumerate(run.cells):
            if fault := _fault(cell, run):
                raise ValueError(f"cells[{number}] has {fault}")
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return run


def _check_problem(run: Run) -> None:
    data = run.data
    sizes = (data.rows, data.dims, 1 if data.classes is None else data.classes)
    if not all(1 <= size <= 1e12 for size in sizes) or data.dtype not in np.sctypeDict:
        raise ValueError("data has a size or a type that cannot be")
    for info in run.backends:
        if not re.fullmatch("[0-9]{1,18}", size := info.facts.get("gpu_memory", "0")):
            raise ValueError(f"gpu_memory of {info.name} cannot be {size[:40]!r}")


def _fault(cell: Cell, run: Run) -> str | None:
    """What is wrong among its fields, each of which is possible by itself."""
    if cell.classifier is not None and run.data.classes is None:
        return "a classifier, and the data no classes"
    if all(info.name != cell.backend for info in run.backends):
        return "a backend that the run does not describe"
    if not (
        _are_passes(cell.samples) if cell.samples else cell.status not in ("ok", "missed_target")
    ):
        return "times that cannot be"
    if any(
        p.samples.keys() != cell.samples.keys() or not _are_passes(p.samples)
        for p in cell.processes
    ):
        return "a process that cannot be"
    scores = [x for score in (cell.accuracy, cell.macro_f1) if score for x in astuple(score)]
    return None if all(0 <= x <= 1 for x in scores) else "a score that cannot be"


def _are_passes(samples: Samples) -> bool:
    """Each stage is there for each pass, and only one that does no work can take no time."""
    counts = set(map(len, samples.values()))
    work = [time for stage in samples.keys() - TRANSFERS for time in samples[stage]]
    return len(counts) == 1 and min(work, default=0) >= _LEAST_SECONDS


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
        found = [_checked(asdict(run), path) for run in asv_runs(path)]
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
