"""The counts that a sweep tries, and the figures that it records of them and of the data."""

import math
from dataclasses import replace

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.engine.records import Decomposition
from pcabench.errors import InputError
from pcabench.estimators.stored import score_dtype
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.selection.validation import Validation
from pcabench.studies.sweep import rule
from pcabench.studies.sweep.evidence import ClassifierEvidence, RecallEvidence
from pcabench.studies.sweep.records import Row, TextLengths
from pcabench.studies.sweep.spectrum import Spectrum, describe_spectrum


def grid_of(
    asked: tuple[int, ...] | None,
    keep: tuple[int, ...],
    validation: Validation,
    data: Dataset,
    most: int | None,
) -> tuple[list[int], list[str]]:
    """`keep` holds the count to save, if the user named one."""
    rank, width, dims = validation.rank, validation.width, data.X.shape[1]
    # Neighbours need the mean's direction too.
    useful = rank if (sparse := is_sparse(data.X)) else min(rank + (data.codes is None), width)
    grid = rule.default_grid(useful, width) if asked is None else asked
    kept = sorted({k for k in (*grid, *keep) if k <= useful} | {width})
    if beyond := set(keep) - {*kept, dims}:
        raise InputError(f"Cannot keep {max(beyond):,} components: the rows have {useful:,}.")
    notes = []
    if sparse:
        more = " --components can ask for more." * (asked is None and rank == most)
        notes.append(
            f"The rows stay sparse: components stop at {rank:,}, and full width is the rows as "
            f"they are.{more}"
        )
    elif width < dims:
        notes.append(f"The grid stops at {width}, the rank of the training rows.")
    elif rank < dims:
        notes.append(f"The numerical rank is {rank}: further components hold only rounding error.")
    if left_out := [str(k) for k in asked or () if k not in kept]:
        notes.append(f"Left out, as beyond the rank: k={', '.join(left_out)}.")
    return kept, notes


def table_of(
    decision: rule.Decision,
    evidence: ClassifierEvidence | RecallEvidence,
    errors: HostArray,
    data: Dataset,
    validation: Validation,
) -> tuple[Row, ...]:
    dims, itemsize = data.X.shape[1], score_dtype(data.X.dtype).itemsize
    entries = sum(len(fold.held_out) * fold.fitted.axes.shape[1] for fold in validation.folds)
    return tuple(
        Row(
            k=k,
            variance=float(1 - errors[k] / errors[0]) if errors[0] else 1.0,
            rmse=math.sqrt(errors[k] / entries),
            bytes=row_bytes(data.X) if k == dims else k * itemsize,
            loss=loss.value,
            loss_bound=loss.bound,
            **evidence.columns(k),
        )
        for k, loss in decision.losses.items()
    )


def row_bytes(X: Array) -> int:
    if not is_sparse(X):
        return X.shape[1] * X.dtype.itemsize
    return round((X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / X.shape[0])


def spectrum_of(
    fitted: Decomposition, errors: HostArray, validation: Validation, data: Dataset
) -> Spectrum:
    if not is_sparse(data.X):
        return describe_spectrum(fitted, errors)
    found = describe_spectrum(fitted, errors[: validation.rank + 1])
    kept = 100 * sum(found.variances) / found.total_variance
    return replace(found, needed={p: k for p, k in found.needed.items() if int(p) <= kept})


def text_lengths(texts: HostArray) -> TextLengths:
    words = np.array([len(str(text).split()) for text in texts])
    return TextLengths(float(words.mean()), float(words.std()), int(words.max()))
