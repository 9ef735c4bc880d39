"""Tell what an argument of `compare` names: results, an environment, a checkout or a revision."""

import os
import subprocess
import zipfile
from pathlib import Path

from pcabench.errors import InputError
from pcabench.measure.installation import OtherInstallation


def is_stored(given: str) -> bool:
    path = Path(given)
    return path.exists() and not (_interpreter(path) or _is_checkout(path))


def _interpreter(path: Path) -> Path | None:
    """The path keeps its links, since a virtual environment's Python is one."""
    python = path / "bin" / "python" if path.is_dir() else path
    named = python.name.startswith(("python", "pypy")) and python.suffix != ".json"
    return python.absolute() if named and os.access(python, os.X_OK) else None


def _is_checkout(path: Path) -> bool:
    return (path / "pcabench" / "__init__.py").is_file()


def commit_of(given: str) -> str:
    found = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{given}^{{commit}}")
    if found is None:
        raise InputError(f"{given} is neither a file, a folder nor a git revision here.")
    return found


def installation(given: str, scratch: Path) -> OtherInstallation:
    """A revision is unpacked into `scratch`, which leaves the repository as it is."""
    path = Path(given)
    if _is_checkout(path):
        return OtherInstallation(given, tree=path.resolve())
    if python := _interpreter(path):
        return OtherInstallation(given, python=str(python))
    commit, archive = commit_of(given), scratch / "tree.zip"
    top = _git("rev-parse", "--show-toplevel") or "."
    if _git("-C", top, "archive", f"--output={archive}", commit, "pcabench") is None:
        raise InputError(
            f"{given} has no folder pcabench. To compare revisions of another project, install "
            "each in an environment of its own, and name the environments."
        )
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(scratch)
    label = commit[:8] if commit.startswith(given) else f"{given} ({commit[:8]})"
    return OtherInstallation(label, tree=scratch.resolve())


def _git(*arguments: str) -> str | None:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=False)
    return None if done.returncode else done.stdout.strip()
