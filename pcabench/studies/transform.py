"""Apply a saved model to new vectors, block by block."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.files import csv_line, refuse_existing, replacing
from pcabench.data.load import read_blocks
from pcabench.data.source import ArraySource
from pcabench.engine.project import predict, project
from pcabench.errors import InputError, NotFiniteError
from pcabench.estimators.stored import StoredModel, read_model, score_dtype

_BLOCK_VALUES = 2**24


@dataclass(frozen=True)
class Transformed:
    rows: int
    dims: int
    components: int
    dtype: str
    out: str
    predictions: str | None


def transform(
    model: str | os.PathLike[str],
    data: Any,
    out: str | os.PathLike[str],
    *,
    predictions: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Transformed:
    """Write the reduced rows of `data` to a .npy file, and their labels to a CSV file if asked.

    `model` is a sweep's folder or model file, and `data` is anything that `load` takes. Neither
    file appears unless all rows were done.
    """
    stored, target = read_model(model), Path(out)
    labels = None if predictions is None else Path(predictions)
    if target.suffix != ".npy":
        raise InputError(f"The reduced vectors are written as a .npy file, which {target} is not.")
    if labels is not None and stored.classifier is None:
        raise InputError("This model was made without labels, so it cannot predict any.")
    if labels is not None and labels.resolve() == target.resolve():
        raise InputError("The vectors and the predictions need a file each.")
    refuse_existing(target, labels, overwrite=overwrite)

    with ExitStack() as stack:
        writer = _NpyWriter(stack.enter_context(_writing(target)))
        label_file = None if labels is None else stack.enter_context(_writing(labels))
        lines = _label_lines(stored)
        for X in read_blocks(data, rows=max(1, _BLOCK_VALUES // stored.dims), **reading):
            scores = _reduced(stored, X, writer.rows)
            if label_file is not None and stored.classifier is not None:
                codes = predict(ArraySource(scores), stored.classifier)
                label_file.write(b"".join([b"label\n" * (not writer.rows), *lines[codes]]))
            writer.append(scores, X.dtype if stored.projection is None else score_dtype(X.dtype))
    named = None if labels is None else str(labels)
    return Transformed(writer.rows, stored.dims, writer.width, str(writer.dtype), str(out), named)


@contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as scratch, scratch.open("wb") as file:
        yield file


def _label_lines(stored: StoredModel) -> HostArray:
    """Each class as a line of CSV."""
    names = [] if stored.classes is None else stored.classes.tolist()
    return np.array([csv_line([name]).encode() for name in names], object)


def _reduced(stored: StoredModel, X: HostArray, start: int) -> HostArray:
    if X.shape[1] != stored.dims:
        raise InputError(f"The model takes {stored.dims:,} values a row, not {X.shape[1]:,}.")
    try:
        if stored.projection is not None:
            return project(ArraySource(X), stored.projection)
        if np.isfinite(X).all():
            return X
    except NotFiniteError:
        pass
    row = start + int(np.argmin(np.isfinite(X).all(axis=1)))
    raise NotFiniteError(f"Row {row:,}, counted from 0, is missing or holds NaN or infinity.")


class _NpyWriter:
    """Appends rows to a .npy file. NumPy leaves room in the header for the row count to grow."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.rows, self.width = file, 0, 0
        self.dtype: np.dtype[Any] = np.dtype(np.float32)

    def append(self, block: HostArray, dtype: np.dtype[Any]) -> None:
        """The first block settles the type."""
        if not self.rows:
            self.width, self.dtype = block.shape[1], dtype
        try:
            with np.errstate(over="raise"):
                values = np.ascontiguousarray(block, self.dtype)
        except FloatingPointError:
            raise InputError(f"A score is too large for {self.dtype}. Give float32 data.") from None
        self.rows += len(block)
        self._file.seek(0)
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.rows, self.width)}
        np.lib.format.write_array_header_1_0(self._file, header)
        self._file.seek(0, os.SEEK_END)
        self._file.write(values.data)
