"""Apply a saved model to new vectors or texts, block by block."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcabench.data.limits import MOST_DENSIFIED_BYTES
from pcabench.data.sources.base import ArraySource
from pcabench.engine.project import predict, project
from pcabench.errors import InputError, NotFiniteError
from pcabench.estimators.stored import StoredModel, model_file, read_model, score_dtype
from pcabench.io.outputs import check_outputs, csv_line, naming, replacing, together
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.studies.inputs import input_files
from pcabench.studies.transform.rows import input_blocks

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Transformed:
    rows: int
    dims: int
    components: int
    dtype: str
    out: str | None
    predictions: str | None


def transform(
    model: str | os.PathLike[str],
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    predictions: str | os.PathLike[str] | None = None,
    using: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Transformed:
    """Write the reduced rows of `data` to a .npy file, their labels to a CSV file, or both.

    `model` is a sweep's folder or model file, and `data` is anything that `load` takes: texts
    too, if the model's rows were made from texts. `using` says where the Hugging Face folder or
    the word vectors that made them are now. Neither file appears unless all rows were done.
    """
    stored = read_model(model)
    target, labels = (None if path is None else Path(path) for path in (out, predictions))
    if target is None and labels is None:
        raise InputError("Name a file to write, with --out or --predictions.")
    made_with = stored.text_step.using if stored.text_step else None
    inputs = [model_file(model), *input_files(data, reading, using, made_with)]
    check_outputs(target, labels, inputs=inputs, overwrite=overwrite)
    if target is not None and target.suffix != ".npy":
        raise InputError(f"The reduced vectors are written as a .npy file, which {target} is not.")
    if labels is not None and stored.classifier is None:
        raise InputError("This model was made without labels, so it cannot predict any.")

    rows, lines = 0, _label_lines(stored)
    with together(), ExitStack() as stack:
        writer = None if target is None else _NpyWriter(stack.enter_context(_writing(target)))
        label_file = None if labels is None else stack.enter_context(_writing(labels))
        for X in input_blocks(stored, data, max(1, _BLOCK_VALUES // stored.dims), using, reading):
            scores = _reduced(stored, X, rows)
            if label_file is not None and stored.classifier is not None:
                codes = predict(ArraySource(scores), stored.classifier)
                label_file.write(b"".join([b"label\n" * (not rows), *lines[codes]]))
            if not rows:  # the first block settles the type
                dtype = X.dtype if stored.projection is None else score_dtype(X.dtype)
            rows += X.shape[0]
            if writer is not None and target is not None:
                with naming(target):  # or the error would be laid to the other open file
                    writer.append(_dense(scores, rows), dtype)
    names = (None if path is None else str(path) for path in (out, predictions))
    return Transformed(rows, stored.dims, scores.shape[1], str(dtype), *names)


def _dense(block: Array, rows: int) -> HostArray:
    if not is_sparse(block):
        return block
    if rows * block.shape[1] * block.dtype.itemsize > MOST_DENSIFIED_BYTES:
        raise InputError(
            "The model does not reduce, and these sparse rows would take over "
            f"{MOST_DENSIFIED_BYTES / 1e9:g} GB in a .npy file. Give --predictions without --out."
        )
    return block.toarray()


@contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as scratch, scratch.open("wb") as file:
        yield file


def _label_lines(stored: StoredModel) -> HostArray:
    """Each class as a line of CSV."""
    names = [] if stored.classes is None else stored.classes.tolist()
    return np.array([csv_line([name]).encode() for name in names], object)


def _reduced(stored: StoredModel, X: Array, start: int) -> Array:
    if X.shape[1] != stored.dims:
        raise InputError(f"The model takes {stored.dims:,} values a row, not {X.shape[1]:,}.")
    try:
        if stored.projection is not None:
            return project(ArraySource(X), stored.projection)
        if np.isfinite(X.data if is_sparse(X) else X).all():
            return X
    except NotFiniteError:
        pass
    row = start + int(np.argmin(np.isfinite(X.toarray() if is_sparse(X) else X).all(axis=1)))
    raise NotFiniteError(f"Row {row:,}, counted from 0, is missing or holds NaN or infinity.")


class _NpyWriter:
    """Appends rows to a .npy file. NumPy leaves room in the header for the row count to grow."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.rows = file, 0

    def append(self, block: HostArray, dtype: np.dtype[Any]) -> None:
        try:
            with np.errstate(over="raise"):
                values = np.ascontiguousarray(block, dtype)
        except FloatingPointError:
            raise InputError(f"A score is too large for {dtype}. Give float32 data.") from None
        self.rows += len(block)
        self._file.seek(0)
        header = {"descr": dtype.str, "fortran_order": False, "shape": (self.rows, block.shape[1])}
        np.lib.format.write_array_header_1_0(self._file, header)
        self._file.seek(0, os.SEEK_END)
        self._file.write(values.data)
        self._file.flush()
