"""Write files so that a reader never sees half of one, and nothing is replaced unasked."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pcabench.errors import InputError


def refuse_existing(*paths: Path | None, overwrite: bool) -> None:
    for path in paths:
        if path is not None and path.is_dir():
            raise InputError(f"{path} is a folder, where a file should go.")
        if path is not None and path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another place, or pass --overwrite.")


def unused(path: Path) -> Path:
    """`path`, numbered if need be so that nothing is there yet."""
    numbered = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(candidate for candidate in numbered if not candidate.exists())


def name_stem(name: str) -> str:
    """A data set's name, fit to be part of a folder's."""
    return re.sub(r"[^\w.-]+", "-", Path(name).stem).strip("-.")[:60]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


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
