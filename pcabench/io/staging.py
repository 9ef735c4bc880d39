"""Change several files of one folder in a single step, and leave its other files alone.

New files are written in a hidden folder there, which its process keeps locked:

    .pcabench-1f3a9c.part/  lock  new/0  new/1  old/0  old/1  current -> old

Each file first becomes a link to its place in `current`, which changes no content. Pointing
`current` at `new` is the one step. Then the files take the places of the links, whichever way
`current` points. So a failure, and the next process after a kill, need only do that last part.
"""

import errno
import os
import secrets
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

_NAME = ".pcabench-{}.part"
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)
_ATTEMPTS = 8


class Staging:
    """The next state of some files in `folder`, which is made if need be."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._numbers = folder, count()
        self._made = [each for each in (folder, *folder.parents) if not each.exists()]
        self.planned: dict[str, Path] = {}
        """The scratch path for each name. Where nothing was written, the file is removed."""
        clear_leftovers(folder)
        self._path, self._lock = _new_staging(folder)

    def scratch(self) -> Path:
        """Without a suffix, so that no search for results or shards finds it."""
        return self._path / "new" / str(next(self._numbers))

    def commit(self) -> None:
        if len(self.planned) > 1 and self._can_link():
            self._switch()
            return
        for name, scratch in self.planned.items():
            if len(self.planned) > 1 or not scratch.exists():  # never an old file beside a new
                (self._folder / name).unlink(missing_ok=True)
        for name, scratch in self.planned.items():
            if scratch.exists():
                scratch.replace(self._folder / name)

    def close(self) -> None:
        _dissolve(self._path, self._lock)
        with suppress(OSError):  # these go only if they are empty
            for made in self._made:
                made.rmdir()

    def _can_link(self) -> bool:
        try:
            self._link(self._path / "current", "old")
        except OSError as error:
            if error.errno in _NO_LINKS:
                return False
            raise
        return True

    def _switch(self) -> None:
        (old := self._path / "old").mkdir()
        for name, scratch in self.planned.items():
            if (file := self._folder / name).exists():
                try:
                    (old / scratch.name).hardlink_to(file.resolve())
                except OSError:  # another user's file, or one on another device
                    shutil.copy2(file, old / scratch.name)
            self._link(file, f"{self._path.name}/current/{scratch.name}")
        self._link(self._path / "current", "new")

    def _link(self, path: Path, target: str) -> None:
        (link := self._path / "link").symlink_to(target)
        link.replace(path)


def clear_leftovers(folder: Path) -> bool:
    """Finish what killed processes of this user left in `folder`, and say if there was any."""
    found = False
    for path in list(folder.glob(_NAME.format("*"))):
        with suppress(OSError):  # it is in use, or not ours to clear
            if not path.is_symlink() and path.stat().st_uid == os.getuid():
                _dissolve(path, _locked(path, optional=False))
                found = True
    return found


def _new_staging(folder: Path) -> tuple[Path, int]:
    for _ in range(_ATTEMPTS):
        # Until it is locked, another process may take it for a leftover.
        with suppress(BlockingIOError, FileNotFoundError):
            folder.mkdir(parents=True, exist_ok=True)
            (path := folder / _NAME.format(secrets.token_hex(6))).mkdir()
            (path / "new").mkdir()
            return path, _locked(path, optional=True)
    raise OSError(f"{folder} keeps being changed by another process")


def _locked(staging: Path, *, optional: bool) -> int:
    """A handle that holds the lock, unless that is `optional` and the file system has none."""
    import fcntl  # Windows has none, and can still read a model

    handle = os.open(staging / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError) or not optional:
                raise
        (staging / "lock").stat()  # whoever held it before has removed it, if anyone did
    except BaseException:
        os.close(handle)
        raise
    return handle


def _dissolve(staging: Path, lock: int) -> None:
    """Put the files in the places of their links, and remove the rest."""
    try:
        for link in list(staging.parent.iterdir()) if (staging / "current").is_symlink() else ():
            if link.is_symlink() and link.readlink().parent == Path(staging.name, "current"):
                if (file := link.parent / link.readlink()).exists():
                    file.replace(link)
                else:
                    link.unlink()
        shutil.rmtree(staging, ignore_errors=True)
    finally:
        os.close(lock)
    with suppress(OSError):  # NFS keeps a file for as long as it is open
        staging.rmdir()
