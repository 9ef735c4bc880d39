"""`make gpu`: the GPU tests, then a benchmark up to 1,000,000 x 768, in five minutes at most."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pcabench.data.files import unused
from pcabench.measure.clock import Overtaken, give_up_after
from pcabench.measure.records import Run
from pcabench.measure.store import read_runs, save_run
from pcabench.report.run_progress import showing_progress
from pcabench.report.run_terminal import print_runs
from pcabench.report.terminal import console
from pcabench.studies.backends import list_backends
from pcabench.studies.run import run
from pcabench.studies.run_plan import blank_cells

SECONDS = 290
TESTS = ("tests/backends", "tests/engine", "tests/estimators", "tests/studies/test_sweep.py")


def run_within(seconds: float, **settings: Any) -> Run:
    """A run that is cut off in time. The cells that it did not reach are time-outs."""
    with tempfile.TemporaryDirectory() as folder:
        with (
            suppress(Overtaken),
            give_up_after(seconds),
            showing_progress(console(stderr=True)) as progress,
        ):
            run(**settings, out=folder, progress=progress)
        (record,) = read_runs(folder)
    late = [
        replace(cell, status="timeout", detail="the time for the whole run was up")
        for cell in blank_cells(record.settings, record.data.dims)[len(record.cells) :]
    ]
    return replace(record, cells=(*record.cells, *late), complete=True)


def failures(record: Run) -> list[str]:
    """Why this run does not vouch for the machine's GPU backends."""
    on_gpu = [info for info in record.backends if info.device == "gpu"]
    cells = [cell for cell in record.cells if cell.backend in {info.name for info in on_gpu}]
    found = [
        f"{cell.backend} at {cell.rows:,} rows, {cell.settings}: {cell.status} ({cell.detail})"
        for cell in cells
        if cell.status not in ("ok", "unsupported")
        # A library's defaults may miss the target. That is a finding, not a fault.
        and (cell.status, cell.settings) != ("missed_target", "shipped")
    ]
    if not any(cell.status == "ok" for cell in cells):
        found.append("no GPU backend finished a cell")
    return found


def main() -> str | None:
    """Returns what went wrong, if anything did."""
    began = time.monotonic()
    installed = [
        backend
        for backend in list_backends()
        if backend["device"] == "gpu" and not backend["install"]
    ]
    if not installed:
        return "No GPU backend is installed."
    if unusable := [backend for backend in installed if not backend["available"]]:
        return " ".join(f"{b['name']} cannot run here: {b['reason']}." for b in unusable)
    names = [backend["name"] for backend in installed]

    # One process a backend: importing cuML changes CuPy's allocator, and scikit-learn's
    # dispatch must be switched on before Python starts.
    for name in names:
        command = [sys.executable, "-m", "pytest", "-q", f"--gpu={name}", *TESTS]
        if subprocess.run(command, check=False).returncode:
            return f"The tests of {name} failed."

    record = run_within(
        SECONDS - (time.monotonic() - began),
        backends=[*names, "numpy", "sklearn"],  # the slowest last, where the time may run out
        rows=[100_000, 1_000_000],
        components=256,
        baseline=False,
        repeats=3,
        timeout=60,
    )
    card = next(info.facts["gpu"] for info in record.backends if "gpu" in info.facts)
    folder = Path("results", re.sub(r"\W+", "-", card.lower()))
    save_run(record, target := unused(folder / f"{record.created[:10]}.json"))
    print_runs(console(), [record])
    print(f"Results: {target}")
    return "\n".join(failures(record)) or None


if __name__ == "__main__":
    sys.exit(main())
