"""Where a run is stored, and whether an earlier one there can be continued."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from pcabench.data.files import name_stem, refuse_existing
from pcabench.data.locking import locked
from pcabench.errors import InputError
from pcabench.measure.records import Run
from pcabench.measure.store import RESULT_NAME, read_run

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
def claimed(folder: Path, fresh: Run, overwrite: bool) -> Iterator[Run]:
    """Lock the folder, and yield the run to go on with: the stored one, or `fresh`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, where a folder for the results should go.")
    with locked(folder, f"Another run is writing to {folder}."):
        if overwrite or not (folder / RESULT_NAME).exists():
            refuse_existing(folder / PAGE_NAME, overwrite=overwrite)
            (folder / PAGE_NAME).unlink(missing_ok=True)  # it would describe the run before
            yield fresh
        else:
            yield _resumable(folder / RESULT_NAME, fresh)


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
