import base64
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from markupsafe import escape

from pcabench.extras import install_command
from pcabench.report.inspect.findings import findings
from pcabench.report.inspect.page import inspect_html
from pcabench.report.inspect.verdict import headline
from tests.problems import vectors
from tests.report.undrawn import skip_rendering
from tests.studies.inspect.spaces import blobs, graded, inspect_core

GRADED, NOISE = graded(300, 6), np.random.default_rng(0).standard_normal((150, 6))
FLAT = graded(60, 2) @ NOISE[:2]
CASES = {
    "nothing lost": (
        blobs(600, 3),
        {"components": 2, "epochs": 10},
        ["nearly all that the labels need", "3 distinct clusters", "match the labels", "lie apart"],
    ),
    "the label is dropped": (
        (GRADED, GRADED[:, 5] > 0),
        {"epochs": 10},
        ["some of what the labels need is lost", "widest that it tried", "a significant loss"],
    ),
    "labels at random": (
        (NOISE, np.arange(150) % 2),
        {"components": 4},
        ["no classifier clearly beats guessing", "ICA has nothing to find", "are mixed"],
    ),
    "no labels": ((vectors(100, 12, decay=2),), {}, ["need labels", "by k-means cluster"]),
    "many classes": (blobs(120, 24), {"components": 8}, ["24 classes", "the colours repeat"]),
    "six rows": (
        (NOISE[:6], [0, 1] * 3),
        {},
        ["t-SNE needs 10 distinct rows", "Kurtosis needs 8", "Clusters need 6"],
    ),
    "one dimension": ((NOISE[:40, :1], NOISE[:40, 0] > 0), {}, ["needs three components"]),
    "low rank and no test rows": (
        (FLAT, FLAT[:, 0] > 0),
        {"components": 5, "split": ["train"] * 60},
        ["span only 2 directions", "to within rounding", "There are no test rows"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_outcome_is_put_into_words(case, monkeypatch):
    if case not in ("six rows", "one dimension"):  # whose axes have little to show
        skip_rendering(monkeypatch)
    arguments, options, phrases = CASES[case]
    found = inspect_core(*arguments, **options)
    page = inspect_html(found)
    json.dumps(found.document(), allow_nan=False)
    sentences = [headline(found), *(line for lines in findings(found).values() for line in lines)]
    assert [phrase for phrase in (*phrases, *sentences) if escape(phrase) not in page] == []


def test_the_page_stands_alone_names_what_is_missing_and_keeps_text_as_text():
    X, y = blobs(90, 3)
    labels = np.array(["<script>a</script>", "$x^$", "_hidden"])[y]
    texts = [f"<img src=x onerror=alert({row})> {{{{ 7 * 7 }}}}" for row in range(90)]
    page = inspect_html(inspect_core(X, labels, texts=texts, components=3))
    assert "<script" not in page
    assert "&lt;img src=x onerror" in page
    assert "{{ 7 * 7 }}" in page
    for view in ("UMAP", "SHAP", "LIME"):
        assert re.search(f"{view} needs .*{re.escape(escape(install_command('inspect')))}", page)
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert all(f'id="{link[1:]}"' in page for link in links if link.startswith("#"))
    images = [base64.b64decode(link.partition(",")[2]) for link in links if link[0] == "d"]
    drawn = {text.strip() for svg in images for text in ElementTree.fromstring(svg).itertext()}
    assert set(labels) <= drawn
