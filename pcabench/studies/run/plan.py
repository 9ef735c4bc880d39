"""Settle the one problem that every cell of a run solves: rows, test set, sizes and C."""

import math
from dataclasses import replace

import numpy as np

from pcabench.backends.registry import get_backend
from pcabench.data.checks import checked_dtype
from pcabench.data.dataset import DataIdentity, Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.data.splits import nested_order
from pcabench.data.synthetic import synthetic
from pcabench.errors import InputError
from pcabench.measure.judge import Exam
from pcabench.measure.records import Cell, Reducer, RunSettings, Settings
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import need_memory, spare_bytes
from pcabench.selection.penalty import PenaltySearch
from pcabench.selection.prepared import Prepared
from pcabench.selection.sparse_folds import Folds
from pcabench.studies.arguments import check_width

SYNTHETIC_ROWS = (2_000, 6_000, 20_000)
_SYNTHETIC_TEST_ROWS = 5_000
_SYNTHETIC_CHUNK = 1_000
# Of the memory to spare, for the training rows and again for the test rows.
_HELD_SHARE = 0.3
# These resolve a third of a point. More would only make predicting the costliest stage.
_MOST_TEST_ROWS = 100_000
# The search for C samples so many rows, and stops at one fold if that holds out about a fifth.
_ROWS_FOR_C, _ENOUGH_TO_CHOOSE_C = 20_000, 3_800
_DEFAULT_COMPONENTS = (16, 64, 256)


def synthetic_exam(
    most_rows: int, dims: int, classes: int, dtype: str, seed: int, C: float | None
) -> tuple[Dataset, Exam]:
    """Test rows first, then training rows, stratified a chunk at a time.

    No part depends on `most_rows`, so runs of different sizes can share a chart.
    """
    chunks = -(-max(most_rows, _ROWS_FOR_C if classes else 0) // _SYNTHETIC_CHUNK)
    rows = _SYNTHETIC_TEST_ROWS + chunks * _SYNTHETIC_CHUNK
    needed = rows * dims * np.dtype(checked_dtype(dtype)).itemsize
    need_memory(needed, f"Making {rows:,} x {dims:,} synthetic values")
    data = synthetic(rows, dims, classes, dtype, seed)
    data = replace(data, recipe={key: value for key, value in data.recipe.items() if key != "rows"})
    rng, codes = np.random.default_rng(seed), _strata(data)
    starts = range(_SYNTHETIC_TEST_ROWS, len(codes), _SYNTHETIC_CHUNK)
    order = np.concatenate(
        [at + nested_order(codes[at : at + _SYNTHETIC_CHUNK], rng) for at in starts]
    )
    test = np.arange(_SYNTHETIC_TEST_ROWS if classes else 0)
    return data, _exam(Prepared(data, seed), order, test, C)


def identity(data: Dataset) -> DataIdentity:
    """A recipe without a row count names an endless stream, however much of it was drawn."""
    found = data.identity()
    if data.recipe and "rows" not in data.recipe:
        stream = Dataset(data.X[:1], recipe=data.recipe)
        return replace(found, fingerprint=stream.identity().fingerprint)
    # A file's name need not be valid Unicode, and a chart or a CSV must be.
    return replace(found, name=found.name.encode(errors="backslashreplace").decode())


def data_exam(prepared: Prepared, C: float | None) -> tuple[Exam, tuple[str, ...]]:
    data, rng = prepared.data, np.random.default_rng(prepared.seed)
    if data.codes is None:
        return _exam(prepared, rng.permutation(data.X.shape[0]), np.arange(0), C), ()
    splits = prepared.splits
    test, notes = splits.test, splits.notes
    if not len(test) and splits.own_validation:
        test = splits.folds[0][1]
        notes += ("Accuracy is measured on the validation rows, which have no say in C.",)
    elif not len(test):
        cause = (
            "There are no test rows: the split has no labelled ones, or the classes are too small."
        )
        raise InputError(" ".join([cause, *notes]))
    elif C is None and (splits.own_validation or len(splits.training) <= _ROWS_FOR_C):
        C = _best_C(prepared)
    order = splits.training[nested_order(data.codes[splits.training], rng)]
    if data.split is None and len(test) > _MOST_TEST_ROWS:
        notes += (f"Accuracy is measured on {_MOST_TEST_ROWS:,} of {len(test):,} held-out rows.",)
        test = np.sort(test[nested_order(data.codes[test], rng)[:_MOST_TEST_ROWS]])
    return _exam(prepared, order, test, C), notes


def _strata(data: Dataset) -> HostArray:
    return np.zeros(len(data.X), np.int32) if data.codes is None else data.codes


def _exam(prepared: Prepared, order: HostArray, test: HostArray, C: float | None) -> Exam:
    data, held = prepared.data, math.inf
    if isinstance(data.X, DiskRows):
        held = _HELD_SHARE * spare_bytes() / (data.X.shape[1] * data.X.itemsize)
    if data.codes is None:
        return Exam(data.X, None, order, test, None, held)
    if C is None:  # on a stratified sample of the training rows, however many there are
        C = _best_C(prepared.sample(np.sort(order[:_ROWS_FOR_C])))
    return Exam(data.X, data.codes, order, test, C, held)


def _best_C(prepared: Prepared) -> float:
    """At full width, by our engine on the CPU. For sparse rows that needs hardly any components."""
    if len((splits := prepared.splits).folds[0][1]) >= _ENOUGH_TO_CHOOSE_C:
        prepared = replace(prepared, known_splits=replace(splits, folds=splits.folds[:1]))
    validation = Folds(prepared, get_backend("numpy"), asked=(8,)).validation()
    return PenaltySearch(validation).best(validation.width).C


def sizes(asked: tuple[int, ...] | None, exam: Exam) -> tuple[int, ...]:
    available = len(exam.order)
    classes = 1 if exam.codes is None else len(np.unique(exam.codes[exam.order]))
    if exam.codes is not None and classes < 2:
        raise InputError("The training rows all have the same label.")
    if available < 2:
        raise InputError("There is only one row, and a decomposition needs at least 2.")
    if asked is None:
        smaller = [int(float(f"{available / divisor:.1g}")) for divisor in (10, 3)]
        return (*(n for n in smaller if n >= max(300, 5 * classes)), available)
    if asked[-1] > available:
        held = exam.X.shape[0] - available
        rest = f" to train on; the other {held:,} are held out" * bool(held)
        raise InputError(f"{asked[-1]:,} rows were asked for, but there are {available:,}{rest}.")
    if asked[0] < classes:
        raise InputError(f"{asked[0]:,} rows cannot cover {classes:,} classes.")
    return asked


def component_counts(asked: tuple[int, ...] | None, rows: int, dims: int) -> tuple[int, ...]:
    if asked is None:
        most = min(rows - 1, dims)
        if most > _DEFAULT_COMPONENTS[-1]:
            return _DEFAULT_COMPONENTS
        return tuple(sorted({max(1, most // divisor) for divisor in (8, 4, 2)}))
    check_width(asked[-1], dims)
    return asked


def blank_cells(settings: RunSettings, dims: int) -> list[Cell]:
    """Every cell of the run, in the order of measuring."""
    widths: list[tuple[Reducer, int]] = [(settings.reducer, k) for k in settings.components]
    if settings.baseline:
        widths.append(("none", dims))
    kinds: list[Settings] = ["shipped", "tuned"] if settings.tune else ["shipped"]
    return [
        Cell(backend, kind, rows, reducer, k)
        for backend in settings.backends
        for rows in settings.rows
        for reducer, k in widths
        for kind in kinds
    ]
