import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import pcabench
from pcabench.methods.classifiers import CLASSIFIERS
from pcabench.methods.reducers import REDUCERS
from pcabench.report.alternatives.text import headline, reasons
from pcabench.studies.alternatives.runner import Runner
from tests.cli.invoke import invoke
from tests.report.undrawn import skip_rendering
from tests.studies.alternatives.problems import (
    clouds,
    compared,
    quick,  # noqa: F401
    sentences,
)

pytestmark = pytest.mark.usefixtures("quick")
QUICK = ("--reducers", "pca+int8,svd", "--bytes", "8,400", "--folds", 2)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = clouds(300)
    np.savez("clouds.npz", X=X, labels=y)
    return "clouds.npz"


def charts(page):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    return ["".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in found]


def test_json_csv_and_page_tell_the_same(capfd, data, tmp_path):
    ended = invoke(capfd, "alternatives", data, *QUICK, "--json", "--csv", "t.csv", "--out", "o")
    document, table = json.loads(ended.out), pd.read_csv("t.csv")
    page = (tmp_path / document.pop("files")["report"]).read_text()
    assert ended.code == 0
    assert document == json.loads((tmp_path / "o/alternatives.json").read_text())
    assert table.name.tolist() == [point["name"] for point in document["points"]]
    assert table.accuracy[1] == pytest.approx(document["points"][1]["accuracy"])
    assert all(name in page for name in table.name)
    time, size, tested = charts(page)
    assert "time to train" in time
    assert "bytes a vector" in size
    assert "accuracy on test rows" in tested
    assert "http" not in page.replace("http-equiv", "")
    assert invoke(capfd, "alternatives", data, "--out", "o").refused("--overwrite")


def test_the_terminal_names_fronts_noise_and_what_did_not_run(capfd, data, monkeypatch):
    skip_rendering(monkeypatch)
    out = invoke(capfd, "alternatives", data, *QUICK).out
    assert re.search(r"Against pca k=2, logistic \(8 B\), .*not significant: .*svd", out)
    assert "Pareto front by time: " in out
    assert "Pareto front by bytes: " in out
    assert re.search(r"svd k=100, logistic \(unsupported\): .* allows 1 to 16", out)


def test_a_smaller_choice_within_noise_is_named_even_if_it_is_not_the_pick():
    right = np.arange(200) < np.array([[180], [177], [120]])
    points, picks = compared(right, [100, 10, 1], [1, 2, 3])
    points = [replace(p, accuracy=own.mean()) for p, own in zip(points, right, strict=True)]
    found = pcabench.alternatives(*clouds(100), reducers="pca", bytes=8, folds=1).record
    found = replace(found, points=tuple(points), picks=picks, learnable=True, metric="accuracy")
    assert headline(found).startswith("Best on validation rows: 0 (accuracy 0.900")
    assert "over a point behind: 1 (accuracy 0.885, 10 B" in reasons(found)[0]


def test_without_labels_it_reports_recall(capfd, data, tmp_path):
    ended = invoke(capfd, "alternatives", data, "--labels", "none", *QUICK, "--out", "o")
    assert "The best recall@10 for their size: pca+int8 k=8 (8 B, 0." in ended.out
    assert "recall@10 on validation rows" in charts((tmp_path / "o/report.html").read_text())[0]


def test_a_file_of_texts_compares_the_features_named(capfd, data, monkeypatch):
    skip_rendering(monkeypatch)
    texts, y = sentences(100)
    pd.DataFrame({"text": texts, "label": y}).to_csv("texts.csv", index=False)
    using = ("--using", "bow", "--using", "tfidf:ngrams=2")
    ended = invoke(capfd, "alternatives", "texts.csv", *using, *QUICK, "--json")
    features = {point["features"] for point in json.loads(ended.out)["points"]}
    assert features == {"none", "bow", "tfidf:ngrams=2"}
    assert invoke(capfd, "alternatives", "texts.csv", "--using", "glove:absent").refused("absent")


@pytest.mark.parametrize(("at", "kept"), [("svd", 4), ("none", 0)])
def test_an_interrupt_writes_what_had_finished(capfd, data, tmp_path, monkeypatch, at, kept):
    skip_rendering(monkeypatch)
    run = Runner.run

    def interrupted(self, candidate):
        if candidate.reducer.name == at:
            raise KeyboardInterrupt
        return run(self, candidate)

    monkeypatch.setattr(Runner, "run", interrupted)
    ended = invoke(capfd, "alternatives", data, *QUICK, "--out", "o")
    points = json.loads((tmp_path / "o/alternatives.json").read_text())["points"]
    assert (ended.code, sum(point["status"] == "ok" for point in points)) == (130, kept)
    assert "was interrupted" in ended.out
    assert "was interrupted" in (tmp_path / "o/report.html").read_text()


def test_names_stay_text_in_the_page_and_its_charts():
    name = "_<script>$x^$"
    found = pcabench.alternatives(
        *clouds(100), reducers="pca", bytes=8, folds=1, pipelines={name: GaussianNB()}
    )
    page = pcabench.alternatives_html(found)
    assert "<script>" not in page
    assert name in charts(page)[0]


def test_the_help_lists_every_method(capfd):
    words = set(
        re.split(r"[,\s]+", re.sub(r"-\n\s+", "-", invoke(capfd, "alternatives", "-h").out))
    )
    assert {*REDUCERS, *CLASSIFIERS} <= words


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--rows", "1k,2k"), "one number"),
        (("--bytes", "many"), "whole numbers"),
        (("--out", "clouds.npz"), "is a file"),
        (("--csv", "o/report.html"), "another name"),
    ],
)
def test_bad_use_is_refused(capfd, data, arguments, cause):
    assert invoke(capfd, "alternatives", data, *arguments).refused(cause)
