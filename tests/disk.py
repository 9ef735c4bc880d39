"""A disk that fills up, a process that is killed, and what a folder holds afterwards."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager

_KILLING = """
import os, signal, sys
left = {step}
def count(event, arguments):
    global left
    if event in {events} and {folder!r} in str(arguments) and (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
"""
CHANGES = ("open", "os.mkdir", "os.link", "os.symlink", "os.rename", "os.remove", "shutil.rmtree")


@contextmanager
def full_beyond(size):
    """No file of this process can grow beyond `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def python(code, *arguments, **settings):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        **settings,
    )


def killed(code, folder, *arguments, step=0, events=CHANGES):
    """Run `code`, and kill it after so many `events` in `folder`. False if it ended before."""
    hook = _KILLING.format(step=step, events=events, folder=str(folder))
    status = python(hook + code, *arguments).wait()
    assert status in (0, -9)
    return status == -9


def contents(folder, hidden=True):
    """Each file that a reader can open. Hidden folders count by their names."""
    found = {}
    for path in folder.rglob("*"):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            found |= {str(path.relative_to(folder)): path.read_bytes()} if path.is_file() else {}
        elif hidden:
            found[str(path.relative_to(folder))] = None
    return found
