"""`make gpu`: the GPU tests, then a benchmark up to 1,000,000 x 768, in five minutes at most."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from pcabench.data.files import unused
from pcabench.measure.clock import Overtaken, give_up_after
from pcabench.measure.records import Run
from pcabench.measure.store import read_run
from pcabench.report.run_progress import showing_progress
from pcabench.report.run_terminal import print_runs
from pcabench.report.terminal import console
from pcabench.studies.backends import list_backends
from pcabench.studies.run import run
from pcabench.studies.run_folder import RESULT_NAME

SECONDS = 290
TESTS = ("tests/backends", "tests/engine", "tests/estimators")
UNFINISHED = Path("pcabench-results/gpu")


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

    try:
        with (
            give_up_after(SECONDS - (time.monotonic() - began)),
            showing_progress(console(stderr=True)) as progress,
        ):
            run(
                backends=[*names, "numpy", "sklearn"],
                rows=[100_000, 1_000_000],
                components=256,
                baseline=False,
                repeats=3,
                timeout=60,
                out=UNFINISHED,
                progress=progress,
            )
    except Overtaken:
        return f"Five minutes were not enough. {UNFINISHED} is kept, and `make gpu` resumes it."

    record = read_run(UNFINISHED / RESULT_NAME)
    card = next(info.facts["gpu"] for info in record.backends if "gpu" in info.facts)
    target = Path("results", re.sub(r"\W+", "-", card.lower()), f"{record.created[:10]}.json")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(UNFINISHED / RESULT_NAME, target := unused(target))
    print_runs(console(), [record])
    print(f"Results: {target}")
    return "\n".join(failures(record)) or None


if __name__ == "__main__":
    sys.exit(main())
