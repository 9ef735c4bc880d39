"""The sample, the Pareto fronts, the paired test and the clock of a comparison."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.exceptions import ConvergenceWarning

import pcabench
from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.errors import InputError
from pcabench.studies.alternatives import rows
from pcabench.studies.alternatives.rows import choose_rows
from pcabench.studies.alternatives.timing import model_bytes, timed
from tests.studies.alternatives.problems import (
    compared,
)


@pytest.mark.parametrize("seed", range(10))
def test_the_front_is_what_a_sorted_pass_finds(seed):
    rng = np.random.default_rng(seed)
    right = np.arange(500) < rng.permutation(500)[:20, None]
    sizes, seconds = rng.integers(1, 6, 20), rng.random(20)
    points, picks = compared(right, sizes, seconds)
    for costs, mark in ((sizes, "bytes_front"), (seconds, "time_front")):
        expected, highest = set(), -1
        for n in np.lexsort((-right.sum(axis=1), costs)):
            if right[n].sum() > highest:
                expected.add(str(n))
                highest = right[n].sum()
        assert {point.name for point in points if getattr(point, mark)} == expected
    assert picks.best == str(right.sum(axis=1).argmax())


def test_noise_is_what_mcnemars_exact_test_calls_noise():
    rng = np.random.default_rng(0)
    right = (rng.random(2000) < 0.75) ^ (
        rng.random((12, 2000)) < np.linspace(0.02, 0.09, 12)[:, None]
    )
    points, _ = compared(right, np.ones(12), np.ones(12))
    verdicts = []
    for a, b in itertools.combinations(range(12), 2):
        p = binomtest(int(np.sum(right[a] & ~right[b])), int(np.sum(right[a] != right[b]))).pvalue
        if not 0.03 < p < 0.08:
            verdicts.append(points[a].ties_with(str(b)))
            assert verdicts[-1] == points[b].ties_with(str(a)) == (p > 0.05)
    assert 10 < sum(verdicts) < len(verdicts) - 10


def test_a_large_loss_is_not_picked_merely_because_the_rows_are_few():
    right = np.arange(40) < np.array([[36], [33], [36]])
    points, picks = compared(right, [100, 1, 50], [1, 2, 3])
    assert points[1].ties_with(picks.best)
    assert (picks.best, picks.smallest, picks.fastest) == ("2", "2", "0")


def test_a_sample_is_seeded_stratified_stated_and_keeps_a_small_test_set():
    y = np.repeat([0, 1, 2], [45_000, 4_995, 5])
    split = np.where(np.arange(50_000) % 1000 == 1, "test", "train")
    whole = Dataset(np.arange(50_000.0)[:, None], y, split=split)
    first, again, other = (choose_rows(whole, 1000, None, s, by_words=False) for s in (0, 0, 1))
    np.testing.assert_array_equal(first.data.X, again.data.X)
    assert not np.array_equal(first.data.X, other.data.X)
    np.testing.assert_array_equal(first.data.y, y[first.data.X[:, 0].astype(int)])
    np.testing.assert_allclose(np.bincount(first.data.y), [900, 99, 1], atol=1)
    assert (len(first.final[1]), first.data.y.max()) == (50, 2)
    assert "1,000 of the 50,000 rows" in first.notes[0]


def test_rows_on_disk_are_sampled_into_memory(tmp_path, streaming):
    X = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    X[:, 0] = np.arange(3000)
    np.save(tmp_path / "X.npy", X)
    whole = pcabench.load(tmp_path / "X.npy")
    assert isinstance(whole.X, DiskRows)
    for most in (500, None):
        taken = choose_rows(whole, most, None, 0, by_words=False).data.X
        assert (type(taken), len(taken)) == (np.ndarray, most or 3000)
        np.testing.assert_array_equal(taken, X[taken[:, 0].astype(int)])


def test_a_sample_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(rows, "spare_bytes", lambda: 1000)
    with pytest.raises(InputError, match="--rows"):
        choose_rows(Dataset(np.eye(30)), None, None, 0, by_words=False)


def test_each_stage_counts_at_its_faster_thread_count_and_the_first_result_is_kept():
    seconds = iter([{"train": 0.5, "predict": 0.1}, {"train": 0.3, "predict": 0.2}])

    def work(clock):
        warnings.warn("stopped", ConvergenceWarning, stacklevel=1)
        clock.seconds = next(seconds)
        return clock.seconds["train"]

    first, cost = timed(work)
    assert (first, cost.train, cost.predict, cost.converged) == (0.5, 0.3, 0.1, False)


def test_a_model_weighs_what_its_arrays_do():
    weights = np.ones((100, 250), np.float32)
    assert model_bytes({"one": weights, "the same": weights}) == pytest.approx(100_000, abs=500)
    assert model_bytes(lambda: None) is None
