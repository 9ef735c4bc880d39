import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from pcabench.measure.referee.predictions import macro_f1_value
from pcabench.selection.significance import (
    PairedTest,
    beats_chance,
    classification_score,
    mean_score,
)


def test_the_bound_is_that_of_the_paired_t_test():
    rng = np.random.default_rng(0)
    full = (rng.random(5000) < 0.8).astype(float)
    small = np.where(rng.random(5000) < 0.1, 1 - full, full)
    loss = PairedTest(np.arange(5000), 1 / 5000).loss(mean_score(small), mean_score(full))
    expected = stats.ttest_rel(full, small, alternative="less").confidence_interval().high
    assert loss.bound == pytest.approx(expected, abs=5e-5)


def test_copies_of_a_row_add_no_confidence():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 300)).astype(float)
    once = PairedTest(np.arange(300), 0).loss(mean_score(a), mean_score(b))
    scores = (mean_score(np.repeat(x, 3)) for x in (a, b))
    assert PairedTest(np.arange(900) // 3, 0).loss(*scores).margin == pytest.approx(once.margin)


def test_agreement_on_a_few_rows_proves_little():
    same = np.ones(30)
    loss = PairedTest(np.arange(30), 1 / 30).loss(mean_score(same), mean_score(same))
    assert loss.bound == pytest.approx(3 / 30, rel=0.05)


def test_the_macro_f1_margin_matches_a_bootstrap():
    rng = np.random.default_rng(0)
    y_true = rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    full = np.where(rng.random(1500) < 0.3, rng.integers(0, 3, 1500), y_true)
    small = np.where(rng.random(1500) < 0.15, 0, full)
    scores = [classification_score("macro_f1", y_true, y_pred) for y_pred in (small, full)]
    assert scores[0].value == pytest.approx(f1_score(y_true, small, average="macro"))
    margin = PairedTest(np.arange(1500), 0).loss(*scores).margin
    draws = [
        macro_f1_value(y_true[r], full[r], 3) - macro_f1_value(y_true[r], small[r], 3)
        for r in rng.integers(0, 1500, (300, 1500))
    ]
    assert margin == pytest.approx(1.645 * np.std(draws), rel=0.12)


@pytest.mark.parametrize("copies", [1, 4])
def test_beating_chance_is_what_a_permutation_test_finds_on_distinct_rows(copies):
    rng, outcomes = np.random.default_rng(0), []
    y_true, units = rng.choice(3, 400, p=[0.6, 0.3, 0.1]), np.repeat(np.arange(400), copies)
    for share in np.linspace(0, 0.3, 16):
        y_pred = np.where(rng.random(400) < share, y_true, rng.integers(3, size=400))
        null = np.mean(rng.permuted(np.tile(y_pred, (1000, 1)), axis=1) == y_true, axis=1)
        z = (np.mean(y_pred == y_true) - null.mean()) / null.std()
        if abs(z - 3.3) > 0.3:
            outcomes.append(beats_chance(y_true[units], y_pred[units], units))
            assert outcomes[-1] == (z > 3.3)
    assert 3 < sum(outcomes) < len(outcomes) - 3
    assert not beats_chance(y_true[units], np.zeros_like(units), units)
