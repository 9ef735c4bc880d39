"""A run survives whatever a backend does, and leaves no process behind."""

import platform
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pcabench
from pcabench.measure.store import read_run
from tests.cli.invoke import invoke
from tests.measure.in_process import in_process  # noqa: F401
from tests.studies import plugins

SMALL = {"dims": plugins.DIMS, "rows": 300, "C": 1.0, "repeats": 1, "baseline": False, "threads": 1}
OUTCOMES = {
    "SEGFAULTS": ("crashed", "Segmentation fault"),
    "EXITS": ("crashed", "(exit status 3): last words"),
    "RAISES": ("crashed", "RuntimeError: cannot open plan.txt"),
    "NO_MEMORY": ("out_of_memory", "Unable to allocate"),
    "KILLED": ("out_of_memory", "killed by the system"),
    "RETURNS_NOTHING": ("crashed", ""),
    "WEAK_AXES": ("missed_target", "variance of component 1 is off"),
    "WHITENS": ("missed_target", "scores do not follow"),
    "NAN_SCORES": ("missed_target", "scores are not finite"),
    "OTHER_C": ("missed_target", "objective gap"),
    "NAN_MODEL": ("missed_target", "coefficients are not finite"),
    "GUESSES": ("missed_target", "predictions do not follow"),
    "NO_CLASS": ("missed_target", "not one class code for each"),
    "TOO_FEW": ("missed_target", "not one class code for each"),
    "LEAVES_GROUP": ("ok", ""),
    "BEHAVES": ("ok", ""),
}


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("troubles")
    with pytest.MonkeyPatch.context() as patch:
        plugins.install(folder, patch)
        counts = [getattr(plugins, name) for name in OUTCOMES]
        result = pcabench.run(
            backends="troubled", components=counts, tune=False, out=folder, **SMALL
        )
        return result, plugins.all_have_ended()


@pytest.fixture
def installed(tmp_path, monkeypatch):
    plugins.install(tmp_path, monkeypatch)


@pytest.mark.parametrize("trouble", OUTCOMES)
def test_each_trouble_ends_in_its_status(troubled, trouble):
    status, detail = OUTCOMES[trouble]
    (cell,) = (c for c in troubled[0].record.cells if c.components == getattr(plugins, trouble))
    assert cell.status == status
    assert detail in cell.detail
    assert (cell.seconds is None) == (status in ("crashed", "out_of_memory"))


def test_no_worker_and_no_child_of_one_is_left(troubled):
    assert troubled[1]


def test_the_troubles_can_be_stored_and_reported_and_name_nobody(troubled, tmp_path):
    result = troubled[0]
    assert read_run(result.path) == result.record
    assert (
        "predictions do not follow"
        in pcabench.write_report(result.path, tmp_path / "a.html").read_text()
    )
    text = result.path.read_text()
    assert "troubled.so" in text
    for private in (str(Path.home()), str(result.path.parent), sys.prefix, f'"{platform.node()}"'):
        assert private not in text


@pytest.mark.usefixtures("installed")
def test_a_hang_is_timed_out_and_the_next_cell_is_measured():
    counts = [plugins.HANGS, plugins.BEHAVES]
    result = pcabench.run(backends="troubled", components=counts, tune=False, timeout=4, **SMALL)
    assert list(result.table.status) == ["timeout", "ok"]
    assert plugins.all_have_ended()


@pytest.mark.usefixtures("installed")
def test_tuning_passes_over_a_solver_that_fails_and_cannot_mend_a_wrong_answer():
    counts = [plugins.OTHER_C, plugins.NAN_SCORES, plugins.ONE_SOLVER_FAILS]
    cells = pcabench.run(backends="troubled", components=counts, **SMALL).record.cells
    tuned = [cell for cell in cells if cell.settings == "tuned"]
    assert [cell.status for cell in tuned] == ["missed_target", "missed_target", "ok"]
    trials = tuned[2].decomposition.trials
    assert {trial.outcome for trial in trials if trial.options == {"tol": 1e-3}} == {"dropped"}


@pytest.mark.usefixtures("installed", "in_process")
def test_a_backend_that_does_not_start_has_crashed_cells():
    table = pcabench.run(backends="stillborn,absent,numpy", components=2, tune=False, **SMALL).table
    assert list(table.status) == ["crashed", "crashed", "ok"]
    assert "the driver is too old" in table.detail[0]
    assert "no_such_module" in table.detail[1]


@pytest.mark.usefixtures("installed")
def test_a_worker_is_suspended_while_another_works_and_still_ends_with_a_killed_run(tmp_path):
    asked = {**SMALL, "backends": "spinner,witness", "components": [2, plugins.HANGS]}
    script = f"import pcabench; pcabench.run(tune=False, **{asked})"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        try:
            assert plugins.wait_until(plugins.is_hanging)
        finally:
            process.kill()
    assert set((tmp_path / "states").read_text().split()) == {"True"}
    assert plugins.all_have_ended()


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_a_stopped_command_leaves_no_process_and_resumes(tmp_path, monkeypatch, capfd, stop, code):
    command = [sys.executable, "-m", "pcabench", "run", "--backends", "troubled", "--json"]
    command += ["--dims", "32", "--rows", "300", "-C", "1", "--no-tune", "--no-baseline"]
    command += ["--components", f"2,{plugins.HANGS}", "--repeats", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        try:
            assert plugins.wait_until(plugins.is_hanging)
            process.send_signal(stop)
            output, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, output) == (code, "")
    assert "Traceback" not in errors
    assert plugins.all_have_ended()
    (path,) = tmp_path.glob("pcabench-results/*/results.json")
    before = read_run(path)
    assert (len(before.cells), before.complete) == (1, False)

    (tmp_path / "cured").touch()
    monkeypatch.chdir(tmp_path)
    resumed = invoke(capfd, *command[3:])
    after = read_run(path)
    assert (after.cells[0], after.cells[1].status, after.complete) == (before.cells[0], "ok", True)
    assert resumed.out.startswith("{")
    assert "banner" not in resumed.out + resumed.err
    assert "chatter" not in resumed.out + resumed.err
