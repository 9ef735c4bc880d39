import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from pcabench.studies.sweep.evidence import f1_influence
from pcabench.studies.sweep.rule import Loss, Pairing, Score, decide, default_grid, search


def mean_score(values):
    return Score(values.mean(), (values - values.mean()) / len(values))


def decision(points, margin, whole_grid=True):
    losses = {k: Loss(loss / 100, margin / 100) for k, loss in points.items()}
    return decide({**losses, 100: Loss(0, 0)}, 0.01, 100, whole_grid=whole_grid)


@pytest.mark.parametrize(
    ("points", "margin", "expected"),
    [
        ({10: 5, 20: 0.9, 50: 0.2}, 0.5, ("reduce", 20, 50)),
        ({10: 0.5, 20: 1.5, 50: 0.2}, 0.5, ("reduce", 50, 50)),  # a lucky dip does not count
        ({10: 5, 20: 1, 50: 0.8}, 0.5, ("undecided", 20, 100)),
        ({10: 0.5, 50: 1.2}, 0.5, ("undecided", 100, 100)),
        ({10: 0.5, 50: 1.6}, 0.5, ("keep", 100, 100)),
        ({10: 40, 50: 30}, 8, ("keep", 100, 100)),  # few rows prove a large loss
        ({10: 5, 50: -9}, 8, ("reduce", 50, 50)),
        ({5: -4, 10: -9, 50: 2}, 4, ("reduce", 5, 5)),  # noise at 50 cannot hide this gain
        ({10: -6, 50: 0}, 4, ("undecided", 10, 100)),
        ({}, 0, ("keep", 100, 100)),
    ],
)
def test_the_verdict(points, margin, expected):
    found = decision(points, margin)
    assert (found.verdict, found.k, found.k_safe) == expected
    assert (found.growth is not None) == (found.verdict == "undecided")


@pytest.mark.parametrize("points", [{}, {10: 40, 50: 30}])
def test_chosen_counts_cannot_rule_out_the_others(points):
    found = decision(points, 1, whole_grid=False)
    assert (found.verdict, found.growth) == ("undecided", None)


def test_a_loss_at_the_tolerance_passes_one_time_in_twenty_however_many_counts_are_tried():
    rng, counts = np.random.default_rng(0), range(5, 100, 5)
    draws = (dict(zip(counts, rng.normal(1, 0.5 / 1.645, 19), strict=True)) for _ in range(4000))
    passed = np.mean([decision(points, 0.5).verdict == "reduce" for points in draws])
    assert 0.04 < passed < 0.07


def test_the_bound_is_that_of_the_paired_t_test():
    rng = np.random.default_rng(0)
    full = (rng.random(5000) < 0.8).astype(float)
    small = np.where(rng.random(5000) < 0.1, 1 - full, full)
    loss = Pairing(np.arange(5000), 1 / 5000).loss(mean_score(small), mean_score(full))
    expected = stats.ttest_rel(full, small, alternative="less").confidence_interval().high
    assert loss.bound == pytest.approx(expected, abs=5e-5)


def test_copies_of_a_row_add_no_confidence():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 300)).astype(float)
    once = Pairing(np.arange(300), 0).loss(mean_score(a), mean_score(b))
    scores = (mean_score(np.repeat(x, 3)) for x in (a, b))
    assert Pairing(np.arange(900) // 3, 0).loss(*scores).margin == pytest.approx(once.margin)


def test_agreement_on_a_few_rows_proves_little():
    same = np.ones(30)
    loss = Pairing(np.arange(30), 1 / 30).loss(mean_score(same), mean_score(same))
    assert loss.bound == pytest.approx(3 / 30, rel=0.05)


def test_the_macro_f1_margin_matches_a_bootstrap():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    full = np.where(rng.random(1500) < 0.3, rng.integers(0, 3, 1500), truth)
    small = np.where(rng.random(1500) < 0.15, 0, full)
    scores = [Score(0, f1_influence(truth, said)) for said in (small, full)]
    margin = Pairing(np.arange(1500), 0).loss(*scores).margin
    draws = [
        f1_score(truth[r], full[r], average="macro") - f1_score(truth[r], small[r], average="macro")
        for r in rng.integers(0, 1500, (300, 1500))
    ]
    assert margin == pytest.approx(1.645 * np.std(draws), rel=0.12)


@pytest.mark.parametrize(("rows", "expected"), [(100_000, 21), (20, 32)])
def test_gaps_are_refined_only_beyond_noise(rows, expected):
    def score(k):
        return mean_score((np.arange(rows) >= (k < 21) * rows // 20).astype(float))

    grid = {k: score(k) for k in (16, 32, 64)}
    pairing = Pairing(np.arange(rows), 1 / rows)
    assert search(grid, score, grid[64], pairing, 0.01, 64, whole_grid=True).k == expected


@pytest.mark.parametrize("full", [*range(1, 70), 100, 384, 768, 1000, 4096])
def test_the_default_grid_offers_a_real_reduction_within_the_rank(full):
    for rank in {1, full // 2 + 1, max(full - 1, 1), full}:
        grid = default_grid(rank, full)
        assert all(1 <= k <= rank and k < full for k in grid)
        assert max(grid, default=0) >= min(rank, full // 2)
