"""Write files so that a reader never sees half of one, and nothing is replaced unasked."""

import os
from collections.abc import Iterator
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
