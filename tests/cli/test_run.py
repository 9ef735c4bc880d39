import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pcabench
from tests.cli.invoke import invoke
from tests.measure.in_process import in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")

QUICK = ["--backends", "numpy", "--no-tune", "--repeats", "1", "--components", "4", "--rows", "300"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_digits_gives_a_table_a_page_and_a_csv_and_is_not_measured_twice(capfd):
    ended = invoke(capfd, "run", "digits", *QUICK, "--out", "o", "--csv", "a.csv")
    assert ended.code == 0
    assert ended.out.strip().startswith("Fastest within a point of the best accuracy at 300 rows")
    assert ended.out.endswith("Results: o/results.json\nReport: o/report.html\n")
    assert "[1/2] numpy, default, 300 rows, k=4" in ended.err
    assert " left\n" in ended.err
    assert "digits" in Path("o/report.html").read_text()
    assert list(pd.read_csv("a.csv").seconds) == pytest.approx(
        list(pcabench.read_results("o").seconds)
    )

    stored = Path("o/results.json").read_text()
    again = invoke(capfd, "run", "digits", *QUICK, "--out", "o", "--json")
    assert json.loads(again.out) == json.loads(stored)
    assert "2 of 2 configurations were already" in again.err
    assert invoke(capfd, "run", "digits", *QUICK, "--out", "o", "--seed", "1").refused(
        "--overwrite"
    )
    assert Path("o/results.json").read_text() == stored

    invoke(
        capfd,
        "run",
        "digits",
        *QUICK,
        "--out",
        "o",
        "--seed",
        "1",
        "--overwrite",
        "--threads",
        "9999",
    )
    assert set(pcabench.read_results("o").seed) == {1}
    assert "seed 1" in Path("o/report.html").read_text()
    assert "9999 of" not in Path("o/report.html").read_text()


def test_hostile_file_names_and_labels_stay_text(capfd, tmp_path):
    data, name = pcabench.synthetic(500, 8), "=<b>[red]$x^$\x1b[2J日本\udcff.npy"
    labels = [("<script>a</script>", "=1+1", "[bold]")[code] for code in data.y]
    labels[0] = "<i>rare\x1b[31m"
    np.save(name, data.X)
    Path("labels.txt").write_text("\n".join(labels))
    ended = invoke(
        capfd, "run", tmp_path / name, "--labels", "labels.txt", *QUICK, "--csv", "a.csv"
    )
    assert ended.code == 0
    assert "\x1b" not in ended.out + ended.err
    assert r"<i>rare\x1b[31m" in ended.out
    (folder,) = Path("pcabench-results").iterdir()
    html = (folder / "report.html").read_text()
    assert "&lt;i&gt;rare" in html
    assert "<script" not in html
    assert str(tmp_path) not in html + (folder / "results.json").read_text()
    assert pd.read_csv("a.csv").data[0] == "'" + name.replace("\udcff", r"\udcff")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.npy"], "nowhere.npy"),
        (["--rows", "10,000"], "--rows takes whole numbers"),
        (["--components", "many"], "--components takes whole numbers"),
        (["--backends", "jax"], "no backend 'jax'"),
        (["-C", "big"], "C must be"),
        (["--classes", "1"], "at least 2 classes"),
        (["--dims", "0"], "1 dimension"),
        (["--timeout", "0"], "timeout must be"),
        (["--csv", "mine"], "mine exists"),
        (["--csv", "o/results.json", "--out", "o"], "writes results.json itself"),
        (["digits", *QUICK, "--out", "mine"], "mine is a file"),
    ],
)
def test_bad_use_exits_2_with_one_line_and_touches_nothing(capfd, arguments, cause):
    Path("mine").write_text("kept")
    ended = invoke(capfd, "run", *arguments, "--json")
    assert ended.refused(cause), ended
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("mine", "kept")]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pcabench", "run", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    imported = {line.split("|")[-1].strip() for line in ended.stderr.splitlines()}
    assert "--components" in ended.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "pandas", "sklearn", "matplotlib", "pyarrow", "jinja2"}
