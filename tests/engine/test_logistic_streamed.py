"""What a fit asks of rows that are costly to read, or that may not leave their workers."""

import math
import pickle

import numpy as np
import pytest

from pcabench.data.sources.base import ArraySource, Source
from pcabench.engine import heuristics
from pcabench.engine.logistic.fit import fit_logistic
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.project import project, projected
from tests.conftest import across_places
from tests.problems import gap, labels_for, vectors

HELD = 2**21


class Costly(Source):
    """Counts its passes, and the most values that any of them brought back."""

    streamed = True

    def __init__(self, X, remote=False):
        self._rows, self.remote = ArraySource(X), remote
        self.shape, self.dtype, self.place = X.shape, X.dtype, self._rows.place
        self.maps = self.sums = self.most_returned = 0

    def map(self, function, rows=0):
        assert not self.remote, "only sums may come back"
        self.maps += 1
        results = list(self._rows.map(function))
        self.most_returned = max(
            self.most_returned, sum(math.prod(block.X.shape) for block in results)
        )
        return iter(results)

    def reduce(self, function, merge, rows=0):
        self.sums += 1
        return self._rows.reduce(function, merge)

    def sum(self, function, rows=0):
        self.sums += 1
        if self.remote:
            function = pickle.loads(pytest.importorskip("cloudpickle").dumps(function))
        return self._rows.sum(function)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(heuristics, "MOST_HELD", HELD)


def clustered(rows, dims, classes):
    """Far from normal, and sorted by class."""
    X = vectors(12, dims, mean=0.3)[np.arange(rows) % 12] + 0.4 * vectors(
        rows, dims, mean=0, seed=1
    )
    y = labels_for(X, classes, sharpness=3)
    return X[np.argsort(y)], np.sort(y)


@across_places(classes=[2, 4])
def test_streamed_rows_are_sampled_once_and_read_a_few_times(place, classes):
    X, y = clustered(70_000, 24, classes)
    source = Costly(place.put(X))
    model = fit_logistic(source.labelled(place.put(y)), classes, 1.0)
    assert model.converged
    assert gap(X, y, model.coef, model.intercept, 1.0) <= 1e-4
    assert source.maps == 1
    assert source.most_returned <= HELD
    assert source.sums <= 3


@pytest.mark.parametrize("warm", [False, True])
def test_streamed_scores_are_computed_for_the_sample_only(warm):
    X, y = clustered(70_000, 24, 3)
    fitted, source = decompose(ArraySource(X), 12), Costly(X)
    scores = project(ArraySource(X), fitted)
    start = fit_logistic(ArraySource(scores[:, :8], y), 3, 1.0) if warm else None
    lazy, computed = projected(source, fitted), []
    compute = lazy._function
    lazy._function = lambda rows: computed.append(len(rows)) or compute(rows)
    model = fit_logistic(lazy.labelled(y), 3, 1.0, start=start, variances=fitted.variances)
    assert gap(scores, y, model.coef, model.intercept, 1.0) <= 1e-4
    assert 0 < sum(computed) < len(X) / 4
    assert source.sums <= 3


def test_wide_rows_get_their_covariance_from_more_than_can_be_held(monkeypatch):
    monkeypatch.setattr(heuristics, "MOST_HELD", 2**15)
    X = vectors(8000, 300, mean=0.3)
    y, source = labels_for(X, 2), Costly(X)
    model = fit_logistic(source.labelled(y), 2, 100.0)
    assert gap(X, y, model.coef, model.intercept, 100.0) <= 1e-4
    assert source.sums <= 15


def test_a_class_that_the_sample_misses_is_still_fitted():
    X, y = clustered(60_000, 8, 2)
    y[-1] = 2
    model = fit_logistic(Costly(X).labelled(y), 3, 1.0)
    assert model.converged
    assert gap(X, y, model.coef, model.intercept, 1.0) <= 1e-4


@pytest.mark.parametrize(
    ("rows", "dims", "classes", "mean"), [(50, 3, 2, 0), (20_000, 24, 3, 500), (900, 20, 12, 0)]
)
def test_remote_rows_stay_where_they_are(rows, dims, classes, mean):
    X, y = clustered(rows, dims, classes)
    X += mean
    model = fit_logistic(Costly(X, remote=True).labelled(y), classes, 1.0)
    assert model.converged
    assert gap(X, y, model.coef, model.intercept, 1.0) <= 1e-4
