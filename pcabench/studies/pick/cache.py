"""Keep this machine's calibration for as long as nothing that it depends on has changed."""

import hashlib
import inspect
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pcabench
from pcabench.backends.protocol import Backend, may_use_gpu
from pcabench.backends.registry import get_backend
from pcabench.errors import InputError, UnavailableError
from pcabench.io.outputs import remove, together
from pcabench.measure.machine import blas_kernels, describe_machine
from pcabench.measure.probe import probe
from pcabench.measure.records import Run
from pcabench.measure.store import read_run, save_run
from pcabench.studies.pick.calibration import calibrate

_PACKAGE = Path(pcabench.__file__).parent
# What a worker runs, and what decides what it is asked to run.
_MEASURED_CODE = ("backends", "data", "engine", "measure", "studies/pick")


def calibration(
    names: Sequence[str],
    threads: int,
    gpu: int | None,
    again: bool,
    progress: Callable[[str], None],
) -> tuple[list[Run], str]:
    """The runs, from the cache unless `again`, and a sentence on where they came from."""
    folder = cache_folder() / cache_key(names, threads, gpu)
    if not again and (runs := _stored(folder)):
        when = runs[0].created[:16].replace("T", " ")
        return runs, f"This machine was calibrated on {when} UTC; --recalibrate does it again."
    runs = calibrate(names, threads, gpu, progress)
    try:
        with together():
            for stale in list(folder.glob("*.json")):
                remove(stale)
            save_calibration(runs, folder)
    except OSError as error:
        return runs, f"This machine was calibrated just now. That could not be cached: {error}"
    return runs, "This machine was calibrated just now."


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pcabench", "pick")


def save_calibration(runs: Sequence[Run], folder: Path) -> None:
    with together():
        for number, run in enumerate(runs, 1):
            save_run(run, calibration_file(folder, number))


def calibration_file(folder: Path, number: int) -> Path:
    return folder / f"calibration-{number:02}.json"


def _stored(folder: Path) -> list[Run]:
    try:
        return [read_run(path) for path in sorted(folder.glob("*.json"))]
    except (InputError, OSError):  # measuring again mends it
        return []


def cache_key(names: Sequence[str], threads: int, gpu: int | None) -> str:
    backends: list[Backend] = []
    for name in names:
        with suppress(UnavailableError):
            backends.append(get_backend(name))
    digest = hashlib.sha256()
    code = {path for part in _MEASURED_CODE for path in (_PACKAGE / part).rglob("*.py")}
    for path in sorted(code | {Path(inspect.getfile(type(backend))) for backend in backends}):
        digest.update(path.read_bytes())
    modules = sorted({"numpy", "scipy", *(module for b in backends for module in b.modules)})
    installed = [b for b in backends if may_use_gpu(b) and not b.why_missing()]
    cards = probe([backend.name for backend in installed[:1]], gpu)
    libraries = [(module, _stamp(module)) for module in modules]
    digest.update(
        repr((describe_machine(), blas_kernels(), list(names), threads, cards, libraries)).encode()
    )
    return digest.hexdigest()[:16]


def _stamp(module: str) -> tuple[str, int, int] | None:
    """It changes with each installation, and needs no import, which would take seconds."""
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        return None
    found = Path(spec.origin).stat()
    return spec.origin, found.st_mtime_ns, found.st_size
