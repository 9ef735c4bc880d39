"""The measuring of `make gpu`: the cells of `run`, most valuable first, within one time limit."""

import os
import re
import time
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench.scripts.gpu_pairs import print_findings, save_pairs
from pcabench.errors import InputError, UnavailableError
from pcabench.io.outputs import unused
from pcabench.measure.cells import CellRunner
from pcabench.measure.probe import probe
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.measure.store import save_run
from pcabench.measure.worker import Worker
from pcabench.measure.workload import Choice, Job
from pcabench.report import words
from pcabench.report.run import text
from pcabench.runtime.threads import own_threads
from pcabench.studies.run import plan
from pcabench.studies.run.arguments import check_numbers

# Under PCABENCH_TEST_DATA: the vectors, the labels, and a C for them. Choosing one takes too long.
REAL_SETS = {
    "PhraseBank": ("phrasebank/bert.npy", "phrasebank/labels.txt", 1.0),
    "Banking77": ("banking77/minilm.parquet", None, 10.0),
}
NOT_REACHED = "not begun, since its share of the time was used up"
_REAL_COMPONENTS = 128
_SMALL_ROWS = 50_000
# Tall and wide rows take different solvers, and so different kernels.
_WARM_UP_ROWS, _WARM_UP_SHARE = (10_000, 300), 0.15
# A cell that is cut off costs a new worker, so none begins with less time than this.
_LEAST_SECONDS = 1.5
# It is tried again only with this many times as long.
_RETRY_FACTOR = 1.5
_NOTE = "Workers started side by side and warmed up, so the cold times are only rough."


@dataclass
class Sheet:
    """One data set's problem, and the file that its cells are saved in."""

    record: Run
    scorer: Scorer
    path: Path

    def keep(self, cell: Cell) -> None:
        cells = tuple(cell if old.key == cell.key else old for old in self.record.cells)
        self.record = replace(self.record, cells=cells)
        save_run(self.record, self.path)


Stage = tuple[float, Callable[[Cell, bool], bool]]
"""The most that it may take of the time left, and whether a synthetic or real cell is in it."""


def stages(most_rows: int, k: int, on_device: Collection[str]) -> list[Stage]:
    """In order of value. A cell that one stage does not finish is taken up by a later one."""

    def tuned(cell: Cell, synthetic: bool) -> bool:
        return synthetic and cell.settings == "tuned"

    def largest(cell: Cell, synthetic: bool) -> bool:
        wanted = cell.settings == "tuned" or cell.backend in on_device
        return synthetic and wanted and (cell.rows, cell.components) == (most_rows, k)

    return [
        (0.25, lambda c, s: tuned(c, s) and c.rows <= _SMALL_ROWS and c.components == k),
        (0.8, largest),
        (0.6, lambda c, s: not s and c.settings == "tuned"),
        (0.8, lambda c, s: tuned(c, s) and c.rows <= _SMALL_ROWS),
        (0.8, lambda c, s: tuned(c, s) and c.components == k),
        (0.8, lambda c, s: c.rows <= _SMALL_ROWS),
        (1.0, lambda c, s: True),
    ]


def measure(names: list[str], for_devices: list[str], options: Namespace) -> list[str]:
    """Save a result file for each data set, and print the findings. Returns what went wrong."""
    began = time.monotonic()
    check_numbers(timeout=options.seconds)
    infos = probe(names)
    folder = options.out / folder_name(infos, options.rehearse)
    wrong = {
        info.name: info.reason or "it finds no GPU"
        for info in infos
        if info.state != "available"
        or (info.name in for_devices and info.device == "cpu" and not options.rehearse)
    }
    failures = [f"{name} cannot run here: {reason}." for name, reason in wrong.items()]
    usable = tuple(name for name in names if name not in wrong)
    print(*failures, f"Measuring {', '.join(usable)} into {folder}", sep="\n", flush=True)

    with own_threads() as threads:
        settings = RunSettings.for_workers(
            threads, None, options.seconds, backends=usable, repeats=3, tune=True
        )

    def sheet(name: str, planned: plan.Plan) -> Sheet:
        data, notes = replace(planned.data, name=name), (*planned.notes, _NOTE)
        record = replace(planned, data=data, notes=notes).blank_run(settings, infos)
        cells = tuple(
            replace(cell, status="timeout", detail=NOT_REACHED)
            for cell in plan.blank_cells(record.settings, data.dims)
        )
        path = unused(folder / f"{record.created[:10]}-{name.lower()}.json")
        return Sheet(replace(record, cells=cells, complete=True), Scorer(planned.problem), path)

    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        schedule = Schedule(settings, options.dims, max(options.components), began)
        for runner in schedule.runners.values():
            stack.enter_context(runner)
        warming = pool.submit(schedule.warm_up, usable)
        grid = {"rows": options.rows, "components": options.components, "dims": options.dims}
        sheets = [sheet("synthetic", plan.build_problem(**grid))]
        real = os.environ.get("PCABENCH_TEST_DATA")
        for name, (vectors, labels, C) in REAL_SETS.items() if real else ():
            paths = Path(real or "", vectors), labels and Path(real or "", labels)
            try:
                planned = plan.build_problem(*paths, components=_REAL_COMPONENTS, C=C)
                sheets.append(sheet(name, replace(planned, rows=planned.rows[-1:])))
            except InputError as error:
                failures.append(f"{name} was left out: {error}")
        for each in sheets:
            save_run(each.record, each.path)
        warming.result()
        try:
            for stage in stages(max(options.rows), max(options.components), for_devices):
                schedule.run(stage, sheets)
                save_pairs(folder)
        finally:
            print_findings([sheet.record for sheet in sheets])
            print(f"Results: {folder}", flush=True)
    return failures + faults([c for sheet in sheets for c in sheet.record.cells], for_devices)


def folder_name(infos: Sequence[BackendInfo], rehearse: bool) -> str:
    card = next((info.facts["gpu"] for info in infos if "gpu" in info.facts), None)
    if card is None and not rehearse:
        reasons = "".join(f" {info.name}: {info.reason}." for info in infos if info.reason)
        raise UnavailableError(f"No backend finds a GPU.{reasons} --rehearse runs without one.")
    return re.sub(r"\W+", "-", (card or "CPU rehearsal").lower()).strip("-")


def faults(cells: Sequence[Cell], names: Collection[str]) -> list[str]:
    """Why these cells do not vouch for these backends. Slowness and loose defaults are findings."""
    own = [cell for cell in cells if cell.backend in names]
    found = [
        f"{cell.backend} at {cell.rows:,} rows, {cell.settings}: {cell.status} ({cell.detail})"
        for cell in own
        if cell.status not in ("ok", "unsupported", "timeout")
        and (cell.status, cell.settings) != ("missed_target", "shipped")
    ]
    idle = {cell.backend for cell in own} - {cell.backend for cell in own if cell.samples}
    return found + [f"{name} finished nothing." for name in sorted(idle)]


class Schedule:
    """Only one backend works at a time, and only for its share of the time that is left."""

    def __init__(self, settings: RunSettings, dims: int, k: int, began: float) -> None:
        self._began, self._seconds, self._k = began, settings.timeout, k
        self._given: dict[object, float] = {}
        self._toy = plan.synthetic_problem(_WARM_UP_ROWS[0], dims, 3, "float32", 0, 0.1)[1]
        self.runners = {
            name: CellRunner(name, Scorer(self._toy), settings) for name in settings.backends
        }

    def _left(self) -> float:
        return self._began + self._seconds - time.monotonic()

    def warm_up(self, names: Collection[str]) -> None:
        """Start workers side by side, since importing and compiling kernels take many seconds."""

        def untimed(cell: Cell, _: Job, worker: Worker) -> Cell:
            worker.call("timed_pass", Choice(), Choice())
            return cell

        def start(name: str) -> None:
            runner = self.runners[name]
            runner.deadline = time.monotonic() + min(_WARM_UP_SHARE * self._seconds, self._left())
            runner.switch_to(Scorer(self._toy))
            for rows in _WARM_UP_ROWS:
                blank = Cell(name, "shipped", rows, "pca", min(self._k, rows))
                if (cell := runner.attempt(blank, untimed)).status != "ok":
                    break
            self._say(f"{name}, warm-up: {cell.status} {cell.detail}")

        with ThreadPoolExecutor(len(self.runners)) as pool:
            list(pool.map(start, [name for name in names if not self.runners[name].started]))

    def run(self, stage: Stage, sheets: list[Sheet]) -> None:
        share, wanted = stage
        turns: dict[str, list[tuple[Sheet, Cell]]] = {name: [] for name in self.runners}
        for sheet in sheets:
            for cell in sheet.record.cells:
                if cell.status == "timeout" and wanted(cell, sheet.record.data.synthetic):
                    turns[cell.backend].append((sheet, cell))
        turns = {name: todo for name, todo in turns.items() if todo}
        if share * self._left() < _LEAST_SECONDS * len(turns):
            return
        self.warm_up(turns)
        end = time.monotonic() + share * self._left()
        for done, (name, todo) in enumerate(turns.items()):
            # Up to twice an equal share, since most backends leave much of theirs.
            seconds = (end - time.monotonic()) * 2 / (len(turns) - done + 1)
            self._turn(self.runners[name], todo, seconds)

    def _turn(self, runner: CellRunner, todo: list[tuple[Sheet, Cell]], seconds: float) -> None:
        runner.deadline, loaded, large = time.monotonic() + seconds, None, False
        todo.sort(key=lambda job: (job[1].rows, job[1].settings != "tuned"))
        for done, (sheet, cell) in enumerate(todo):
            if (left := runner.deadline - time.monotonic()) < _LEAST_SECONDS:
                break
            if left < _RETRY_FACTOR * self._given.get((sheet.path, cell.key), 0):
                continue
            self._given[sheet.path, cell.key] = left
            if sheet is not loaded:
                runner.switch_to((loaded := sheet).scorer)
            # Two stages are tuned, and the passes and the referee need more than those together.
            runner.patience = left / (len(todo) - done) / (8 if cell.rows > _SMALL_ROWS else 3)
            sheet.keep(cell := runner.measure(replace(cell, status="ok", detail="")))
            outcome = f"{cell.status} {cell.detail}"
            if cell.status == "ok":
                times = map(words.duration, (cell.seconds, cell.on_device_seconds))
                outcome = "{}, without transfers {}".format(*times)
            elif cell.status == "unsupported" and cell.samples:
                outcome = f"PCA fit alone {words.duration(cell.stage_seconds('fit'))}"
            what = f"{cell.backend}, {text.settings(cell)}, {sheet.record.data.name}"
            self._say(f"{what}, {cell.rows:,} rows, k={cell.components}: {outcome}")
            large = large or cell.rows > _SMALL_ROWS
        if large:  # its pool would keep the card's memory from the others
            runner.stop()

    def _say(self, line: str) -> None:
        print(f"[{self._seconds - self._left():3.0f} s] {line.strip()}\n", end="", flush=True)
