import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from pcabench.measure.store import save_run
from tests.cli.invoke import invoke
from tests.measure.made_up import cell, failed, run


@pytest.fixture(autouse=True)
def _with_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_run(run(cell("numpy", 4.0), cpu="Made-up laptop"), Path("in/laptop.json"))
    save_run(run(cell("cupy", 1.0), cpu="Made-up server"), Path("in/server.json"))
    save_run(run(failed("numpy", "timeout"), fingerprint="beef"), Path("other.json"))


def test_files_of_two_machines_are_merged(capfd):
    ended = invoke(capfd, "report", "in", "--chart", "a.svg", "--csv", "a.csv")
    assert ended.code == 0
    assert (
        "Made-up GPU against Made-up laptop, 2 threads (k=16, default): cupy runs at 4.0x"
        in ended.out
    )
    assert "Made-up laptop" in Path("pcabench-results/report.html").read_text()
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    assert list(pd.read_csv("a.csv").seconds) == pytest.approx([4, 1])


def test_the_default_page_never_replaces_one_and_json_stands_alone(capfd):
    pages = [
        json.loads(invoke(capfd, "report", "other.json", "--json").out)["report"] for _ in "ab"
    ]
    assert pages == ["pcabench-results/report.html", "pcabench-results/report-2.html"]


def test_a_named_page_is_replaced_only_on_request(capfd):
    Path("mine.html").write_text("kept")
    assert invoke(capfd, "report", "other.json", "--out", "mine.html").refused("--overwrite")
    assert Path("mine.html").read_text() == "kept"
    assert invoke(capfd, "report", "other.json", "--out", "mine.html", "--overwrite").code == 0
    assert "timeout" in Path("mine.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in", "other.json", "--chart", "a.svg"], "different data"),
        (["nowhere"], "not there"),
        (["in", "--chart", "a.png"], "must end in .svg"),
        (["in", "--out", "a.html", "--csv", "a.html"], "a file of its own"),
    ],
)
def test_bad_use_exits_2_and_writes_nothing(capfd, arguments, cause):
    assert invoke(capfd, "report", *arguments).refused(cause)
    assert sorted(path.name for path in Path().iterdir()) == ["in", "other.json"]
