import json
from importlib.util import find_spec

import pandas as pd
import pytest

from tests.cli.invoke import invoke
from tests.report.undrawn import skip_rendering
from tests.studies.inspect.spaces import EXTRA, blobs, without


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(60, 2)
    labels = [("[red]a\x1b[2J", "[red]b\x1b[2J")[code] for code in y]
    pd.DataFrame({"embedding": list(X), "label": labels}).to_parquet("rows.parquet")
    skip_rendering(monkeypatch)
    with without(*EXTRA):
        yield "rows.parquet"


def test_it_prints_a_summary_and_writes_a_new_page(capfd, tmp_path, table):
    earlier = tmp_path / "pcabench-results" / "inspect-rows.html"
    earlier.parent.mkdir()
    earlier.write_text("mine")
    ended = invoke(capfd, "inspect", table, "--components", 2)
    assert ended.code == 0
    assert "With 2 of 10 dimensions" in ended.out
    assert "[red]" in ended.out
    assert "\x1b" not in ended.out
    assert earlier.read_text() == "mine"
    assert "With 2 of 10" in earlier.with_stem("inspect-rows-2").read_text(encoding="utf-8")


def test_json_is_one_document(capfd, tmp_path, table):
    ended = invoke(capfd, "inspect", table, "--explain", "5,0", "--out", "page.html", "--json")
    found = json.loads(ended.out)
    assert (found["format"], found["report"]) == ("pcabench-inspect", "page.html")
    assert [one["example"]["row"] for one in found["explained"]] == [0, 5]
    assert found["missing"].keys() == {"UMAP", "SHAP", "LIME"}
    assert (tmp_path / "page.html").exists()


def test_bad_use_is_refused_and_loses_nothing(capfd, tmp_path, table):
    (tmp_path / "page.html").write_text("mine")
    assert invoke(capfd, "inspect", table, "--out", "page.html").refused("--overwrite")
    assert invoke(capfd, "inspect", table, "--explain", "first").refused("whole numbers")
    assert invoke(capfd, "inspect", table, "--components", 11).refused("10 values")
    marked = ["--texts", "label", "--using", "./absent:prompt=[/INST]"]  # markup, in the progress
    cause = "is not there" if find_spec("torch") else "needs torch"
    assert invoke(capfd, "inspect", table, *marked).refused(cause)
    assert (tmp_path / "page.html").read_text() == "mine"
    assert not (tmp_path / "pcabench-results").exists()
