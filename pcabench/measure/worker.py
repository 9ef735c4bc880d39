"""One backend in a process of its own, which can be timed out and never outlives its owner."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Self

import numpy as np
import psutil

from pcabench.measure.clock import settle
from pcabench.measure.machine import anonymous
from pcabench.measure.window import Window
from pcabench.runtime import budget
from pcabench.runtime.resources import LEAST_BYTES, MEMORY_VARIABLE

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# About what a process can fill between two looks at it.
_LEAST_FREE_BYTES = 500_000_000
_TIDYING_SECONDS = 0.03
# Waits for its input to close, which happens even if we are killed, then ends the worker's group.
_GUARD = 'read _; kill -s KILL -- "-$0"'


class WorkerFailure(Exception):
    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.detail = status, anonymous(detail)


def worker_environment(
    own: Mapping[str, str], threads: int | None, gpu: int | None
) -> dict[str, str]:
    environment = {
        **os.environ,
        **own,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    environment.pop("CUML_ACCEL_ENABLED", None)  # it would move scikit-learn onto the GPU
    if threads is not None:
        environment |= dict.fromkeys(_THREAD_VARIABLES, str(threads))
    if gpu is not None:  # counted among the cards that we were given
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        cards = [str(gpu)] if visible is None else visible.split(",")[gpu : gpu + 1]
        environment["CUDA_VISIBLE_DEVICES"] = "".join(cards)
    return environment


class Worker:
    """A fresh interpreter, so the caller's script needs no `__main__` guard.

    Between calls it is suspended, so that its spinning threads take nothing from another worker.
    Only its process group is, which the guard can always kill.
    """

    remote = False
    """It is the client of a cluster. It is not suspended, since the two tidy up after a call."""

    def __init__(
        self, backend: str, environment: Mapping[str, str], python: str = sys.executable
    ) -> None:
        self._connection, theirs = Pipe()
        self._window = Window()
        self._least_free = min(_LEAST_FREE_BYTES, budget.available_bytes() // 8)
        if budget.given() is not None:  # this process's part of the budget is not the worker's
            share = max(budget.spare_bytes(), LEAST_BYTES)
            environment = {**environment, MEMORY_VARIABLE: str(share)}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [
                    python,
                    "-P",
                    "-m",
                    "pcabench.measure.serve",
                    backend,
                    str(theirs.fileno()),
                    str(self._window.descriptor),
                ],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno(), self._window.descriptor],
                start_new_session=True,
            )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.allow(120)

    def allow(self, seconds: float) -> None:
        """Set the time that the calls from now on may take together."""
        self._limit = self.seconds_left = seconds

    def timed(self, method: str, *arguments: Any) -> Any:
        """`call`, once this process has left the cores alone."""
        settle()
        if self.remote:
            time.sleep(_TIDYING_SECONDS)
        return self.call(method, *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        """An array that is the last argument is only lent: the method must copy it."""
        began = time.monotonic()
        try:
            self._signal(signal.SIGCONT)
            packed = (*arguments[:-1], *map(self._window.pack, arguments[-1:]))
            self._connection.send((method, packed))
            while not self._connection.poll(0.1):
                if self._process.poll() is not None:
                    raise EOFError
                self._watch_memory()
                if time.monotonic() - began > self.seconds_left:
                    raise WorkerFailure("timeout", f"not finished after {self._limit:g} s")
            status, value = self._connection.recv()
            self._signal(signal.SIGSTOP)
        except (EOFError, ConnectionError):
            raise self._death() from None
        finally:
            self.seconds_left -= time.monotonic() - began
        if status != "ok":
            raise WorkerFailure(status, value)
        return value.copy() if isinstance(value, np.ndarray) else value

    def _signal(self, number: int) -> None:
        if self.alive and not self.remote:  # once it has been reaped, its number may be another's
            with suppress(ProcessLookupError, PermissionError):  # it has just died
                os.killpg(self._process.pid, number)

    def _watch_memory(self) -> None:
        """A library's needs cannot be known beforehand, so stop it before the machine swaps."""
        most = budget.given()
        if most is not None and budget.held_bytes(self._process.pid) + budget.held_bytes() > most:
            why = f"it went past the memory budget of {budget.readable_size(most)}"
        elif budget.available_bytes() < self._least_free:
            why = "the machine was about to run out of memory"
        else:
            return
        self._process.kill()
        self._process.wait()
        raise WorkerFailure("out_of_memory", f"stopped, since {why}")

    def _death(self) -> WorkerFailure:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode or 0
        if code == -signal.SIGKILL:
            return WorkerFailure("out_of_memory", "killed by the system, as when memory runs out")
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 1000))
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return WorkerFailure("crashed", ": ".join([f"the process ended ({how})", *last_words]))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with suppress(psutil.Error):  # children that left the group are out of the guard's reach
            for child in psutil.Process(self._process.pid).children(True) if self.alive else []:
                child.kill()
        self._guard.communicate()
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._window.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
