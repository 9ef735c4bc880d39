import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from pcabench.measure.referee.predictions import accuracy, macro_f1


def guesses(rng, rows, classes=4):
    truth = rng.integers(classes, size=rows)
    return truth, np.where(rng.random(rows) < 0.6, truth, rng.integers(classes, size=rows))


@pytest.mark.parametrize("right", [0, 1, 37, 50])
def test_accuracy_has_wilsons_interval(right):
    found = accuracy(np.zeros(50, int), (np.arange(50) >= right).astype(int))
    expected = binomtest(right, 50).proportion_ci(method="wilson")
    assert (found.value, found.low, found.high) == pytest.approx((right / 50, *expected), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_macro_f1_is_scikit_learns_over_the_classes_that_occur(seed):
    truth, said = guesses(np.random.default_rng(seed), 60)
    said[:3] = 4
    expected = f1_score(truth, said, average="macro", labels=np.unique(truth))
    assert macro_f1(truth, said, 6).value == pytest.approx(expected)


def test_macro_f1_interval_is_as_wide_as_the_spread_of_fresh_samples():
    rng = np.random.default_rng(0)
    fresh = [f1_score(*guesses(rng, 500), average="macro") for _ in range(150)]
    found = macro_f1(*guesses(rng, 500), 4)
    assert found.high - found.low == pytest.approx(2 * 1.96 * np.std(fresh), rel=0.2)
