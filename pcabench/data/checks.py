"""Refuse data that cannot be fitted, with a message that says where the fault is."""

from typing import Any

import numpy as np

from pcabench.data.arrays import HostArray, is_sparse, to_host
from pcabench.data.source import ArraySource, Block
from pcabench.errors import InputError

SPLIT_NAMES = ("train", "validation", "test")
_SPLIT_SPELLINGS = {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
}


def _on_host(values: Any) -> HostArray:
    return to_host(values) if hasattr(values, "__cuda_array_interface__") else np.asarray(values)


def checked_vectors(X: Any, name: str) -> HostArray:
    if is_sparse(X):
        raise InputError(f"{name} is sparse. Only the estimators take sparse data.")
    try:
        X = _on_host(X)
    except ValueError as error:
        raise InputError(f"{name} is not a matrix: {error}") from error
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"{name} must hold one vector a row, but its shape is {X.shape}.")
    if X.dtype.kind not in "biuf" or X.dtype.itemsize > 8:
        raise InputError(f"{name} must hold real numbers, but its type is {X.dtype}.")
    return X if X.dtype.isnative else X.astype(X.dtype.newbyteorder())


def checked_dtype(dtype: str) -> str:
    if dtype not in ("float16", "float32", "float64"):
        raise InputError(f"The type must be float16, float32 or float64, not {dtype!r}.")
    return dtype


def check_finite(X: HostArray, name: str) -> None:
    def faulty(block: Block) -> HostArray:
        return block.start + np.flatnonzero(~np.isfinite(block.X).all(axis=1))

    rows = np.concatenate(list(ArraySource(X).map(faulty)))
    if len(rows):
        raise InputError(
            f"{name} has NaN or infinity in {len(rows):,} of its rows, counted from 0: "
            f"{', '.join(map(str, rows[:10]))}{', ...' if len(rows) > 10 else ''}."
        )


def checked_column(values: Any, rows: int, what: str) -> HostArray:
    column = _on_host(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise InputError(f"The {what} must be one value a row, but their shape is {column.shape}.")
    if len(column) != rows:
        raise InputError(f"There are {len(column):,} {what}, but {rows:,} vectors.")
    if column.dtype.kind in "fO":
        import pandas as pd

        if len(missing := np.flatnonzero(pd.isna(column))):
            raise InputError(f"The {what} lack a value in row {missing[0]}, counted from 0.")
        if column.dtype.kind == "O" and pd.api.types.infer_dtype(column) != "string":
            column = np.array(column.tolist())
    if column.dtype.kind in "SO" and what != "texts":
        column = (
            np.char.decode(column, errors="replace")
            if column.dtype.kind == "S"
            else column.astype(str)
        )
    return column


def checked_split(values: Any, rows: int) -> HostArray:
    spelled, codes = np.unique(checked_column(values, rows, "split names"), return_inverse=True)
    names = [str(name).strip().lower() for name in spelled]
    names = [_SPLIT_SPELLINGS.get(name, name) for name in names]
    if unknown := [name for name in names if name not in SPLIT_NAMES]:
        raise InputError(f"A split must be train, validation or test, not {unknown[0][:40]!r}.")
    if "train" not in names:
        raise InputError("The split has no training rows.")
    return np.array(names)[codes]


def check_classes(classes: int, rows: int) -> None:
    if classes < 2:
        raise InputError("All rows have the same label, so there is nothing to classify.")
    if classes > max(rows // 2, 10):
        raise InputError(
            f"The labels have {classes:,} different values in {rows:,} rows. "
            "They look like ids or measurements, not classes."
        )
