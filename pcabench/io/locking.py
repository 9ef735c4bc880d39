"""Keep a second process out of a folder that is being written. This needs POSIX."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcabench.errors import InputError


@contextmanager
def locked(folder: Path, busy: str) -> Iterator[None]:
    """Make the folder and hold it. `busy` is the message if another process does."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(busy) from None
        yield
    finally:
        os.close(handle)
