"""Where workers get their code: this process's pcabench, or that of another tree or environment."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from pcabench.backends.protocol import Backend
from pcabench.backends.registry import get_backend
from pcabench.errors import InputError
from pcabench.measure.machine import anonymous
from pcabench.measure.worker import Worker, worker_environment

# Runs in the other installation, whose backends need not be the ones that this one knows.
_INQUIRY = """
import json, platform, pcabench
from pcabench.backends.protocol import Backend
from pcabench.backends.registry import backend_names, get_backend

def describe(name):
    try:
        backend = get_backend(name)
    except Exception as error:
        return {"missing": str(error)}
    found = {key: getattr(backend, key) for key in ("summary", "device", "tasks")}
    found["remote"] = getattr(backend, "remote", False)
    # Released versions have no why_missing, and their why_unavailable imports nothing.
    missing = getattr(Backend, "why_missing", Backend.why_unavailable)(backend)
    return {**found, "environment": dict(backend.environment), "missing": missing}

backends = {name: describe(name) for name in backend_names()}
print()
print(json.dumps([pcabench.__file__, pcabench.__version__, platform.python_version(), backends]))
"""


class Installation:
    """The pcabench and the libraries of this process."""

    def backend(self, name: str) -> Backend:
        return get_backend(name)

    def worker(self, name: str, threads: int | None, gpu: int | None) -> Worker:
        return Worker(name, worker_environment(self.backend(name).environment, threads, gpu))


HERE = Installation()


class OtherInstallation(Installation):
    """With `tree`, that folder's pcabench on our libraries. Otherwise all is `python`'s own."""

    def __init__(self, label: str, *, python: str = sys.executable, tree: Path | None = None):
        self.label, self._python, self._tree = label, python, tree
        try:
            done = subprocess.run(
                [python, "-P", "-c", _INQUIRY],
                env=self._with_path(worker_environment({}, 1, None)),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=120,
                check=True,
            )
            origin, version, language, backends = json.loads(done.stdout.splitlines()[-1])
        except (subprocess.SubprocessError, ValueError, IndexError) as error:
            said = str(getattr(error, "stderr", "") or "it gave no answer").strip().splitlines()[-1]
            cure = "" if tree else " It needs Python 3.14 or later, with pcabench installed."
            raise InputError(
                f"pcabench does not load in {label}: {anonymous(said)}.{cure}"
            ) from None
        if tree and not Path(origin).is_relative_to(tree):
            raise InputError(f"Python imports pcabench from {origin}, and not from {label}.")
        self.version: str = version
        self.python_version: str = language
        self._backends: dict[str, dict[str, Any]] = backends

    def _with_path(self, environment: dict[str, str]) -> dict[str, str]:
        ours = environment.pop("PYTHONPATH")
        if self._tree:
            environment["PYTHONPATH"] = os.pathsep.join([str(self._tree), ours])
        return environment

    @property
    def backend_names(self) -> list[str]:
        return list(self._backends)

    def why_missing(self, name: str) -> str | None:
        """What can be told without loading the library."""
        known = self._backends.get(name, {"missing": "there is no such backend"})
        return known["missing"] and anonymous(known["missing"])

    def backend(self, name: str) -> Backend:
        """A description alone: the backend's code runs only in its worker."""
        return type(
            name, (Backend,), {"name": name, "summary": "", **self._backends.get(name, {})}
        )()

    def worker(self, name: str, threads: int | None, gpu: int | None) -> Worker:
        environment = worker_environment(self.backend(name).environment, threads, gpu)
        return Worker(name, self._with_path(environment), self._python)
