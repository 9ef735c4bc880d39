import ast
import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest

import pcabench
from bench.scripts import gpu, gpu_measure, gpu_pairs
from pcabench.measure.records import Cell
from pcabench.measure.store import read_runs, save_run
from pcabench.studies.run.summary import comparisons
from tests.measure import made_up
from tests.measure.in_process import in_process  # noqa: F401

SMALL = ["--rows=300,1000", "--components=4", "--dims=16", "--seconds=3000", "--rehearse"]


@pytest.fixture(autouse=True)
def no_real_data(monkeypatch):
    monkeypatch.delenv("PCABENCH_TEST_DATA", raising=False)


@pytest.mark.usefixtures("in_process")
def test_a_rehearsal_on_the_cpu_is_complete_and_called_the_cpu(tmp_path, capsys, monkeypatch):
    if pytest.importorskip("torch").accelerator.is_available():
        pytest.skip("torch has a GPU here")
    selections = {}

    def run_tests(chosen, seconds):
        selections.update(chosen)
        print("Tests follow")
        return []

    monkeypatch.setattr(gpu, "run_tests", run_tests)
    assert gpu.main([*SMALL, f"--out={tmp_path}"]) is None

    folder = tmp_path / "cpu-rehearsal"
    (record,) = read_runs(folder)
    assert {info.device for info in record.backends} == {"cpu"}
    assert len(record.cells) == 4 * 2 * 2
    assert all(cell.samples for cell in record.cells)
    assert comparisons([record])[0].gpu_speed_ups() == []
    found = json.loads((folder / "pairs.json").read_text())["pairs"]
    assert {pair["device"] for pair in found} == {"cpu"}
    tuned = [pair for pair in found if pair["settings"] == "tuned"]
    assert {(pair["backend"], pair["against"], pair["part"]) for pair in tuned} == {
        *(("torch", "numpy", part) for part in gpu_pairs.PARTS),
        ("torch-linalg", "sklearn", "fit"),
    }
    assert all([size["rows"] for size in pair["sizes"]] == [300, 1000] for pair in tuned)
    printed = capsys.readouterr().out
    assert "the CPU, not a GPU" in printed
    assert printed.index("Results:") < printed.index("Tests follow")
    assert list(selections) == ["torch", "torch-linalg"]
    assert all((gpu.ROOT / file).is_file() for file, *_ in selections.values())
    assert pcabench.pick(rows=1000, dims=16, components=4, classes=3, results=folder).ranking


@pytest.mark.usefixtures("in_process")
def test_without_a_gpu_it_says_so_and_measures_nothing(tmp_path):
    if pytest.importorskip("torch").accelerator.is_available():
        pytest.skip("torch has a GPU here")
    assert "No backend finds a GPU" in gpu.main(["--backends=torch", f"--out={tmp_path}"])
    assert not list(tmp_path.iterdir())


def test_every_missing_package_is_named_before_any_is_imported():
    done = subprocess.run(  # -S hides the installed packages
        [sys.executable, "-E", "-S", "-m", "bench.scripts.gpu"],
        cwd=gpu.ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert {"array-api-compat", "numpy", "scikit-learn", "pytest"} <= set(line.split())


def test_failing_and_endless_tests_leave_the_others_their_verdict(tmp_path, capsys):
    bodies = {"good": "assert 1", "bad": "assert 0", "endless": "import time; time.sleep(600)"}
    for name, body in bodies.items():
        (tmp_path / f"test_{name}.py").write_text(f"def test_it():\n    {body}\n")
    files = {name: [str(tmp_path / f"test_{name}.py")] for name in bodies}
    endless = {"endless": files.pop("endless")}
    assert gpu.run_tests(files, 600) == ["The tests of bad failed."]
    assert "1 passed" in capsys.readouterr().out
    assert gpu.run_tests(endless, 1) == ["The tests of endless did not end in 1 s."]


@pytest.mark.usefixtures("in_process")
def test_a_backend_past_its_deadline_or_crashing_keeps_the_others_cells(tmp_path, monkeypatch):
    measure, given = gpu_measure.CellRunner.measure, []

    def troubled(runner, cell):
        given.append(runner.deadline - time.monotonic())
        if cell.backend == "sklearn" and cell.settings == "shipped":
            return replace(cell, status="crashed", detail="made up")
        if cell.backend == "sklearn":
            runner.stop()
            runner.deadline = 0
        return measure(runner, cell)

    monkeypatch.setattr(gpu_measure.CellRunner, "measure", troubled)
    options = gpu.parse([*SMALL, "--rows=300", f"--out={tmp_path}"])
    failures = gpu_measure.measure(["sklearn", "numpy"], ["sklearn"], options)
    assert given[0] < options.seconds / 4
    assert failures == [
        "sklearn at 300 rows, shipped: crashed (made up)",
        "sklearn finished nothing.",
    ]
    assert [cell.status for cell in read_runs(tmp_path)[0].cells] == [
        "crashed",
        "timeout",
        "ok",
        "ok",
    ]


@pytest.mark.usefixtures("in_process")
def test_cells_that_the_time_does_not_reach_are_saved_as_timeouts(tmp_path):
    options = gpu.parse([*SMALL, "--seconds=0.01", f"--out={tmp_path}"])
    assert gpu_measure.measure(["numpy"], ["numpy"], options) == ["numpy finished nothing."]
    cells = read_runs(tmp_path)[0].cells
    assert [(c.status, c.detail) for c in cells] == [("timeout", gpu_measure.NOT_REACHED)] * 4


@pytest.mark.parametrize(
    ("settings", "status", "fails"),
    [
        ("tuned", "crashed", True),
        ("tuned", "out_of_memory", True),
        ("tuned", "missed_target", True),
        ("shipped", "missed_target", False),
        ("tuned", "timeout", False),
    ],
)
def test_what_counts_against_a_gpu_backend(settings, status, fails):
    cells = [made_up.cell("cupy", 1.0), Cell("cupy", settings, 100, "pca", 8, status)]
    cells.append(Cell("numpy", "tuned", 100, "pca", 8, "crashed"))
    assert len(gpu_measure.faults(cells, ["cupy"])) == fails


def test_the_largest_problem_comes_before_all_but_the_small_tuned_sizes():
    def first_stage(rows, k, settings="tuned", synthetic=True):
        stages = gpu_measure.stages(10**6, 256, ["cupy"])
        cell = Cell("cupy", settings, rows, "pca", k)
        return next(i for i, (_, wanted) in enumerate(stages) if wanted(cell, synthetic))

    assert first_stage(300, 256) < first_stage(10**6, 256) == first_stage(10**6, 256, "shipped")
    assert first_stage(10**6, 256) < first_stage(4000, 128, synthetic=False) < first_stage(300, 32)
    assert first_stage(300, 32) < first_stage(10**6, 32)


@pytest.mark.parametrize(
    ("on_gpu", "slower", "faster", "said"),
    [
        ((2.0, 0.5, 0.1), 100, 1000, "between 100 and 1,000"),
        ((0.5, 2.0, 0.1), 1000, 10_000, "between 1,000 and 10,000"),
        ((0.5, 0.5, 0.1), None, 100, "by 100"),
        ((0.5, 0.5, 2.0), 10_000, None, "not by 10,000"),
    ],
)
def test_the_gpu_overtakes_where_it_stays_ahead(on_gpu, slower, faster, said, tmp_path, capsys):
    sizes = 100, 1000, 10_000
    record = made_up.run(
        *(made_up.cell("numpy", 1.0, rows=rows) for rows in sizes),
        *(made_up.cell("cupy", s, rows=rows) for rows, s in zip(sizes, on_gpu, strict=True)),
        made_up.cell("sklearn-cupy", 3 * on_gpu[-1], rows=sizes[-1], settings="tuned"),
    )
    save_run(record, tmp_path / "made-up.json")
    gpu_pairs.save_pairs(tmp_path)
    whole, on_device, _ = json.loads((tmp_path / "pairs.json").read_text())["pairs"]
    assert (whole["slower_at_rows"], whole["faster_from_rows"]) == (slower, faster)
    assert (whole["hardware"], whole["device"]) == ("Made-up GPU", "gpu")
    assert on_device["sizes"][0]["seconds"] == pytest.approx(0.85 * on_gpu[0])
    assert read_runs(tmp_path) == [record]
    gpu_pairs.print_findings([record])
    printed = capsys.readouterr().out
    assert said in printed
    assert "3.0x" in printed


def test_the_notebook_is_python_that_runs_this_script():
    notebook = json.loads((gpu.ROOT / "bench/gpu.ipynb").read_text())
    code = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    words = {getattr(node, "value", None) for cell in code for node in ast.walk(ast.parse(cell))}
    assert gpu.__name__ in words
    assert not any(cell.get("outputs") for cell in notebook["cells"])
