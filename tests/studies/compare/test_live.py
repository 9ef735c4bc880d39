"""Real processes of real revisions. Their clock is made up, so no ruling depends on the machine."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import pcabench
from pcabench import InputError, compare
from pcabench.studies.compare import live

SMALL = {
    "backends": "numpy",
    "rows": 300,
    "dims": 8,
    "components": 2,
    "repeats": 1,
    "processes": 1,
}
CLOCK = """
import types
now = [0.0]
def _tick():
    now[0] += 0.1
    return now[0]
time = types.SimpleNamespace(**{**vars(time), "perf_counter": _tick})
"""
PLANT = """
from pcabench.measure import clock
_fit = NumpyBackend.fit_pca
def _planted(self, X, k, options):
    %s
    return _fit(self, X, k, options)
NumpyBackend.fit_pca = _planted
"""


def git(*arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *who, *arguments], text=True)


def append(file, code):
    with Path(file).open("a") as source:
        source.write(code)


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pcabench.__file__).parent, tmp_path / "code" / "pcabench", ignore=ignored)
    monkeypatch.chdir(tmp_path / "code")
    monkeypatch.setattr(live, "LEAST_PROCESSES", 1)
    append("pcabench/measure/clock.py", CLOCK)
    append("pcabench/backends/registry.py", "_BUILT_IN = {'numpy': _BUILT_IN['numpy']}\n")
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--message=base")


def plant(line):
    append("pcabench/backends/engine.py", PLANT % line)


def found(ruling, verdict):
    return {(c.cell.split(",")[0], c.metric) for c in ruling.checks if c.verdict == verdict}


def test_revisions_are_measured_without_touching_the_checkout(tmp_path):
    plant("clock.now[0] += 0.015")
    git("commit", "--all", "--message=slower")
    git("checkout", "--quiet", "HEAD~1")
    ruling = compare("HEAD", "@{-1}", **SMALL, out=tmp_path / "kept")
    [fit] = [check for check in ruling.checks if check.metric == "fit"]
    assert (fit.base, fit.head) == pytest.approx((0.1, 0.115))
    assert git("status", "--porcelain", "--untracked-files=no") == ""
    with pytest.raises(InputError, match="exists"):
        compare("HEAD", "HEAD", **SMALL, out=tmp_path / "kept")


def test_a_backend_that_only_base_knows_has_vanished():
    append("pcabench/backends/registry.py", "_BUILT_IN = {'old': _BUILT_IN['numpy']}\n")
    git("commit", "--all", "--message=one backend")
    append("pcabench/backends/registry.py", "_BUILT_IN = {}\n")
    ruling = compare("HEAD", ".", **{**SMALL, "backends": None})
    assert found(ruling, "worse") == {("old", "status")}


def test_each_environment_runs_its_own_code(tmp_path, monkeypatch):
    for name in ("old", "new"):
        venv.create(tmp_path / name, symlinks=True)
        [packages] = (tmp_path / name).glob("lib/*/site-packages")
        shutil.copytree("pcabench", packages / "pcabench")
        (packages / "libraries.pth").write_text("\n".join(p for p in sys.path if "-packages" in p))
        if name == "old":
            plant("X = X[::50]")
            append("pcabench/__init__.py", "__version__ = '9.9'\n")
    monkeypatch.setenv("PYTHONPATH", str(Path(pcabench.__file__).parents[1]))
    ruling = compare(tmp_path / "old", tmp_path / "new" / "bin" / "python", **SMALL)
    assert found(ruling, "worse") >= {("numpy", "variance shortfall"), ("numpy", "accuracy")}
    assert ruling.software == {"pcabench": (pcabench.__version__, "9.9")}


def test_sides_that_cannot_be_measured_are_refused(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    with pytest.raises(InputError, match=r"No module named 'pcabench'.*with pcabench installed"):
        compare(tmp_path / "bare", "HEAD")
    with pytest.raises(InputError, match="device chooses a GPU"):
        compare("HEAD", ".", **SMALL, device=0)
    append("pcabench/backends/engine.py", "NumpyBackend.modules = ('gone',)\n")
    with pytest.raises(InputError, match="numpy runs on neither side: gone is not installed"):
        compare(".", ".", **SMALL)
    git("rm", "-rfq", "pcabench")
    git("commit", "--message=another project")
    with pytest.raises(InputError, match="has no folder pcabench"):
        compare("HEAD", "HEAD~1")
