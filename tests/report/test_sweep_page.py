from dataclasses import replace

import numpy as np
import pytest

from pcabench import sweep, sweep_html
from pcabench.report.sweep import text
from tests.problems import labels_for, vectors
from tests.report.undrawn import skip_rendering
from tests.studies.sweep.test_study import overfitted, planted

NOISE = np.random.default_rng(0).standard_normal((800, 20))
FEW = vectors(60, 30)


@pytest.mark.parametrize(
    ("arguments", "options", "phrases"),
    [
        ((NOISE, NOISE[:, 0] > 0), {}, ["Keep all 20", "too evenly for PCA to help"]),
        ((NOISE, np.arange(800) % 2), {}, ["better than chance"]),
        ((FEW, labels_for(FEW, 2, sharpness=9)), {}, ["too few to be sure", "more labelled rows"]),
        (overfitted(), {"C": 100.0}, ["beats full width", "Training: "]),
        ((NOISE[:, :1], NOISE[:, 0] > 0), {}, ["Keep all 1 "]),
        (planted(900, 12), {"components": 2}, ["you gave falls short", "has the full width"]),
        (planted(900, 12), {"components": 12}, ["no count below the full width was tried"]),
        (planted(900, 12), {"keep": 3}, ["The saved model has k=3.", "(k=3)"]),
        (planted(900, 12), {"split": ["train"] * 900}, ["no test rows"]),
        ((vectors(500, 30, decay=2),), {"texts": list(map(str, range(500)))}, ["rule of thumb"]),
    ],
)
def test_each_kind_of_outcome_is_put_into_words(arguments, options, phrases, monkeypatch):
    found = sweep(*arguments, **options)
    if found.record.dims > 1:  # a single count is the hard case for the axes
        skip_rendering(monkeypatch)
    page = sweep_html(found)
    assert text.headline(found.record) in page
    assert [phrase for phrase in phrases if phrase not in page] == []


def test_the_risk_of_an_unproven_recall_is_a_recall():
    found = sweep(vectors(300, 30, decay=2), components=[2, 16]).record
    row = replace(found.table[0], recall=0.903, loss=0.097, loss_bound=0.102)
    found = replace(found, k=2, k_safe=16, table=(row, *found.table[1:]))
    assert "(0.903), but it could be as low as 0.898." in " ".join(text.reasons(found))
