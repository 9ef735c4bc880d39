"""`pcabench.sweep`, over the powers of two up to the component count, and full width."""

from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

import pcabench
from pcabench.backends.registry import get_backend
from pcabench.measure.clock import time_once
from pcabench.measure.memory import host_peak

from . import common


@cache
def _prepared(name, rows, components):
    """The backend, loaded as a worker would load it, and the call to measure."""
    sweep, backend = pcabench.sweep, get_backend(name)
    backend.load()
    sizes = {"test": common.TEST_ROWS, "validation": rows // 4, "train": rows}
    data = pcabench.synthetic(sum(sizes.values()), common.DIMS, common.CLASSES, seed=common.SEED)
    split = np.repeat(list(sizes), list(sizes.values()))
    counts = [2**power for power in range(2, components.bit_length())]
    threadpool_limits(common.THREADS)
    return backend, lambda: sweep(
        data.X, data.y, components=counts, C=common.C, split=split, backend=name
    )


class Sweep(common.Benchmark):
    tasks = ("pca", "logistic")

    def time_total(self, *parameters):
        backend, sweep = _prepared(*parameters)
        self.elapsed += time_once(sweep, backend.wait)[0]

    def peaks(self, *parameters):
        backend, sweep = _prepared(*parameters)
        device, host = host_peak(lambda: backend.device_peak(sweep))
        return host, device

    @common.tracked("test error")
    def track_test_error(self, *parameters):
        """Of the model at the count that the sweep chose."""
        return common.error(1 - _prepared(*parameters)[1]().record.test.chosen.accuracy.value)
