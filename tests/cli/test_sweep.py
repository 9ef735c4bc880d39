import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pcabench.cli import main
from tests.report.undrawn import skip_rendering
from tests.studies.sweep.test_study import planted

LABELS = np.array(["<script>alert(1)</script>", "[red]$x^$", "=1+1"])


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = planted(1500, 16)
    np.save("x.npy", X)
    Path("y.txt").write_text("\n".join([*LABELS[y[:-1]], "[bold]rare\x1b[2J"]))

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        return ended.value.code, *capsys.readouterr()

    return call


def test_from_vectors_to_a_verdict_to_reduced_vectors(call):
    code, out, _ = call("sweep", "x.npy", "--labels", "y.txt", "--out", "o", "--csv", "t.csv")
    assert code == 0
    assert out.strip().startswith("Reduce to 5 of 16 dimensions.")
    assert "20 bytes a vector instead of 64" in out
    assert "[bold]rare" in out
    assert "\x1b" not in out
    page = Path("o/report.html").read_text()
    assert page.count("data:image/svg+xml") == 3
    assert "<script" not in page
    assert all(label in html.unescape(page) for label in LABELS)
    stored = json.loads(Path("o/sweep.json").read_text())
    assert pd.read_csv("t.csv").k.tolist() == [row["k"] for row in stored["table"]]

    code, out, _ = call("transform", "o", "x.npy", "--out", "z.npy", "--json")
    assert (code, json.loads(out)["components"], np.load("z.npy").shape) == (0, 5, (1500, 5))


def test_json_is_alone_on_standard_output_and_folders_are_never_reused(call, monkeypatch):
    skip_rendering(monkeypatch)
    first, second = (json.loads(call("sweep", "x.npy", "--json")[1]) for _ in range(2))
    assert (first["metric"], first["table"]) == ("recall", second["table"])
    assert first["files"]["model"] != second["files"]["model"]
    assert Path(first["files"]["report"]).exists()


def test_nothing_is_overwritten_unasked(call, monkeypatch):
    skip_rendering(monkeypatch)
    Path("o").mkdir()
    Path("o/report.html").write_text("mine")
    code, _, error = call("sweep", "x.npy", "--out", "o")
    assert (code, Path("o/report.html").read_text()) == (2, "mine")
    assert "--overwrite" in error
    assert call("sweep", "x.npy", "--out", "o", "--overwrite")[0] == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", "absent.npy"],
        ["sweep", "x.npy", "--components", "a,b"],
        ["sweep", "x.npy", "--components", "17"],
        ["sweep", "x.npy", "--keep", "17"],
        ["sweep", "x.npy", "--keep", "best"],
        ["sweep", "x.npy", "--out", "x.npy"],
        ["transform", "x.npy", "x.npy", "--out", "z.npy"],
        ["transform", ".", "x.npy", "--out", "z.npy"],
    ],
    ids=" ".join,
)
def test_bad_use_is_exit_2_with_one_message(call, arguments):
    code, out, error = call(*arguments)
    assert (code, out) == (2, "")
    assert error.splitlines()[-1].startswith("pcabench: ")
