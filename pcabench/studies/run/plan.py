"""Settle the one problem that every cell of a run solves: rows, test set, sizes and C."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from pcabench.backends.registry import get_backend
from pcabench.data.checks import checked_dtype
from pcabench.data.dataset import DataIdentity, Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.data.splits import nested_order, stratified
from pcabench.data.synthetic import synthetic
from pcabench.errors import InputError
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import BackendInfo, Cell, Reducer, Run, RunSettings, Settings
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import need_memory, spare_bytes
from pcabench.selection.penalty import PenaltySearch, fixed_C
from pcabench.selection.prepared import Prepared, Using, prepare
from pcabench.selection.sparse_folds import Folds
from pcabench.studies.arguments import check_width, counts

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


@dataclass(frozen=True)
class Plan:
    """The problem, and the grid of sizes and component counts to solve it at."""

    problem: RunProblem
    data: DataIdentity
    rows: tuple[int, ...]
    components: tuple[int, ...]
    reducer: Literal["pca", "svd"]
    C_chosen: bool
    seed: int
    notes: tuple[str, ...]

    def blank_run(self, how: RunSettings, backends: tuple[BackendInfo, ...] = ()) -> Run:
        """A record without cells, whose settings are `how` with this problem filled in."""
        settings = replace(
            how,
            rows=self.rows,
            components=self.components,
            reducer=self.reducer,
            C=self.problem.C,
            C_chosen=self.C_chosen,
            test_rows=len(self.problem.test),
            seed=self.seed,
            baseline=how.baseline and self.problem.codes is not None,
        )
        return Run.begin(settings, self.data, backends, self.notes)


def build_problem(
    data: Any = None,
    labels: Any = None,
    *,
    using: Using = None,
    split: Any = None,
    groups: Any = None,
    rows: Iterable[int] | int | None = None,
    components: Iterable[int] | int | None = None,
    reducer: Literal["pca", "svd"] = "pca",
    C: float | Literal["auto"] = "auto",
    dims: int | None = None,
    classes: int | None = None,
    dtype: str | None = None,
    seed: int = 0,
) -> Plan:
    """Load or make the data, split it and choose C. The arguments are those of `run`."""
    if reducer not in ("pca", "svd"):
        raise InputError(f"The reducer must be pca or svd, not {reducer!r}.")
    row_counts = None if rows is None else counts(rows, "rows", 2)
    widths = None if components is None else counts(components, "components", 1)

    notes: tuple[str, ...] = ()
    if data is None or (isinstance(data, str) and data == "synthetic"):
        if any(given is not None for given in (labels, split, groups)):
            raise InputError(
                "Labels, a split or groups were given, but no vectors to go with them."
            )
        if using is not None:
            raise InputError("--using makes features from texts, but none were given.")
        row_counts = row_counts or SYNTHETIC_ROWS
        shape = 768 if dims is None else dims, 3 if classes is None else classes
        dataset, problem = synthetic_problem(
            row_counts[-1], *shape, dtype or "float32", seed, fixed_C(C)
        )
    else:
        if dims is not None or classes is not None:
            raise InputError("dims and classes describe synthetic data, and cannot change yours.")
        penalty = fixed_C(C)
        prepared = prepare(data, labels, using, seed, split=split, groups=groups, dtype=dtype)
        dataset, (problem, notes) = prepared.data, data_problem(prepared, penalty)
        notes = dataset.notes + notes
        if using is not None and (step := dataset.text_step):
            dataset = replace(dataset, name=f"{dataset.name} ({PurePath(step.name).name})")
            notes += ("All configurations share these features. Making them is not timed.",)
    row_counts = sizes(row_counts, problem)
    widths = component_counts(widths, row_counts[-1], problem.X.shape[1])
    if streamed := [size for size in row_counts if size > problem.held_rows]:
        notes += (
            f"From {streamed[0]:,} rows on, the data is not held in memory, and the times include "
            "reading it from disk.",
        )
    chosen = problem.C is not None and C == "auto"
    return Plan(problem, identity(dataset), row_counts, widths, reducer, chosen, int(seed), notes)


def synthetic_problem(
    most_rows: int, dims: int, classes: int, dtype: str, seed: int, C: float | None
) -> tuple[Dataset, RunProblem]:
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
    return data, _problem(Prepared(data, seed), order, test, C)


def identity(data: Dataset) -> DataIdentity:
    """A recipe without a row count names an endless stream, however much of it was drawn."""
    found = data.identity()
    if data.recipe and "rows" not in data.recipe:
        stream = Dataset(data.X[:1], recipe=data.recipe)
        return replace(found, fingerprint=stream.identity().fingerprint)
    # A file's name need not be valid Unicode, and a chart or a CSV must be.
    return replace(found, name=found.name.encode(errors="backslashreplace").decode())


def data_problem(prepared: Prepared, C: float | None) -> tuple[RunProblem, tuple[str, ...]]:
    data, rng = prepared.data, np.random.default_rng(prepared.seed)
    if data.codes is None:
        return _problem(prepared, rng.permutation(data.X.shape[0]), np.arange(0), C), ()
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
        test = stratified(test, data.codes, _MOST_TEST_ROWS, rng)
    return _problem(prepared, order, test, C), notes


def _strata(data: Dataset) -> HostArray:
    return np.zeros(len(data.X), np.int32) if data.codes is None else data.codes


def _problem(prepared: Prepared, order: HostArray, test: HostArray, C: float | None) -> RunProblem:
    data, held = prepared.data, math.inf
    if isinstance(data.X, DiskRows):
        held = _HELD_SHARE * spare_bytes() / (data.X.shape[1] * data.X.itemsize)
    if data.codes is None:
        return RunProblem(data.X, None, order, test, None, held)
    if C is None:  # on a stratified sample of the training rows, however many there are
        C = _best_C(prepared.sample(np.sort(order[:_ROWS_FOR_C])))
    return RunProblem(data.X, data.codes, order, test, C, held)


def _best_C(prepared: Prepared) -> float:
    """At full width, by our engine on the CPU. For sparse rows that needs hardly any components."""
    if len((splits := prepared.splits).folds[0][1]) >= _ENOUGH_TO_CHOOSE_C:
        prepared = replace(prepared, known_splits=replace(splits, folds=splits.folds[:1]))
    validation = Folds(prepared, get_backend("numpy"), asked=(8,)).validation()
    return PenaltySearch(validation).best(validation.width).C


def sizes(asked: tuple[int, ...] | None, problem: RunProblem) -> tuple[int, ...]:
    available = len(problem.order)
    classes = 1 if problem.codes is None else len(np.unique(problem.codes[problem.order]))
    if problem.codes is not None and classes < 2:
        raise InputError("The training rows all have the same label.")
    if available < 2:
        raise InputError("There is only one row, and a decomposition needs at least 2.")
    if asked is None:
        smaller = [int(float(f"{available / divisor:.1g}")) for divisor in (10, 3)]
        return (*(n for n in smaller if n >= max(300, 5 * classes)), available)
    if asked[-1] > available:
        held = problem.X.shape[0] - available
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
