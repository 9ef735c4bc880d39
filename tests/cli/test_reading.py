"""Every command reads data through the same options."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pcabench
from tests.cli.invoke import invoke
from tests.cli.test_run import QUICK
from tests.io.forms import FORMS, listed

DATA = pcabench.synthetic(500, 12)
LABELS = np.array(["<script>", "=1+1", "[red]$x^$"])[DATA.X[:, 0].argsort().argsort() * 3 // 500]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_sweep_and_transform_agree_across_forms(capfd, tmp_path):
    tables, outputs = [], []
    for form in ("a.npy", "parquet-shards", "german.csv", "batch.out", "csr.npz"):
        path, labels = FORMS[form](tmp_path, DATA.X, LABELS)
        more = ["--labels", labels] * bool(labels)
        ended = invoke(capfd, "sweep", path, *more, "--out", f"{form}-o", "--json")
        tables.append([(row["k"], row["accuracy"]) for row in json.loads(ended.out)["table"]])
        files = ["--out", "z.npy", "--predictions", "y.csv", "--overwrite"]
        assert invoke(capfd, "transform", "a.npy-o", path, *files).code == 0
        outputs.append(np.load("z.npy"))
    assert tables == tables[:1] * 5
    np.testing.assert_allclose(outputs, outputs[:1] * 5, atol=1e-5)
    assert set(pd.read_csv("y.csv").label) == {"<script>", "'=1+1", "[red]$x^$"}


@pytest.mark.parametrize("command", [["run", *QUICK], ["sweep"]])
def test_the_options_reach_the_loader_and_its_notes_the_reader(command, capfd):
    X, labels = DATA.X.copy(), LABELS.astype(object)
    X[7, 0], labels[:3] = np.nan, ["<script>x", "=2+2", "[bold]$y^$"]
    listed(X, labels).assign(other=list(X), category="a").to_parquet("a.parquet")
    arguments = [*command, "a.parquet", "--out", "o"]
    for option in (["--vectors", "embedding"], ["--labels", "label"], ["--drop-nonfinite"]):
        assert invoke(capfd, *arguments).refused(option[0])
        arguments += option
    ended = invoke(capfd, *arguments)
    assert ended.code == 0
    page = Path("o/report.html").read_text()
    assert "<script" not in page
    for text in (ended.out, html.unescape(page)):
        assert text.count('labels from "label"; ignored "other", "category".') == 1
        assert "counted from 0: 7. They were dropped." in text
        assert '5 rows: "<script>x", "=2+2", "[bold]$y^$".' in text


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_labelled_text_has_nothing_to_fit(command, capfd):
    Path("a.csv").write_text("text,label\n" + "".join(f"row {n},{n % 2}\n" for n in range(20)))
    assert invoke(capfd, command, "a.csv").refused("a.csv holds texts but no vectors")


def test_numbers_in_an_unknown_form_get_no_advice_on_texts(capfd):
    listed(DATA.X, LABELS, lambda row: "/".join(map(str, row))).to_csv("a.csv")
    for more in ([], ["--using", "tfidf"]):
        ended = invoke(capfd, "sweep", "a.csv", *more)
        assert ended.refused('"embedding" holds numbers in a form')
        assert "--using" not in ended.err


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_nor_are_they_embedded(name, capfd):
    Path(name).write_text("text\n" + "".join("/".join(map(str, row)) + "\n" for row in DATA.X))
    assert invoke(capfd, "embed", name, "--using", "bow", "--out", "o.npz").refused("holds numbers")


def test_options_without_data_are_refused(capfd):
    assert invoke(capfd, "run", "--vectors", "a").refused("--vectors needs data")
