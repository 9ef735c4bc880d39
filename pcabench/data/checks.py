"""Refuse data that cannot be fitted, with a message that says where the fault is."""

from collections.abc import Callable

import numpy as np

from pcabench.data.limits import MOST_CLASSES
from pcabench.errors import InputError, NotFiniteError
from pcabench.runtime.arrays import HostArray

# Ratings in half stars are classes, whatever they look like.
_FEW_CLASSES = 21
# Real classes repeat: even long tails leave about one row in a hundred alone in its class.
_MOST_ROWS_ALONE = 0.05


def checked_dtype(dtype: str) -> str:
    if dtype not in ("float16", "float32", "float64"):
        raise InputError(f"The type must be float16, float32 or float64, not {dtype!r}.")
    return dtype


def row_list(rows: HostArray, show: Callable[[int], str] = str) -> str:
    return ", ".join(map(show, rows[:10])) + ", ..." * (len(rows) > 10)


def check_finite(rows: HostArray, name: str) -> None:
    """`rows` are those that are not."""
    if len(rows):
        raise NotFiniteError(
            f"{name} has NaN or infinity in {len(rows):,} of its rows, counted from 0: "
            f"{row_list(rows)}."
        )


def check_classes(labels: HostArray, sizes: HostArray) -> None:
    """`sizes` counts the rows of each distinct label."""
    classes, rows = len(labels), int(sizes.sum())
    if classes < 2:
        raise InputError(
            "All rows have the same label, so there is nothing to classify. "
            "--labels none goes on without labels."
        )
    if classes > max(rows // 2, 10) or (classes > _FEW_CLASSES and _measured(labels, sizes)):
        raise InputError(
            f"The labels have {classes:,} different values in {rows:,} rows. They look like ids "
            "or measurements, not classes. Choose others with --labels, or --labels none. "
            "If they are classes, give them names or the numbers 0, 1, 2, ..."
        )
    if classes > MOST_CLASSES:
        raise InputError(f"There are {classes:,} classes, and the limit is {MOST_CLASSES:,}.")


def _measured(labels: HostArray, sizes: HostArray) -> bool:
    """Whether these are fractions, or scattered whole numbers that often occur only once."""
    try:
        numbers = labels.astype(np.float64)
    except (TypeError, ValueError):
        return False
    if np.any(numbers != np.round(numbers)):
        return True
    consecutive = numbers.min() in (0, 1) and np.ptp(numbers) < 1.25 * len(numbers)
    return not consecutive and np.count_nonzero(sizes == 1) > _MOST_ROWS_ALONE * sizes.sum()
