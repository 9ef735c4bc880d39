import errno
import os
import subprocess
from itertools import count

import pytest

from pcabench.io.outputs import remove, together, unused, write_text
from tests.disk import contents, full_beyond, killed, python

USERS = {"notes.txt": b"mine", "plots/a.svg": b"mine too"}
OLD = {"model": b"old", "report": b"old", "stale": b"old", **USERS}
NEW = {"model": b"new", "report": b"new", "table": b"new", **USERS}
REPLACE = """
import sys
from pathlib import Path
from pcabench.io.outputs import remove, together, write_text

with together():
    for name in ("model", "report", "table"):
        write_text(Path(sys.argv[1], name), "new")
    remove(Path(sys.argv[1], "stale"))
    if sys.argv[2:]:
        input("written\\n")
"""


def filled(folder):
    for name, content in OLD.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def replace(folder, report="new"):
    with together():
        for name, text in {"model": "new", "report": report, "table": "new"}.items():
            write_text(folder / name, text)
        remove(folder / "stale")


def test_a_kill_at_any_step_leaves_the_old_folder_or_the_new(tmp_path):
    seen = []
    for step in count():
        folder = filled(tmp_path / str(step))
        inode, ended = folder.stat().st_ino, not killed(REPLACE, folder, folder, step=step)
        seen.append(left := contents(folder, hidden=False))
        assert left in (OLD, NEW)
        write_text(folder / "next", "")
        assert contents(folder) == {**left, "next": b""}
        assert not any(path.is_symlink() for path in folder.iterdir())
        assert folder.stat().st_ino == inode  # it may be a shell's working folder
        if ended:
            break
    assert seen == [OLD] * seen.count(OLD) + [NEW] * seen.count(NEW)
    assert min(seen.count(OLD), seen.count(NEW)) > 3


def test_a_full_disk_changes_nothing_and_names_the_file(tmp_path):
    folder = filled(tmp_path / "old")
    for place in (folder, tmp_path / "deep/new"):
        with full_beyond(1000), pytest.raises(OSError, match="report could not be written: File"):
            replace(place, report="long" * 1000)
    assert contents(folder) == OLD
    assert list(tmp_path.iterdir()) == [folder]


def test_the_partial_files_of_a_live_process_are_left_alone(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with python(REPLACE, filled(tmp_path), "wait", **pipes) as writer:
        writer.stdout.readline()
        write_text(tmp_path / "model", "meanwhile")
        writer.communicate(b"\n")
    assert (writer.returncode, contents(tmp_path)) == (0, NEW)


def test_the_default_folder_of_a_killed_process_is_used_again(tmp_path):
    assert killed(REPLACE, tmp_path, folder := tmp_path / "sweep", events=("os.symlink",))
    assert contents(folder)
    assert unused(folder) == folder


@pytest.mark.parametrize("lacking", [["link"], ["link", "symlink"]])
def test_a_file_system_without_links_gets_the_same_files(tmp_path, monkeypatch, lacking):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    for name in lacking:
        monkeypatch.setattr(os, name, refuse)
    replace(filled(tmp_path))
    assert contents(tmp_path) == NEW
