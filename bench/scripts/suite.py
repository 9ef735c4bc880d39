"""`make bench`: run asv's benchmarks in this Python, store the results and build the site."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import common
from pcabench.backends.registry import backend_names, get_backend, usable_backend
from pcabench.errors import InputError


def selection(names: list[str], smallest: bool) -> str:
    """A pattern for --bench. Each cell that is left to skip itself would cost a process."""
    cells = []
    for name in names:
        on_cpu = get_backend(name).device == "cpu"
        rows = [n for n in common.ROWS if n <= common.MOST_CPU_ROWS or not on_cpu]
        size = f"{rows[0]}, {common.COMPONENTS[0]}" if smallest else "|".join(map(str, rows))
        cells.append(rf"{'(?<!device_memory)' * on_cpu}\('{re.escape(name)}', ({size})\b")
    return "|".join([*cells, r"^machine\."])


def main(arguments: list[str] | None = None) -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", default="", help="all of these must run [all that can]")
    parser.add_argument("--smallest", action="store_true", help="once each, and store nothing")
    given = parser.parse_args(arguments)
    named = [name.strip() for name in given.backends.split(",") if name.strip()]
    try:
        for name in named:
            usable_backend(name)
        names = named or [n for n in backend_names() if not get_backend(n).why_unavailable()]
    except InputError as error:
        return str(error)

    changes = ["git", "status", "--porcelain", "--", "pcabench", "bench"]
    if not given.smallest and subprocess.check_output(changes):
        return "Results are filed under a commit, so commit the changes in pcabench/ and bench/."
    asv = [sys.executable, "-m", "asv"]
    run = [
        *asv,
        "run",
        "--python=same",
        "--show-stderr",
        "--bench",
        selection(names, given.smallest),
    ]
    # This checkout is what gets measured, whichever pcabench the environment has installed.
    environment = {
        **os.environ,
        common.REQUIRED: ",".join(names),
        "ASV_PYTHONPATH": str(Path.cwd()),
    }
    if given.smallest:
        with tempfile.TemporaryDirectory() as scratch:  # even a dry run writes among the results
            settings = json.loads(Path("asv.conf.json").read_text())
            settings |= {"repo": str(Path.cwd()), "benchmark_dir": str(Path("bench").resolve())}
            (config := Path(scratch, "asv.conf.json")).write_text(json.dumps(settings))
            return subprocess.call([*run, "--quick", f"--config={config}"], env=environment)
    stored = [*run, "--record-samples", "--set-commit-hash=HEAD"]
    return subprocess.call(stored, env=environment) or subprocess.call([*asv, "publish"])


if __name__ == "__main__":
    sys.exit(main())
