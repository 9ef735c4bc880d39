"""asv's results for the whole pipeline as runs, so that they can be drawn like any other."""

from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import numpy as np

from pcabench.backends.protocol import device_of
from pcabench.backends.registry import backend_names, get_backend
from pcabench.data.dataset import DataIdentity, Dataset
from pcabench.errors import InputError
from pcabench.measure.asv_results import ERRORS, AsvCell, AsvResult, read_asv
from pcabench.measure.machine import Machine
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings, Solve
from pcabench.measure.referee.predictions import accuracy


def asv_runs(path: Path) -> list[Run]:
    """Of a folder's history, the newest commit on each machine that has the pipeline."""
    newest = {result.hardware: result for result in read_asv(path) if _pipeline(result)}
    try:
        return [_run(result) for result in newest.values()]
    except (ValueError, LookupError, ArithmeticError, OSError) as error:
        raise InputError(f"{path} holds asv's results, but not pcabench's: {error}.") from error


def _pipeline(result: AsvResult) -> list[AsvCell]:
    return [
        cell
        for cell in result.cells
        if cell.suite == "Pipeline" and {"total", "test_error"} <= cell.processes.keys()
    ]


def _run(result: AsvResult) -> Run:
    found, about = _pipeline(result), result.machine
    problem = dict(item.split("=") for item in found[0].version.split())
    test_rows = int(problem["test_rows"])
    cells = tuple(_cell(cell, test_rows) for cell in found if cell.version == found[0].version)
    settings = RunSettings(
        backends=tuple(dict.fromkeys(cell.backend for cell in cells)),
        rows=tuple(sorted({cell.rows for cell in cells})),
        components=tuple(sorted({cell.components for cell in cells})),
        reducer="pca",
        C=float(problem["C"]),
        C_chosen=False,
        test_rows=test_rows,
        seed=int(problem["seed"]),
        threads=int(problem["threads"]),
        gpu=None,
        repeats=max(len(cell.totals) for cell in cells),
        timeout=0.0,
        tune=False,
        baseline=False,
    )
    machine = Machine(
        about["cpu"],
        int(about["num_cpu"]),
        int(about["ram"].removesuffix("GB")),
        f"{about['os']} {about['arch']}",
        about["python"],
    )
    return Run(
        f"commit {result.commit[:8]}",
        datetime.fromtimestamp(result.date / 1000, UTC).isoformat(timespec="seconds"),
        settings,
        _identity(problem, settings.rows[-1] + test_rows),
        machine,
        tuple(_info(name, about, cells) for name in settings.backends),
        (f"asv measured commit {result.commit[:8]}. It times the pipeline as a whole.",),
        cells,
        complete=True,
    )


def _identity(problem: dict[str, str], rows: int) -> DataIdentity:
    recipe: dict[str, int | str] = {"dtype": "float32"}
    recipe |= {name: int(problem[name]) for name in ("generator", "dims", "classes", "seed")}
    dims, classes = int(recipe["dims"]), int(recipe["classes"])
    fingerprint = Dataset(np.zeros((1, dims), "float32"), recipe=recipe).identity().fingerprint
    return DataIdentity("synthetic", fingerprint, rows, dims, "float32", classes, True, recipe)


def _info(name: str, about: dict[str, str], cells: tuple[Cell, ...]) -> BackendInfo:
    """Device memory is tracked only on a GPU, which tells where a backend with a choice ran."""
    backend = get_backend(name if name in backend_names() else "numpy")
    tracked = any(cell.backend == name and cell.device_peak_bytes for cell in cells)
    device = "gpu" if tracked else device_of(backend, {})
    facts = {"gpu": about.get("gpu", "a GPU")} if device == "gpu" else {}
    summary = backend.summary if backend.name == name else ""
    return BackendInfo(name, summary, device, backend.tasks, "available", facts=facts)


def _cell(cell: AsvCell, test_rows: int) -> Cell:
    figures = {name: [x for part in found for x in part] for name, found in cell.processes.items()}
    host, device = (
        round(median(figures[name])) if name in figures else None
        for name in ("host_memory", "device_memory")
    )
    solves = [
        Solve("default solver", {}, 1, figures[name][0]) if name in figures else None
        for name in ERRORS
    ]
    wrong = round(figures["test_error"][0] * test_rows)
    return Cell(
        cell.parameters["backend"],
        "shipped",
        int(cell.parameters["rows"]),
        "pca",
        int(cell.parameters["components"]),
        "ok" if all(solve.met for solve in solves if solve) else "missed_target",
        samples={"pipeline": tuple(figures["total"])},
        host_peak_bytes=host,
        device_peak_bytes=device,
        decomposition=solves[0],
        classifier=solves[1],
        accuracy=accuracy(np.ones(test_rows, bool), np.arange(test_rows) >= wrong),
    )
