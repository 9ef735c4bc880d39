"""Refuse data that cannot be fitted, with a message that says where the fault is."""

from collections.abc import Callable

from pcabench.data.arrays import HostArray
from pcabench.data.limits import MOST_CLASSES
from pcabench.errors import InputError, NotFiniteError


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
