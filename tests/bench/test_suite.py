"""The suite under asv itself. CI also runs every benchmark once."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pcabench.backends.registry import get_backend
from pcabench.measure.asv_results import read_asv
from pcabench.studies.compare.stats import LEAST_PROCESSES
from pcabench.studies.run.plan import synthetic_problem

pytest.importorskip("asv", reason="the extra bench is not installed")

from bench import common, fits
from bench.scripts import suite

ROOT = Path(__file__).parents[2]
needs_no_gpu = pytest.mark.skipif(
    not get_backend("cupy").why_unavailable(), reason="CuPy runs here"
)


@pytest.fixture
def asv(tmp_path):
    shutil.copytree(ROOT / "bench", tmp_path / "bench")
    shared = tmp_path / "bench/common.py"
    shared.write_text(shared.read_text().replace(f"REPEAT = {common.ROUNDS},", "REPEAT = 2,"))
    shutil.copy(ROOT / "asv.conf.json", tmp_path)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], [*who, "commit", "--allow-empty", "--message=first"]):
        subprocess.run(["git", *step], cwd=tmp_path, check=True, capture_output=True)

    def run(pattern, *options):
        command = ["run", "--python=same", "--set-commit-hash=HEAD", "--bench", pattern, *options]
        paths = dict.fromkeys(("PYTHONPATH", "ASV_PYTHONPATH"), str(ROOT))
        environment = {**os.environ, **paths}
        return subprocess.call(
            [sys.executable, "-m", "asv", *command], cwd=tmp_path, env=environment
        )

    return run


def test_results_come_from_a_process_a_round_and_name_no_host_or_path(asv, tmp_path):
    pattern = r"Logistic.(time_train|track_host_memory|track_test_error)\('numpy', 8000, 64|pace"
    assert asv(pattern, "--record-samples") == 0
    [result] = read_asv(tmp_path / "results")
    [cell] = [cell for cell in result.cells if cell.processes]
    assert cell.name == "Logistic, backend=numpy, rows=8000, components=64"
    counts = {name: list(map(len, found)) for name, found in cell.processes.items()}
    assert counts == {"train": [2, 2], "host_memory": [1, 1], "test_error": [1]}
    assert min(map(min, cell.processes["train"])) > 0
    assert 0.1 < cell.processes["test_error"][0][0] < 0.3
    assert len(result.probe_seconds) == 2
    assert common.ROUNDS >= LEAST_PROCESSES

    for file in (tmp_path / "results").rglob("*.json"):
        text = f"{file.relative_to(tmp_path)} {file.read_text()}"
        assert not re.search(rf"\b{re.escape(platform.node())}\b|bin.python", text)
    index = json.loads((tmp_path / "results/asv/benchmarks.json").read_text())
    assert not any("scripts" in name for name in index)


@needs_no_gpu
def test_an_absent_backend_skips_unless_it_was_named(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(NotImplementedError):  # asv's sign for a skip
        fits.PCA().setup("cupy", 8000, 64)
    os.environ[common.REQUIRED] = "cupy"
    with pytest.raises(RuntimeError) as raised:
        fits.PCA().setup("cupy", 8000, 64)
    assert raised.type is RuntimeError
    assert "cupy cannot run here" in suite.main(["--backends", "numpy,cupy"])


@pytest.mark.parametrize(
    ("name", "whole", "smallest"),
    [
        ("fits.PCA.time_fit('numpy', 8000, 64)", True, True),
        ("fits.PCA.time_fit('numpy', 40000, 256)", True, False),
        ("fits.PCA.time_fit('numpy', 400000, 64)", False, False),
        ("fits.PCA.time_fit('cupy', 400000, 64)", True, False),
        ("fits.PCA.time_fit('sklearn', 8000, 64)", False, False),
        ("fits.PCA.track_device_memory('numpy', 8000, 64)", False, False),
        ("fits.PCA.track_device_memory('cupy', 8000, 64)", True, True),
        ("machine.track_pace", True, True),
    ],
)
def test_only_cells_that_can_run_are_selected(name, whole, smallest):
    chosen = [re.search(suite.selection(["numpy", "cupy"], only), name) for only in (False, True)]
    assert list(map(bool, chosen)) == [whole, smallest]


def test_the_version_names_the_true_number_of_test_rows():
    assert len(synthetic_problem(100, 4, 3, "float32", 0, 1.0)[1].test) == common.TEST_ROWS
