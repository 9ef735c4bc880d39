"""Open the data that is asked about, and read no more of it than a sample."""

import mmap
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcabench.data.checks import check_classes, checked_dtype, row_list
from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.data.splits import stratified
from pcabench.errors import InputError, NotFiniteError
from pcabench.io.load import unchecked
from pcabench.measure.clock import time_once
from pcabench.runtime.arrays import HostArray, is_sparse

_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 12_000_000, 4_000, 30_000
_ROWS_A_CLASS = 20
_TIMED_BYTES = 2**27
# Of Parquet row groups, which can only be read from their start: so many, and this much in all.
_MOST_GROUPS, _DECODED_BYTES = 32, 2**29


@dataclass(frozen=True)
class Opened:
    data: Dataset
    sample: Dataset
    """In memory, checked, and stratified if there are labels."""
    dtype: str
    read_seconds: float | None
    """A whole pass at the speed of a short one, for rows that stay on disk."""

    @property
    def held_bytes(self) -> int:
        """What the rows have already taken of the free memory. A mapped file takes none."""
        X = self.data.X
        while isinstance(X, np.ndarray) and X.base is not None:
            X = X.base
        return 0 if isinstance(X, DiskRows | mmap.mmap) else self.data.X.nbytes


def open_data(given: Any, labels: Any, dtype: str | None, components: int, **how: Any) -> Opened:
    data, show_row = unchecked(given, {"labels": labels}, **how)
    if is_sparse(data.X) or not data.X.shape[1]:
        held = "sparse rows" if is_sparse(data.X) else "texts"
        raise InputError(
            f"{data.name} holds {held}, and pick predicts for dense vectors only. "
            "pcabench run measures them."
        )
    if data.classes is not None and data.codes is not None:
        check_classes(data.classes, np.bincount(data.codes))
    dtype = data.X.dtype.name if dtype is None else checked_dtype(dtype)
    read_seconds = _read_seconds(data.X) if isinstance(data.X, DiskRows) else None
    rows = _sampled_rows(data, components)
    with np.errstate(over="ignore"):
        X = np.asarray(data.X[rows], dtype)
    if len(faulty := rows[~np.isfinite(X).all(axis=1)]):
        raise NotFiniteError(
            f"As {dtype}, {data.name} has NaN or infinity, at least in these rows, counted from 0: "
            f"{row_list(faulty, show_row or str)}. "
            "pcabench.load(..., drop_nonfinite=True) drops them."
        )
    sample = Dataset(X, None if data.codes is None else data.codes[rows])
    return Opened(data, sample, dtype, read_seconds)


def _read_seconds(X: DiskRows) -> float:
    count = min(len(X), max(1, _TIMED_BYTES // (X.itemsize * X.shape[1])))
    middle = X.starts[len(X.parts) // 2]  # the start of the file was read to open it
    start = min(int(middle) or len(X) // 2 * X.parts[0].seekable, len(X) - count)
    part = X.source.select(np.arange(start, start + count))
    return time_once(lambda: deque(part.map(lambda block: None), 0))[0] * len(X) / count


def _sampled_rows(data: Dataset, components: int) -> HostArray:
    total, dims = data.X.shape
    classes = 0 if data.classes is None else len(data.classes)
    count = min(max(_SAMPLE_VALUES // dims, _FEWEST_ROWS), _MOST_ROWS)
    count = min(max(count, 2 * components, _ROWS_A_CLASS * classes), total)
    pool, rng = _within_reach(data.X, count), np.random.default_rng(0)
    if data.codes is None:
        return np.sort(rng.choice(pool, min(count, len(pool)), replace=False))
    if len(np.unique(data.codes[pool])) < 2:  # sorted by label, in few row groups
        pool = np.arange(total)
    pool = np.sort(rng.choice(pool, min(20 * count, len(pool)), replace=False))
    return stratified(pool, data.codes, count, rng)


def _within_reach(X: Any, count: int) -> HostArray:
    """The rows that are cheap to get at."""
    if not isinstance(X, DiskRows) or all(part.seekable for part in X.parts):
        return np.arange(X.shape[0])
    groups = min(len(X.parts), max(_MOST_GROUPS, -(-count * len(X.parts) // len(X))))
    each = max(_DECODED_BYTES // (X.itemsize * X.shape[1]), count) // groups + 1
    chosen = np.unique(np.linspace(0, len(X.parts) - 1, groups).round().astype(int))
    return np.concatenate([X.starts[at] + np.arange(min(each, X.parts[at].rows)) for at in chosen])
