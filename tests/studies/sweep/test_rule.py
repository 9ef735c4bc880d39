from types import SimpleNamespace

import numpy as np
import pytest

from pcabench.selection.significance import Loss, PairedTest, mean_score
from pcabench.studies.sweep.rule import decide, default_grid
from pcabench.studies.sweep.study import _decide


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


@pytest.mark.parametrize(("rows", "expected"), [(100_000, 21), (20, 32)])
def test_gaps_are_refined_only_beyond_noise(rows, expected):
    def score(k):
        return mean_score((np.arange(rows) >= (k < 21) * rows // 20).astype(float))

    reference = score(64)
    evidence = SimpleNamespace(
        score=score, reference=lambda: reference, paired_test=PairedTest(np.arange(rows))
    )
    assert _decide(evidence, [16, 32, 64], 0.01, 64, lambda _: None, whole_grid=True).k == expected


def test_the_default_grid_offers_a_real_reduction_within_the_rank():
    for full in (*range(1, 70), 100, 384, 768, 1000, 4096):
        for rank in {1, full // 2 + 1, max(full - 1, 1), full}:
            grid = default_grid(rank, full)
            assert all(1 <= k <= rank and k < full for k in grid)
            assert max(grid, default=0) >= min(rank, full // 2)
