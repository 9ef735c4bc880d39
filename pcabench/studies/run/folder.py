"""Where a run is stored, and whether an earlier one there can be continued."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from pcabench.errors import InputError
from pcabench.io.locking import locked
from pcabench.io.outputs import check_outputs, name_stem, refuse_existing, remove, together
from pcabench.measure.records import Run
from pcabench.measure.store import RESULT_NAME, read_run, save_run

PAGE_NAME = "report.html"


def _conditions(run: Run) -> dict[str, Any]:
    """All that must be the same for cells to belong to one run."""
    named = [info for info in run.backends if info.name in run.settings.backends]
    return {
        "data": run.data.fingerprint,
        **asdict(run.settings),
        "machine": run.machine.cpu,
        "cores": run.machine.cores,
        "pcabench": run.pcabench,
        **{f"{info.name} set-up": {**info.versions, **info.facts} for info in named},
    }


def check_folder(folder: Path, inputs: Iterable[Path], *others: Path | None) -> None:
    """Results that are there already may be resumed, which `claimed` decides."""
    files = folder / RESULT_NAME, folder / PAGE_NAME
    check_outputs(*files, *others, folder=folder, inputs=inputs, overwrite=True)


def folder_under(parent: Path, fresh: Run) -> Path:
    """A folder named for the run: that of an unfinished one like it, or else a new one."""
    digest = hashlib.sha256(repr(_conditions(fresh)).encode()).hexdigest()[:6]
    stem = name_stem(fresh.data.name)
    folders = (parent / f"{stem}-{digest}{f'-{n}' * (n > 1)}" for n in count(1))
    return next(
        folder
        for folder in folders
        if not (folder / RESULT_NAME).exists() or not read_run(folder / RESULT_NAME).complete
    )


@contextmanager
def claimed(
    folder: Path, fresh: Run, overwrite: bool
) -> Iterator[tuple[Run, Callable[[Run], None]]]:
    """Lock the folder. Yield the run to go on with, the stored one or `fresh`, and how to save it.

    A run that is overwritten stays whole, with its page, until the first cell is saved.
    """
    result, page = folder / RESULT_NAME, folder / PAGE_NAME
    stale: list[Path] = []

    def save(run: Run) -> None:
        with together():
            save_run(run, result)
            while stale:
                remove(stale.pop())

    with locked(folder, f"Another run is writing to {folder}."):
        if overwrite or not result.exists():
            refuse_existing(page, overwrite=overwrite)
            stale += [page] * (result.exists() and page.exists())
            yield fresh, save
        else:
            yield _resumable(result, fresh), save


def _resumable(path: Path, fresh: Run) -> Run:
    stored = read_run(path)
    before, now = _conditions(stored), _conditions(fresh)
    for name, value in now.items():
        if before.get(name) != value:
            raise InputError(
                f"{path} holds a run with other settings ({name} was {before.get(name)}, and is "
                f"now {value}). Choose another --out, or pass --overwrite to start again."
            )
    return stored
