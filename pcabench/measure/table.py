"""Results as a DataFrame or a CSV file, a row per cell."""

from pathlib import Path
from typing import Any

import pandas as pd

from pcabench.io.outputs import FORMULA, write_text
from pcabench.measure.clock import STAGES
from pcabench.measure.records import Cell, Run
from pcabench.measure.store import Paths, read_runs

_TEXT = (
    *("backend", "settings", "reducer", "status", "detail", "data", "fingerprint", "hardware"),
    *("decomposition_solver", "classifier_solver"),
)
_WHOLE = ("rows", "components", "dims", "seed", "streamed")


def read_results(path: Paths) -> pd.DataFrame:
    """Read result files or folders. What a cell did not measure is NaN, never zero."""
    return results_table(read_runs(path))


def results_table(runs: list[Run]) -> pd.DataFrame:
    rows = [_row(run, cell) for run in runs for cell in run.cells]
    table = pd.DataFrame(rows, columns=list(_row(runs[0], Cell("", "shipped", 0, "none", 0))))
    return table.astype({name: float for name in table if name not in _TEXT + _WHOLE})


def hardware(run: Run, backend: str) -> str:
    """The device that a backend computed on."""
    facts = next((info.facts for info in run.backends if info.name == backend), {})
    threads = run.settings.threads
    return facts.get("gpu") or f"{run.machine.cpu}, {threads} thread{'s' * (threads != 1)}"


def _row(run: Run, cell: Cell) -> dict[str, Any]:
    scores = {
        f"{name}{suffix}": getattr(getattr(cell, name), part, None)
        for name in ("accuracy", "macro_f1")
        for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
    }
    return {
        "backend": cell.backend,
        "settings": cell.settings,
        "rows": cell.rows,
        "components": cell.components,
        "reducer": cell.reducer,
        "status": cell.status,
        "seconds": cell.seconds,
        **scores,
        "cold_seconds": cell.cold_seconds,
        "on_device_seconds": cell.on_device_seconds,
        **{f"{stage}_seconds": cell.stage_seconds(stage) for stage in STAGES},
        "variance_shortfall": cell.decomposition and cell.decomposition.error,
        "objective_gap": cell.classifier and cell.classifier.error,
        "decomposition_solver": cell.decomposition and cell.decomposition.description,
        "classifier_solver": cell.classifier and cell.classifier.description,
        "variance_kept": cell.variance_kept,
        "host_peak_bytes": cell.host_peak_bytes,
        "device_peak_bytes": cell.device_peak_bytes,
        "streamed": cell.streamed,
        "detail": cell.detail,
        "data": run.data.name,
        "fingerprint": run.data.fingerprint,
        "dims": run.data.dims,
        "C": run.settings.C,
        "seed": run.settings.seed,
        "hardware": hardware(run, cell.backend),
    }


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.replace(FORMULA, "'", regex=True)
    # Only the characters of the line ending get quoted, and a bare CR would start a new row.
    write_text(path, safe.to_csv(index=False, lineterminator="\r\n"))
