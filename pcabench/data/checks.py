"""Refuse data that cannot be fitted, with a message that says where the fault is."""

from collections.abc import Callable

import numpy as np

from pcabench.data.arrays import HOST, Array, HostArray, is_sparse
from pcabench.data.limits import MOST_CLASSES
from pcabench.data.source import ArraySource, Block
from pcabench.errors import InputError, NotFiniteError


def checked_dtype(dtype: str) -> str:
    if dtype not in ("float16", "float32", "float64"):
        raise InputError(f"The type must be float16, float32 or float64, not {dtype!r}.")
    return dtype


def odd_rows(X: Array) -> tuple[HostArray, HostArray]:
    """In one pass, which rows hold NaN or infinity and which hold only zeros."""
    if is_sparse(X):
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        counts = (
            np.bincount(rows[at], minlength=X.shape[0])
            for at in (~np.isfinite(X.data), X.data != 0)
        )
        return next(counts) > 0, next(counts) == 0

    def scan(block: Block) -> HostArray:
        # A row's sum is finite and not zero unless the row is worth a closer look.
        with np.errstate(all="ignore"):
            sums = block.X @ np.ones(X.shape[1], HOST.work_dtype(X.dtype))
        suspects = np.flatnonzero(~np.isfinite(sums) | (sums == 0))
        flags, rows = np.zeros((2, len(sums)), bool), block.X[suspects]
        flags[:, suspects] = ~np.isfinite(rows).all(axis=1), ~rows.any(axis=1)
        return flags

    faulty, zero = np.concatenate(list(ArraySource(X).map(scan, 1024)), axis=1)
    return faulty, zero


def row_list(rows: HostArray, show: Callable[[int], str] = str) -> str:
    return ", ".join(map(show, rows[:10])) + ", ..." * (len(rows) > 10)


def check_finite(X: HostArray, name: str) -> None:
    if len(rows := np.flatnonzero(odd_rows(X)[0])):
        raise NotFiniteError(
            f"{name} has NaN or infinity in {len(rows):,} of its rows, counted from 0: "
            f"{row_list(rows)}."
        )


def check_classes(classes: int, rows: int) -> None:
    if classes < 2:
        raise InputError(
            "All rows have the same label, so there is nothing to classify. "
            "--labels none goes on without labels."
        )
    if classes > max(rows // 2, 10):
        raise InputError(
            f"The labels have {classes:,} different values in {rows:,} rows. They look like ids "
            "or measurements, not classes. Choose others with --labels, or --labels none."
        )
    if classes > MOST_CLASSES:
        raise InputError(f"There are {classes:,} classes, and the limit is {MOST_CLASSES:,}.")
