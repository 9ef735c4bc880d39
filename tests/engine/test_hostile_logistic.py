"""Hostile problems reach the optimum on every device, and the bound is never under the true gap."""

from functools import cache, partialmethod

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

import pcabench
from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.logistic.fit import fit_logistic
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.project import projected
from tests.conftest import across_places
from tests.engine import hostile_logistic
from tests.engine.hostile_logistic import SLACK, Problem
from tests.engine.test_logistic import word_counts
from tests.engine.test_logistic_streamed import Costly
from tests.problems import labels_for, optimum, vectors

drawn = cache(hostile_logistic.drawn)  # each device is set the same problems


def assert_proven(problem, model, tol=1e-4):
    assert model.converged
    assert -SLACK <= problem.gap(model.coef, model.intercept) <= model.gap + SLACK
    assert model.gap <= tol


@cache
def spoilt(kind, seed=0, rows=None):
    """Two telling columns, whose pull a few huge values hide."""
    rng = np.random.default_rng(seed)
    shape = (50_000, 16) if kind.startswith("rare") else (10_000, 30)
    X = rng.standard_normal((rows or shape[0], shape[1]), np.float32)
    y = (X[:, 1] + X[:, 2] + rng.logistic(size=len(X)) > 0).astype(np.int64)
    few = rng.choice(len(X), 15, replace=False)
    match kind:
        case "rare":
            X[:, 0], X[few, 0] = 0, rng.uniform(500, 2000, 15)
        case "rare in one class":
            X[:, 0], X[few, 0], y[few] = 0, rng.uniform(9e4, 1.1e5, 15), 1
        case "cell":
            X[few[0], 1] = 1e7 * (2 * y[few[0]] - 1)
        case "rows":
            X[few[:3]] *= 1e7
    return Problem(X, y)


KINDS = ["rare", "rare in one class", "cell", "rows"]


@across_places(seed=range(18))
def test_drawn_problems_are_proven(place, seed):
    assert_proven(problem := drawn(seed), problem.fit(place))


@pytest.mark.parametrize("seed", [0, 1, 2, 136, 383])
def test_many_classes_are_proven(seed):
    assert_proven(problem := hostile_logistic.drawn_with_many_classes(seed), problem.fit())


def test_many_classes_beside_huge_rows_get_enough_newton_steps():
    assert hostile_logistic.drawn_with_many_classes(976).fit().converged  # it takes over 200


@across_places(kind=KINDS)
def test_a_few_huge_values_do_not_end_the_fit(place, kind):
    assert_proven(problem := spoilt(kind, 0), problem.fit(place))


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimator_reaches_the_optimum_beside_a_few_huge_values(kind):
    problem = spoilt(kind, 1)
    model = pcabench.LogisticRegression().fit(problem.X, problem.y)
    assert model.converged_
    assert model.score(problem.X, problem.y) > 0.71
    start = problem.parameters(model.coef_, model.intercept_)
    assert problem.value(start) <= problem.descend(start) * (1 + model.tol)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_huge_values_that_a_sample_of_streamed_rows_misses(monkeypatch, kind, remote):
    monkeypatch.setattr(heuristics, "MOST_HELD", 2**17)
    problem = spoilt(kind, 0)
    assert_proven(problem, fit_logistic(Costly(problem.X, remote).labelled(problem.y), 2, 1.0))


@pytest.mark.parametrize("kind", KINDS)
def test_huge_values_in_scores_that_are_never_computed(kind):
    raw = spoilt(kind, 0)
    fitted = decompose(ArraySource(raw.X), 12)
    scores = projected(Costly(raw.X), fitted)
    model = fit_logistic(scores.labelled(raw.y), 2, 1.0, variances=fitted.variances)
    exact = raw.X @ scores.transposed.astype(np.float64) + scores.offset
    assert_proven(Problem(exact, raw.y), model)


@pytest.mark.parametrize("newton", [False, True])
@pytest.mark.parametrize("huge", [1e3, 1e7])
@pytest.mark.parametrize("classes", [2, 3])
def test_huge_values_in_folded_sparse_rows(monkeypatch, classes, huge, newton):
    monkeypatch.setattr(heuristics, "MAX_UNKNOWNS", 4096 * newton)
    X = word_counts(200, 250).astype(np.float32)
    y = labels_for(X.toarray(), classes)
    X.data[::397] = huge
    assert_proven(problem := Problem(X, y), problem.fit())


@pytest.mark.parametrize("kind", KINDS)
def test_huge_values_in_more_columns_than_an_exact_hessian_allows(monkeypatch, kind):
    monkeypatch.setattr(heuristics, "MAX_UNKNOWNS", 0)
    assert_proven(problem := spoilt(kind, 0), problem.fit())


@pytest.mark.parametrize("most", [0, 1, 3, 8])
@pytest.mark.parametrize("seed", range(6))
def test_the_bound_of_an_unfinished_fit_holds_too(seed, most):
    model = (problem := drawn(seed)).fit(most_iterations=most)
    assert model.gap >= problem.gap(model.coef, model.intercept) - SLACK
    assert model.converged == (model.gap <= 1e-4)
    assert model.iterations <= most


@pytest.mark.parametrize("tol", [5e-2, 1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_bound_from_some_of_many_sorted_rows_holds(tol, weighted):
    problem = _tall(weighted)
    assert_proven(problem, problem.fit(tol=tol), tol)


@cache
def _tall(weighted):
    X = vectors(60_000, 8, mean=2.0)
    y = labels_for(X, 3)
    return Problem(X[np.argsort(y)], np.sort(y), 1.0, 1.0 + np.sort(y) if weighted else None)


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_penalty_there_is_no_bound_but_the_optimum(kind):
    problem = spoilt(kind, 0)
    model = Problem(problem.X, problem.y, np.inf).fit()
    assert model.converged
    assert np.isnan(model.gap)
    assert Problem(problem.X, problem.y, 1e12).gap(model.coef, model.intercept) <= 1e-4


@pytest.mark.parametrize("shape", [(60, 40), (100, 2100)])
def test_separable_rows_without_a_penalty_end_soon(shape):
    X, y = vectors(*shape), np.arange(shape[0]) % 3
    model = Problem(X, y, np.inf).fit()
    np.testing.assert_array_equal(np.argmax(X @ model.coef.T + model.intercept, axis=1), y)
    assert model.iterations < 200


@pytest.mark.parametrize("seed", range(8))
def test_the_oracle_ends_at_the_same_value_from_elsewhere(seed):
    model = (problem := drawn(seed)).fit()
    polished = problem.descend(problem.parameters(model.coef, model.intercept))
    assert polished == pytest.approx(problem.optimum(), rel=SLACK)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_oracle_agrees_with_scikit_learn_on_plain_rows(classes):
    X = vectors(400, 6)
    y = labels_for(X, classes)
    assert Problem(X, y, 0.3).optimum() / len(y) == pytest.approx(optimum(X, y, 0.3), rel=SLACK)


@pytest.mark.parametrize(
    ("offset", "dtype"), [(0, np.float32), (100, np.float32), (4e6, np.float64)]
)
def test_the_estimator_keeps_the_digits_that_the_bound_is_for(offset, dtype):
    X = np.rint(4 * vectors(2000, 6, mean=0))
    problem = Problem(X + np.float32(offset), labels_for(X, 3))
    model = pcabench.LogisticRegression().fit(problem.X, problem.y)
    assert model.coef_.dtype == model.intercept_.dtype == dtype
    assert problem.gap(model.coef_, model.intercept_) <= model.gap_ <= model.tol


def test_a_fit_that_cannot_be_proven_warns():
    X = scipy.sparse.csr_array(vectors(300, 5))
    with pytest.warns(ConvergenceWarning, match="before proving"):
        model = pcabench.LogisticRegression(1e60).fit(X, labels_for(X.toarray(), 2))
    assert not model.converged_
    assert model.gap_ > model.tol


def test_another_backend_has_no_bound():
    X = vectors(300, 5)
    assert np.isnan(pcabench.LogisticRegression(backend="sklearn").fit(X, labels_for(X, 2)).gap_)


def test_the_long_run_counts_faults(monkeypatch, capsys):
    monkeypatch.setattr(Problem, "fit", partialmethod(Problem.fit, most_iterations=0))
    hostile_logistic.main(["--trials", "2"])
    assert "wrong: 0, bound too low: 0, unconverged: 2" in capsys.readouterr().out
