import numpy as np
import pytest
from scipy import stats

from pcabench.studies.compare.stats import paired, unpaired


@pytest.mark.parametrize("count", [5, 6, 9, 10, 15])
def test_two_samples_give_yuens_interval(count):
    rng = np.random.default_rng(count)
    base, head = rng.lognormal(0, 0.1, count), rng.lognormal(0.2, 0.3, count + 2)
    change = unpaired(base, head)
    expected = stats.ttest_ind(np.log(head), np.log(base), equal_var=False, trim=0.2)
    assert change.mean / change.error == pytest.approx(expected.statistic)
    assert change.mean - change.margin(0.05) == pytest.approx(expected.confidence_interval(0.9).low)


@pytest.mark.parametrize("count", [5, 10, 15])
def test_pairs_give_the_trimmed_mean_of_their_log_ratios(count):
    rng = np.random.default_rng(count)
    base = rng.lognormal(0, 1, count)
    head = base * rng.lognormal(0.1, 0.02, count)
    change, logs = paired(base, head), np.log(head / base)
    assert change.mean == pytest.approx(stats.trim_mean(logs, 0.2))
    assert change.freedom == 0.6 * count - 1
    # SciPy's form divides by n - 1 where Yuen's divides by one less than the number kept.
    rescaled = change.error * np.sqrt(change.freedom / (0.6 * (count - 1)))
    assert rescaled == pytest.approx(stats.mstats.trimmed_stde(logs, (0.2, 0.2)))


def test_one_disturbed_process_in_five_changes_nothing():
    base, head = [1.0] * 5, [1.14, 1.15, 1.15, 1.16, 1.17]
    assert paired(base, [*head[:4], 30.0]) == paired(base, head)
