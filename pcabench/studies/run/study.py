"""Measure backends x data set sizes x component counts."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from numbers import Integral
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal

from pcabench import __version__
from pcabench.backends.registry import backend_names
from pcabench.data.dataset import Dataset
from pcabench.errors import InputError, UnavailableError
from pcabench.measure.cells import CellRunner
from pcabench.measure.installation import HERE
from pcabench.measure.judge import Exam, Judge
from pcabench.measure.machine import describe_machine
from pcabench.measure.probe import probe
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings
from pcabench.measure.rounds import Rounds
from pcabench.measure.store import RESULT_NAME
from pcabench.runtime.threads import cpu_count, own_threads
from pcabench.selection.penalty import fixed_C
from pcabench.selection.prepared import Using, prepare
from pcabench.studies.arguments import counts
from pcabench.studies.backends import how_to_install
from pcabench.studies.inputs import input_files
from pcabench.studies.run import plan
from pcabench.studies.run.folder import check_folder, claimed, folder_under
from pcabench.studies.run.forecast import Forecast

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Progress:
    """Sent after each cell, and then, without one, after each of the further processes."""

    cell: Cell | None
    done: int
    total: int
    seconds_left: float


@dataclass(frozen=True)
class RunResult:
    record: Run
    path: Path | None
    """The result file, if one was written."""
    resumed: int
    """How many cells came from an earlier, stored run."""

    @property
    def table(self) -> "pd.DataFrame":
        """A row per cell, as `read_results` gives."""
        from pcabench.measure.table import results_table

        return results_table([self.record])


def run(
    data: Any = None,
    labels: Any = None,
    *,
    using: Using = None,
    backends: Iterable[str] | str | None = None,
    rows: Iterable[int] | int | None = None,
    components: Iterable[int] | int | None = None,
    reducer: Literal["pca", "svd"] = "pca",
    C: float | Literal["auto"] = "auto",
    split: Any = None,
    groups: Any = None,
    dims: int | None = None,
    classes: int | None = None,
    dtype: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: int | None = None,
    repeats: int = 5,
    processes: int = 0,
    timeout: float = 600.0,
    tune: bool = True,
    baseline: bool = True,
    out: str | os.PathLike[str] | None = None,
    under: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> RunResult:
    """Do what `pcabench run` does; the arguments are its options.

    `data` is anything that `load` takes, or None for synthetic data of `dims`, `classes` and
    `dtype`. Cells are saved as they end in the folder `out`, or in a folder named for the run
    inside `under`. With neither, nothing is written. With `using`, `data` holds texts.
    """
    check_numbers(seed, threads, device, repeats, timeout, processes)
    names = chosen_backends(backends, backend_names())
    inputs = input_files(data, {"labels": labels, "split": split, "groups": groups}, using)
    if out is not None:
        check_folder(Path(out), inputs)
    problem = rows, components, reducer, C, dims, classes, dtype, seed
    dataset, exam, sizes, widths, notes = pose(data, labels, split, groups, *problem, using)

    found = probe(names or backend_names(), device)
    _need_one(found, device)
    with own_threads() as allowed:
        settings = RunSettings(
            backends=tuple(names or (info.name for info in found if info.state != "missing")),
            rows=sizes,
            components=widths,
            reducer=reducer,
            C=exam.C,
            C_chosen=exam.C is not None and C == "auto",
            test_rows=len(exam.test),
            seed=int(seed),
            threads=min(int(threads or allowed), cpu_count()),
            gpu=device,
            repeats=int(repeats),
            timeout=float(timeout),
            tune=bool(tune),
            baseline=bool(baseline) and exam.codes is not None,
            processes=int(processes),
        )
    created = datetime.now(UTC).isoformat(timespec="seconds")
    fresh = Run(
        __version__, created, settings, plan.identity(dataset), describe_machine(), found, notes
    )

    folder = Path(out) if out is not None else None
    if folder is None and under is not None:
        folder = folder_under(Path(under), fresh)
        check_folder(folder, inputs)
    if folder is None:
        return RunResult(_measure(fresh, exam, lambda _: None, progress), None, 0)
    with claimed(folder, fresh, overwrite) as (begun, save):
        record = _measure(begun, exam, save, progress)
        return RunResult(record, folder / RESULT_NAME, len(begun.cells))


def pose(
    data: Any,
    labels: Any,
    split: Any,
    groups: Any,
    rows: Iterable[int] | int | None,
    components: Iterable[int] | int | None,
    reducer: str,
    C: float | Literal["auto"],
    dims: int | None,
    classes: int | None,
    dtype: str | None,
    seed: int,
    using: Using = None,
) -> tuple[Dataset, Exam, tuple[int, ...], tuple[int, ...], tuple[str, ...]]:
    """The data, the problem, the sizes, the component counts, and notes on the split."""
    if reducer not in ("pca", "svd"):
        raise InputError(f"The reducer must be pca or svd, not {reducer!r}.")
    sizes = None if rows is None else counts(rows, "rows", 2)
    widths = None if components is None else counts(components, "components", 1)

    notes: tuple[str, ...] = ()
    if data is None or (isinstance(data, str) and data == "synthetic"):
        if any(given is not None for given in (labels, split, groups)):
            raise InputError(
                "Labels, a split or groups were given, but no vectors to go with them."
            )
        if using is not None:
            raise InputError("--using makes features from texts, but none were given.")
        sizes = sizes or plan.SYNTHETIC_ROWS
        shape = 768 if dims is None else dims, 3 if classes is None else classes
        dataset, exam = plan.synthetic_exam(sizes[-1], *shape, dtype or "float32", seed, fixed_C(C))
    else:
        if dims is not None or classes is not None:
            raise InputError("dims and classes describe synthetic data, and cannot change yours.")
        penalty = fixed_C(C)
        prepared = prepare(data, labels, using, seed, split=split, groups=groups, dtype=dtype)
        dataset, (exam, notes) = prepared.data, plan.data_exam(prepared, penalty)
        notes = dataset.notes + notes
        if using is not None and (step := dataset.text_step):
            dataset = replace(dataset, name=f"{dataset.name} ({PurePath(step.name).name})")
            notes += ("All cells share these features, and making them is in no cell's time.",)
    sizes = plan.sizes(sizes, exam)
    widths = plan.component_counts(widths, sizes[-1], exam.X.shape[1])
    if streamed := [size for size in sizes if size > exam.held_rows]:
        notes += (
            f"From {streamed[0]:,} rows on, the data is not held in memory, and the times include "
            "reading it from disk.",
        )
    return dataset, exam, sizes, widths, notes


def check_numbers(
    seed: int, threads: int | None, device: int | None, repeats: int, timeout: float, processes: int
) -> None:
    limits = {
        "seed": (seed, 0),
        "threads": (threads, 1),
        "device": (device, 0),
        "repeats": (repeats, 1),
        "processes": (processes, 0),
    }
    for name, (value, least) in limits.items():
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value}.")
    if not 0 < timeout < math.inf:
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout}.")


def chosen_backends(backends: Iterable[str] | str | None, known: list[str]) -> list[str]:
    if backends is None:
        return []
    given = backends.split(",") if isinstance(backends, str) else backends
    names = list(dict.fromkeys(name.strip() for name in given))
    for name in names or [""]:
        if name not in known:
            raise InputError(f"There is no backend {name!r}. Choose from {', '.join(known)}.")
    return names


def _need_one(found: tuple[BackendInfo, ...], device: int | None) -> None:
    if device is not None:  # whoever names a GPU is not served by the CPU alone
        found = tuple(info for info in found if info.device == "gpu")
        if not found:
            raise InputError("device chooses a GPU, and none of these backends runs on one.")
    if not any(info.state == "available" for info in found):
        raise UnavailableError(
            " ".join(
                f"{info.name} cannot run here: {info.reason}."
                + (f" Install it with: {cure}." if (cure := how_to_install(info)) else "")
                for info in found
            )
        )


def _measure(
    record: Run,
    exam: Exam,
    save: Callable[[Run], None],
    progress: Callable[[Progress], None] | None,
) -> Run:
    planned = plan.blank_cells(record.settings, record.data.dims)
    stored = {cell.key for cell in record.cells}
    todo = [cell for cell in planned if cell.key not in stored]
    infos = {info.name: info for info in record.backends}
    judge, forecast = Judge(exam), Forecast(todo)
    rounds = record.settings.processes

    def keep(cell: Cell) -> None:
        nonlocal record
        record = replace(record, cells=(*record.cells, cell))
        record = replace(record, complete=len(record.cells) == len(planned) and not rounds)
        save(record)
        if progress is not None:
            progress(Progress(cell, len(record.cells), len(planned), forecast.after(cell)))

    for name, cells in groupby(todo, lambda cell: cell.backend):
        if infos[name].state == "available":
            with CellRunner(name, exam, judge, record.settings) as runner:
                for cell in cells:
                    keep(runner.measure(cell))
        else:
            for cell in cells:
                broken = infos[name].state == "broken"
                keep(
                    replace(
                        cell,
                        status="crashed" if broken else "unavailable",
                        detail=infos[name].reason,
                    )
                )
    again = Rounds(exam, judge, record.settings, [HERE])
    for number in range(1, 1 if record.complete else rounds + 1):
        began = time.monotonic()
        [cells_now] = again.top_up([record.cells], number)
        record = replace(record, cells=cells_now, complete=number == rounds)
        save(record)
        if progress is not None:
            progress(Progress(None, number, rounds, (rounds - number) * (time.monotonic() - began)))
    return record
