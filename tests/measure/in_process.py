"""A worker without a process of its own, for tests that are not about the process."""

import gc
import pickle
import threading
import warnings
from contextlib import contextmanager

import pytest

from pcabench.measure import clock, installation, probe
from pcabench.measure.serve import Service
from pcabench.measure.worker import Worker, WorkerFailure

_one_at_a_time = threading.Lock()


def _sent(value):
    return pickle.loads(pickle.dumps(value))


class InProcess(Worker):
    """It runs the real service and workload, but cannot stop a call or survive a segfault."""

    alive = True

    def __init__(self, backend, *_):
        self._service = Service(backend)
        self.allow(120)

    def call(self, method, *arguments):
        if self.seconds_left <= 0:
            raise WorkerFailure("timeout", "no time was left")
        with _one_at_a_time, warnings.catch_warnings(action="ignore"):
            status, value = _sent(self._service.answer(method, _sent(arguments)))
        if status != "ok":
            raise WorkerFailure(status, value)
        return value

    timed = call

    def close(self):
        self._service = None


@contextmanager
def workers_in_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(installation, "Worker", InProcess)
        patch.setattr(probe, "Worker", InProcess)
        patch.setattr(clock, "settle", lambda: None)
        gc.freeze()  # or each measurement of memory would visit all of pytest's objects
        try:
            yield
        finally:
            gc.unfreeze()


@pytest.fixture
def in_process():
    with workers_in_process():
        yield
