"""`make gpu`: measure each GPU backend beside its CPU twin, then run their tests.

It needs no network. Until it has found every package, it imports only the standard library.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import tomllib
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Each with the module that shows it to be installed. Time that the first leave goes to the last.
DEVICE_BACKENDS = {
    "cupy": "cupy",
    "sklearn-cupy": "cupy",
    "cuml": "cuml",
    "torch": "torch",
    "torch-linalg": "torch",
    "cuml-incremental": "cuml",
}
CPU_BACKENDS = ("numpy", "sklearn")
_SHOWN_LINES = 40
# Imported only to read text files and spreadsheets.
_NOT_NEEDED = ("beautifulsoup4", "python-calamine")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    def numbers(text: str) -> list[int]:
        return [int(part) for part in text.split(",")]

    parser = argparse.ArgumentParser(
        prog="python -m bench.scripts.gpu", description=__doc__.splitlines()[0]
    )
    add = parser.add_argument
    add("--backends", metavar="A,B", help="default: the installed GPU backends, numpy and sklearn")
    add("--seconds", type=float, default=240, help="limit for measuring (%(default)s)")
    add("--test-seconds", type=float, default=180, help="limit for the tests (%(default)s)")
    add("--no-measure", action="store_true", help="only run the tests")
    add("--no-tests", action="store_true", help="only measure")
    sizes = "300,3000,30000,200000,1000000"
    add("--rows", type=numbers, default=sizes, help="synthetic training rows (%(default)s)")
    add("--components", type=numbers, default="32,256", help="component counts (%(default)s)")
    add("--dims", type=int, default=768, help="width of the synthetic rows (%(default)s)")
    add("--out", type=Path, default=Path("results"), help="gets a folder named for the card")
    add("--rehearse", action="store_true", help="without a GPU, let torch's CPU device stand in")
    return parser.parse_args(arguments)


def missing_packages(needed: Sequence[str]) -> list[str]:
    """The names of those among these requirements that are not installed, in any version."""
    names = [re.split(r"[^\w.-]", line)[0] for line in needed if ";" not in line]
    return [name for name in names if not any(metadata.distributions(name=name))]


def run_tests(selections: dict[str, list[str]], seconds: float) -> list[str]:
    """Run pytest with each list of arguments, side by side. Returns what went wrong.

    One process a backend: importing cuML changes CuPy's allocator, and scikit-learn's dispatch
    must be switched on before SciPy is imported.
    """

    def one(name: str) -> str | None:
        command = [sys.executable, "-m", "pytest", "-q", "-rfE", "--tb=short"]
        command += ["--continue-on-collection-errors", "-p", "no:cacheprovider", *selections[name]]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True
            )
            running.append(process)
            try:
                outcome = "failed" if process.wait(seconds) else None
            except subprocess.TimeoutExpired:
                outcome = f"did not end in {seconds:g} s"
                _interrupt(process)
            log.seek(0)
            lines = log.read().splitlines()[-_SHOWN_LINES if outcome else -1 :]
        print("\n".join([f"Tests of {name}:", *lines]), flush=True)
        return outcome and f"The tests of {name} {outcome}."

    running: list[subprocess.Popen[bytes]] = []
    with ThreadPoolExecutor(max(len(selections), 1)) as pool:
        try:
            return list(filter(None, pool.map(one, selections)))
        finally:
            for process in running:
                _interrupt(process)


def _interrupt(process: subprocess.Popen[bytes]) -> None:
    """Let pytest say what has failed so far, and end it if it does not."""
    process.send_signal(signal.SIGINT)
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def main(arguments: Sequence[str] | None = None) -> str | None:
    """Returns what went wrong, if anything did."""
    options = parse(arguments)
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = [line for line in needed if not line.startswith(_NOT_NEEDED)]
    if missing := missing_packages(needed + ["pytest"] * (not options.no_tests)):
        return f"This Python lacks packages. Install them with: pip install {' '.join(missing)}"

    from pcabench.backends.registry import backend_names
    from pcabench.errors import InputError
    from pcabench.studies.run.arguments import chosen_backends

    installed = [name for name, module in DEVICE_BACKENDS.items() if find_spec(module)]
    if options.rehearse:
        installed = [name for name in installed if DEVICE_BACKENDS[name] == "torch"]
    try:
        names = chosen_backends(options.backends, backend_names()) or [*installed, *CPU_BACKENDS]
    except InputError as error:
        return str(error)
    if not (for_devices := [name for name in names if name in DEVICE_BACKENDS]):
        return "No GPU backend is installed and chosen. They need CuPy, cuML or torch."
    if not options.backends and (absent := [n for n in DEVICE_BACKENDS if n not in installed]):
        print(f"Left out: {', '.join(absent)}.", flush=True)

    failures = []
    if not options.no_measure:
        from bench.scripts.gpu_measure import measure

        try:
            failures += measure(names, for_devices, options)
        except InputError as error:
            return str(error)
        except Exception:  # the cells so far are saved, and the tests may say why
            failures.append(f"Measuring ended early:\n{traceback.format_exc()}")
    if not options.no_tests:
        conformance = ["tests/backends/test_conformance.py", "-k"]
        selections = {
            name: [*conformance, name] if options.rehearse else [f"--gpu={name}"]
            for name in for_devices
        }
        failures += run_tests(selections, options.test_seconds)
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main())
