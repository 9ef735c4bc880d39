"""Write files whole or not at all, never unasked over another, and never over an input."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count, permutations
from pathlib import Path

from pcabench.errors import InputError, WriteError
from pcabench.io.staging import Staging, clear_leftovers

_open: ContextVar[tuple[ExitStack, dict[Path, Staging]] | None] = ContextVar("open", default=None)


def check_outputs(
    *files: Path | None, inputs: Iterable[Path], overwrite: bool, folder: Path | None = None
) -> None:
    """Refuse `files`, and a `folder` of results, unless they can be written without a loss."""
    paths = [path for path in files if path is not None]
    if folder is not None and folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, where a folder should go.")
    _refuse_inputs([*([folder] if folder else []), *paths], inputs)
    for one, other in permutations(paths, 2):
        if _real(other).is_relative_to(_real(one)):
            raise InputError(f"{one} is named for two outputs. Each needs a file of its own.")
    for path in paths:
        nearest = next(parent for parent in path.parents or [path] if os.path.lexists(parent))
        if not nearest.is_dir():
            raise InputError(f"{path} cannot be written, since {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{path} cannot be written, since {nearest} is read-only.")
        clear_leftovers(path.parent)
    refuse_existing(*paths, overwrite=overwrite)


def _refuse_inputs(outputs: list[Path], inputs: Iterable[Path]) -> None:
    """Files are told apart by their inodes, which links and other spellings share."""
    taken = {inode: path for path in outputs if (inode := _inode(path))}
    for given in inputs if taken else ():
        if (inode := _inode(given)) is None:
            continue
        if output := taken.get(inode):
            how = "an input" if output == given else f"the same file as the input {given}"
            raise InputError(f"{output} is {how}. Choose another place for the output.")
        # A link to the input is held by one folder, and the input itself by another.
        for holder in {*_real(given).parents, *(_real(given.parent) / given.name).parents}:
            if (inode := _inode(holder)) in taken:
                raise InputError(
                    f"{taken[inode]} holds the input {given}. Choose another place for the output."
                )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        found = _real(path).stat()  # new/../x is x, though new is not there yet
    except OSError:
        return None
    return found.st_dev, found.st_ino


def refuse_existing(*paths: Path | None, overwrite: bool) -> None:
    for path in paths:
        if path is None or not _real(path).exists():
            continue
        if not _real(path).is_file():
            kind = "a folder" if _real(path).is_dir() else "a device or a pipe"
            raise InputError(f"{path} is {kind}, where a file should go.")
        if not overwrite:
            raise InputError(f"{path} exists. Choose another place, or pass --overwrite.")


def unused(path: Path) -> Path:
    """`path`, numbered if need be so that nothing is there yet."""
    numbered = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(filter(_is_free, numbered))


def _is_free(path: Path) -> bool:
    if clear_leftovers(path):
        with suppress(OSError):  # it goes if a killed process left nothing else there
            path.rmdir()
    return not os.path.lexists(path)


def name_stem(name: str) -> str:
    """A data set's name, fit to be part of a folder's."""
    return re.sub(r"[^\w.-]+", "-", Path(name).stem).strip("-.")[:60]


@contextmanager
def together() -> Iterator[None]:
    """Change no file until all that are written here are complete, then each folder's at once."""
    if _open.get() is not None:
        yield
        return
    folders: dict[Path, Staging] = {}
    with ExitStack() as stack:
        stack.callback(_open.reset, _open.set((stack, folders)))
        yield
        for folder, staging in folders.items():
            with naming(folder / min(staging.planned) if len(staging.planned) == 1 else folder):
                staging.commit()


def _staging(path: Path) -> Staging:
    state = _open.get()
    assert state is not None
    stack, folders = state
    if (folder := _real(path.parent)) not in folders:
        folders[folder] = Staging(folder)
        stack.callback(folders[folder].close)
    return folders[folder]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file could not be written, as the error of a full disk does not."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise WriteError(error.errno, cause, str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` once it is complete."""
    with together(), naming(path):
        yield (scratch := (staging := _staging(path)).scratch())
        for file in filter(Path.is_file, scratch.rglob("*")) if scratch.is_dir() else [scratch]:
            with file.open("rb") as written:
                os.fsync(written.fileno())
        staging.planned[path.name] = scratch


def remove(path: Path) -> None:
    """Within `together`, the file goes at the moment when the others come."""
    with together(), naming(path):
        staging = _staging(path)
        staging.planned[path.name] = staging.scratch()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?![+-]\d+(?:\.\d*)?\Z)")
"""Matches where a spreadsheet would begin to run text, unless it is only a signed number."""


def csv_line(values: Iterable[object]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    line = io.StringIO()
    csv.writer(line).writerow(FORMULA.sub("'", str(value)) for value in values)
    return line.getvalue().removesuffix("\r\n") + "\n"
