"""What all benchmarks share: the grid, the problem, skipping, and figures that asv can compare."""

import os
from abc import ABC, abstractmethod
from typing import ClassVar

from asv_runner.benchmarks.mark import SkipNotImplemented

from pcabench.backends.registry import backend_names, get_backend
from pcabench.data.synthetic import GENERATOR_VERSION

ROWS = [8_000, 40_000, 400_000]
MOST_CPU_ROWS = 40_000
COMPONENTS = [64, 256]
DIMS, CLASSES, SEED, C, TEST_ROWS, THREADS = 768, 3, 0, 1.0, 5_000, 1
REQUIRED = "PCABENCH_REQUIRED_BACKENDS"

# asv compares only results of one version, and would hash just the lines in this folder.
# `pcabench report` reads the problem from it.
VERSION = (
    f"generator={GENERATOR_VERSION} dims={DIMS} classes={CLASSES} seed={SEED} C={C} "
    f"test_rows={TEST_ROWS} threads={THREADS}"
)
# Each round is a process. Ten samples in all: at six, asv's test can find no change at all.
ROUNDS, REPEAT = 5, 2


def tracked(unit, rounds=1):
    def mark(method):
        method.unit, method.rounds = unit, rounds
        return method

    return mark


def error(value):
    """asv takes lower for better and judges by ratio, so quality is an error with a floor."""
    return max(value, 1e-4)


def _memory(peak):
    """The form of a timing's result, which makes asv pool the rounds."""
    return {"samples": [max(peak, 16e6)], "number": 1}


class Benchmark(ABC):
    params: ClassVar = [backend_names(), ROWS, COMPONENTS]
    param_names: ClassVar = ["backend", "rows", "components"]
    version = VERSION
    rounds, repeat, number, warmup_time, timeout = ROUNDS, REPEAT, 1, 0.01, 600
    tasks = ()
    elapsed = 0.0

    def setup(self, name, rows, components):
        backend = get_backend(name)
        os.environ.update(backend.environment)
        if reason := backend.why_unavailable():
            required = name in os.environ.get(REQUIRED, "").split(",")
            raise (RuntimeError if required else NotImplementedError)(f"{name}: {reason}")
        if not set(self.tasks) <= set(backend.tasks):
            raise NotImplementedError(f"{name} does not do this")
        if rows > MOST_CPU_ROWS and backend.device == "cpu":
            raise NotImplementedError("this size is for GPUs")

    def timer(self):
        """asv's clock advances only by what pcabench's clock, which waits for the device, saw."""
        return self.elapsed

    @abstractmethod
    def peaks(self, name, rows, components):
        """The host and device memory that one pass adds. asv's own peak would count the data."""

    @tracked("bytes", ROUNDS)
    def track_host_memory(self, *parameters):
        return _memory(self.peaks(*parameters)[0])

    @tracked("bytes", ROUNDS)
    def track_device_memory(self, name, *parameters):
        if get_backend(name).device == "cpu":
            raise SkipNotImplemented
        peak = self.peaks(name, *parameters)[1]
        if peak is None:
            raise SkipNotImplemented
        return _memory(peak)
