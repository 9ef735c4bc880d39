"""Measure backends x data set sizes x component counts."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pcabench.backends.registry import backend_names
from pcabench.errors import InputError, UnavailableError
from pcabench.measure.cells import CellRunner
from pcabench.measure.installation import HERE
from pcabench.measure.probe import probe
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings, Status
from pcabench.measure.rounds import Rounds
from pcabench.measure.scorer import Scorer
from pcabench.measure.store import RESULT_NAME
from pcabench.measure.turns import take_turns
from pcabench.runtime.threads import cpu_count, own_threads
from pcabench.selection.prepared import Using
from pcabench.studies.backends import how_to_install
from pcabench.studies.inputs import input_files
from pcabench.studies.run import plan
from pcabench.studies.run.arguments import check_numbers, chosen_backends
from pcabench.studies.run.folder import check_folder, claimed, folder_under
from pcabench.studies.run.forecast import Forecast
from pcabench.studies.run.schedule import schedule

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Progress:
    """Sent for each cell when its group ends, and then, without one, after each further process."""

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
    check_numbers(
        seed=seed,
        threads=threads,
        device=device,
        repeats=repeats,
        processes=processes,
        timeout=timeout,
    )
    names = chosen_backends(backends, backend_names())
    inputs = input_files(data, {"labels": labels, "split": split, "groups": groups}, using)
    if out is not None:
        check_folder(Path(out), inputs)
    planned = plan.build_problem(
        data,
        labels,
        using=using,
        split=split,
        groups=groups,
        rows=rows,
        components=components,
        reducer=reducer,
        C=C,
        dims=dims,
        classes=classes,
        dtype=dtype,
        seed=seed,
    )
    found = probe(names or backend_names(), device, threads and min(int(threads), cpu_count()))
    _need_one(found, device)
    with own_threads() as allowed:
        settings = RunSettings.for_workers(
            min(int(threads or allowed), cpu_count()),
            device,
            float(timeout),
            backends=tuple(names or (info.name for info in found if info.state != "missing")),
            repeats=int(repeats),
            tune=bool(tune),
            baseline=bool(baseline),
            processes=int(processes),
        )
    fresh, problem = planned.blank_run(settings, found), planned.problem

    folder = Path(out) if out is not None else None
    if folder is None and under is not None:
        folder = folder_under(Path(under), fresh)
        check_folder(folder, inputs)
    if folder is None:
        return RunResult(_measure(fresh, problem, lambda _: None, progress), None, 0)
    with claimed(folder, fresh, overwrite) as (begun, save):
        record = _measure(begun, problem, save, progress)
        return RunResult(record, folder / RESULT_NAME, len(begun.cells))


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
    problem: RunProblem,
    save: Callable[[Run], None],
    progress: Callable[[Progress], None] | None,
) -> Run:
    settings, scorer, tell = record.settings, Scorer(problem), progress or (lambda _: None)
    planned = {cell.key: cell for cell in plan.blank_cells(settings, record.data.dims)}
    done, rounds = {cell.key: cell for cell in record.cells}, settings.processes
    todo = [cell for key, cell in planned.items() if key not in done]

    def keep(cell: Cell) -> None:
        nonlocal record
        done[cell.key] = cell
        cells, whole = tuple(done[key] for key in planned if key in done), len(done) == len(planned)
        record = replace(record, cells=cells, complete=whole and not rounds)
        save(record)

    infos, forecast = {info.name: info for info in record.backends}, Forecast()
    for cell in (cell for cell in todo if infos[cell.backend].state != "available"):
        status: Status = "crashed" if infos[cell.backend].state == "broken" else "unavailable"
        keep(replace(cell, status=status, detail=infos[cell.backend].reason))
        tell(Progress(done[cell.key], len(done), len(planned), 0))
    groups = deque(schedule([cell for cell in todo if cell.key not in done], problem, infos))
    with ExitStack() as stack:
        names = {cell.backend for group in groups for cell in group}
        runners = {name: stack.enter_context(CellRunner(name, scorer, settings)) for name in names}
        while groups:
            group, before = groups.popleft(), len(done)
            for name in names - (present := {cell.backend for cell in group}):
                runners[name].stop()
            turns = [runners[cell.backend].turns(cell) for cell in group]
            for place, cell in take_turns(turns, settings.threads):
                if cell.status == "out_of_memory" and len(present) > 1:
                    groups.append([group[place]])  # it may fit once it is alone
                else:
                    keep(replace(cell, group=before))
            left, ended = forecast.after(group, groups), [c.key for c in group if c.key in done]
            for count, key in enumerate(ended, before + 1):
                tell(Progress(done[key], count, len(planned), left))
    again = Rounds(scorer, settings, [HERE])
    for number in range(1, 1 if record.complete else rounds + 1):
        began = time.monotonic()
        [cells_now] = again.top_up([record.cells], number)
        record = replace(record, cells=cells_now, complete=number == rounds)
        save(record)
        tell(Progress(None, number, rounds, (rounds - number) * (time.monotonic() - began)))
    return record
