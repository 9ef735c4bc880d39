"""What one fit costs. A sweep shares work between fits, so these are timed apart from it."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

from pcabench.backends.protocol import Backend, Problem, Task, Training
from pcabench.data.dataset import Dataset
from pcabench.data.sources.base import Source
from pcabench.data.sources.lazy_rows import DeviceRows
from pcabench.data.splits import stratified
from pcabench.measure.clock import time_calls
from pcabench.measure.machine import describe_machine
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.budget import spare_bytes
from pcabench.selection.folds import class_positions
from pcabench.studies.sweep.records import Sweep, Timings

# A fit is repeated, up to this many times, while the samples so far took less than this.
_SAMPLES, _SECONDS = 5, 0.15
# The rows, their scores, a slice of those, and room to work.
_BYTES_A_VALUE = 16


def measure_timings(data: Dataset, rows: HostArray, backend: Backend, found: Sweep) -> Timings:
    dims, rows = found.dims, _held_rows(data, rows, backend, found)
    X = (
        backend.keep(backend.admit(data.X, rows))
        if backend.remote
        else backend.upload(data.X[rows])
    )

    def reduce(task: Task, k: int) -> Array:
        options = backend.accurate(Problem(task, len(rows), dims, k, found.sparse))
        fit = backend.fit_pca if task == "pca" else backend.fit_svd
        return backend.project(X, fit(X, k, options), options)

    task: Task = "svd" if data.codes is None and "svd" in backend.tasks else "pca"
    k, seconds = found.k_saved, {}
    reducing = _seconds(backend, partial(reduce, task, k)) if k < dims else None
    if data.codes is not None:
        present, labels = class_positions(data.codes[rows])
        placed, reduced = backend.place.put(labels), [row.k for row in found.table[:-1]]
        scores = reduce("pca", reduced[-1]) if reduced else X
        # One buffer serves every count: fresh memory would take longer than the fits.
        room = np.empty(scores.size, scores.dtype) if isinstance(scores, np.ndarray) else None
        for row in found.table:
            own = _leading(backend, scores, row.k, room) if row.k in reduced else X
            problem = Problem("logistic", len(rows), own.shape[1], len(present), is_sparse(own))
            options = backend.accurate(problem)
            training = Training(placed, len(present), row.C or 1.0)
            seconds[row.k] = _seconds(
                backend, partial(backend.fit_logistic, own, training, options)
            )
    return Timings(len(rows), backend.card() or describe_machine().cpu, seconds, reducing)


def _held_rows(data: Dataset, rows: HostArray, backend: Backend, found: Sweep) -> HostArray:
    """All, or a stratified sample of a round number if there are too many to hold."""
    width = len(found.spectrum.variances) if found.sparse else found.dims
    spare = [] if isinstance(data.X, DeviceRows) else [spare_bytes()]
    spare += [] if backend.place.is_host else [backend.spare_bytes()]
    room = min(spare) // (_BYTES_A_VALUE * width)
    most = max(room - room % 10 ** (len(str(room)) - 1), 2 * width, 10 * (found.classes or 1))
    if len(rows) <= room:
        return rows
    return stratified(rows, data.codes, most, np.random.default_rng(found.seed))


def _leading(backend: Backend, scores: Array, k: int, room: HostArray | None) -> Array:
    if room is not None:
        own = room[: len(scores) * k].reshape(-1, k)
        own[:] = scores[:, :k]
        return own
    if isinstance(scores, Source):
        return backend.keep(scores.derive(lambda X: X[:, :k], k, scores.dtype))
    return backend.place.xp.asarray(scores[:, :k], copy=True)


def _seconds(backend: Backend, work: Callable[[], object]) -> float:
    if not backend.place.is_host:  # a first call compiles kernels and grows the memory pool
        work()
    return median(time_calls(work, _SAMPLES, _SECONDS, backend.wait)[0])
