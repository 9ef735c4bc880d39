"""Each classifier on data where the right answer is known."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from pcabench.errors import UnsupportedError
from pcabench.methods import classifiers
from pcabench.methods.classifiers import CLASSIFIERS
from pcabench.methods.hyperparameters import Hyperparameter, coordinate_search

LEARNERS = [name for name in CLASSIFIERS if name != "majority"]


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("pcabench.methods.networks._MOST_EPOCHS", 40)


def accuracy(name, X, y, training=600):
    model = CLASSIFIERS[name].fit(X[:training], y[:training])
    return np.mean(model.predict(X[training:]) == y[training:])


def two_clouds(rows=4000):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, 4)) + y[:, None], y  # the centres are 2 apart


@pytest.mark.parametrize("name", LEARNERS)
def test_it_nears_the_bayes_rate_in_any_units(name):
    X, y = two_clouds()
    plain = accuracy(name, X, y)
    assert plain == pytest.approx(norm.cdf(1), abs=0.035)
    assert accuracy(name, (X + 1000) * 1e-9, y) == pytest.approx(plain, abs=0.005)


@pytest.mark.parametrize("name", LEARNERS)
def test_only_the_forest_and_the_network_learn_exclusive_or(name):
    X = np.random.default_rng(0).uniform(-1, 1, size=(1500, 2))
    found = accuracy(name, X, X[:, 0] * X[:, 1] > 0)
    assert found > 0.93 if name in ("forest", "network") else found < 0.7


def test_naive_bayes_tells_spreads_apart_and_reads_sparse_rows_as_counts():
    X, y = two_clouds()
    spread = (X - y[:, None]) * np.where(y, 10, 1)[:, None]
    assert accuracy("naive-bayes", spread, y) > 0.98
    words = np.random.default_rng(0).multinomial(1, np.where(y[:, None], [0.8, 0.2], [0.2, 0.8]))
    assert accuracy("naive-bayes", sparse.csr_array(words), y) == pytest.approx(0.8, abs=0.02)
    with pytest.raises(UnsupportedError, match="negative"):
        accuracy("naive-bayes", sparse.csr_array(X), y)


def test_the_majority_class_is_the_commonest_training_label():
    model = CLASSIFIERS["majority"].fit(np.zeros((5, 1)), np.array([2, 7, 7, 7, 2]))
    assert model.predict(np.ones((2, 1))).tolist() == [7, 7]


def test_a_forest_keeps_to_the_cpu_quota(monkeypatch):
    monkeypatch.setattr(classifiers, "cpu_count", lambda: 3)
    with threadpool_limits(4):
        assert CLASSIFIERS["forest"].build(None, 0, max_features=1)[-1].n_jobs == 3


def test_a_forest_that_cannot_fit_in_memory_is_not_begun(monkeypatch):
    monkeypatch.setattr(classifiers, "spare_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match="fewer rows"):
        accuracy("forest", *two_clouds())


@pytest.mark.filterwarnings("ignore:Training interrupted")
def test_an_interrupt_leaves_no_half_trained_network(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        accuracy("network", *two_clouds())


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_a_single_peak_and_tries_nothing_twice(seed):
    a, b = np.random.default_rng(seed).integers(12, size=2)
    tried = []

    def score(chosen):
        tried.append((chosen["a"], chosen["b"]))
        return -abs(chosen["a"] - a) - abs(chosen["b"] - b)

    settings = [Hyperparameter(name, tuple(range(12)), (4, 6)) for name in "ab"]
    assert coordinate_search(settings, score) == {"a": a, "b": b}
    assert len(tried) == len(set(tried))
