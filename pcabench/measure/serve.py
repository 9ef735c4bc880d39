"""The worker's side: `python -m pcabench.measure.serve BACKEND SOCKET WINDOW` answers calls."""

import gc
import os
import re
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.backends.registry import get_backend
from pcabench.errors import OverBudgetError, UnavailableError, UnsupportedError
from pcabench.measure.machine import blas_kernels, versions
from pcabench.measure.window import Window
from pcabench.measure.workload import Choice, Job, Workload

_NO_MEMORY = re.compile("out of memory|can't allocate memory|_ALLOC_FAILED")


class Service:
    """Starts the backend, and leaves everything else to its workload."""

    workload: Workload

    def __init__(self, name: str) -> None:
        self._name = name

    def answer(self, method: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
        """A status, with what the method returned or why it failed."""
        try:
            owner = self if hasattr(self, method) else self.workload
            return "ok", getattr(owner, method)(*arguments)
        except Exception as error:
            return _failure(error)

    def start(self) -> tuple[dict[str, str], dict[str, str], float]:
        """Returns the versions, other facts to record, and the seconds that loading took."""
        began = time.perf_counter()
        backend = get_backend(self._name)
        if reason := backend.why_unavailable():
            raise UnavailableError(reason)
        facts = backend.load()
        seconds = time.perf_counter() - began
        self.workload = Workload(backend)
        return versions(backend.modules), {**facts, "blas": blas_kernels()}, seconds

    def first_use(self, job: Job, dtype: str) -> float:
        """What a process pays only once (handles, compiled kernels), found on a toy problem."""
        toy = np.random.default_rng(0).standard_normal((job.rows, 2 * job.components)) * 3
        for name in ("train", "test"):
            self.workload.allocate(name, (len(toy), toy.shape[1]), dtype)
            self.workload.fill(name, 0, np.abs(toy))
        self.workload.begin(job)
        first, second = (self.workload.timed_pass(Choice(), Choice()).seconds for _ in range(2))
        return max(sum(first.values()) - sum(second.values()), 0.0)


def _failure(error: Exception) -> tuple[str, str]:
    if isinstance(error, UnsupportedError):
        return "unsupported", str(error)
    if isinstance(error, UnavailableError):
        return "unavailable", str(error)
    if isinstance(error, OverBudgetError):
        return "out_of_memory", str(error)
    # torch raises a RuntimeError, which for the host and for MPS has no class of its own.
    exhausted = isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))
    status = "out_of_memory" if exhausted else "crashed"
    return status, f"{type(error).__name__}: {error}"


def serve(name: str, connection: Connection, window: Window | None) -> None:
    service = Service(name)
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        status, value = service.answer(method, arguments)
        if method == "first_use":  # each measurement of memory would visit all that was imported
            gc.freeze()
        connection.send((status, window.pack(value) if window else value))


if __name__ == "__main__":
    with suppress(OSError):  # if memory runs out, the kernel should take this process first
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(int(sys.argv[2]), False)
    # An earlier pcabench that compares itself with this one passes no window.
    window = Window(int(sys.argv[3])) if sys.argv[3:] else None
    serve(sys.argv[1], Connection(int(sys.argv[2])), window)
