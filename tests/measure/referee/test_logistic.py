from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pcabench.backends.fitted import decomposition_of, model_of
from pcabench.backends.sklearn import penalty
from pcabench.data.sources.base import ArraySource
from pcabench.measure.referee import logistic
from pcabench.measure.referee.logistic import LogisticReferee, prediction_faults
from tests.engine.hostile_logistic import Problem, drawn
from tests.engine.test_hostile_logistic import KINDS, spoilt


def data(classes, rows=400, dims=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, dims))
    y = (X @ rng.standard_normal((dims, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return X, y


def optimum(X, y, C):
    return LogisticRegression(**penalty(C), solver="newton-cholesky", tol=1e-10).fit(X, y)


def objective(model, X, y, C):
    return log_loss(y, model.predict_proba(X)) + np.sum(model.coef_**2) / (2 * C * len(X))


def gap(X, y, C, model):
    return LogisticReferee(ArraySource(X, y), C).gap(model)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("C", [0.01, 100.0])
@pytest.mark.parametrize("noise", [0, 0.02, 3])
def test_gap_is_the_excess_over_scikit_learns_optimum(classes, C, noise):
    X, y = data(classes)
    model = optimum(X, y, C)
    best = objective(model, X, y, C)
    model.coef_ += noise * np.random.default_rng(1).standard_normal(model.coef_.shape) / 3
    expected = objective(model, X, y, C) / best - 1
    assert gap(X, y, C, model_of(model, "")) == pytest.approx(expected, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("form", ["badly scaled", "wide", "separable"])
def test_optimum_is_found_from_nothing_on_hard_problems(form):
    X, y = data(3, *((40, 90) if form == "wide" else (400, 8)))
    if form == "badly scaled":
        X = X * np.geomspace(1, 316, 8) + 20
    if form == "separable":
        X = X + 8 * np.eye(8)[y]
    model = optimum(X, y, 1.0)
    found = model_of(model, "")
    nothing = replace(found, coef=0 * found.coef, intercept=0 * found.intercept)
    expected = np.log(3) / objective(model, X, y, 1.0) - 1
    assert gap(X, y, 1.0, nothing) == pytest.approx(expected, rel=1e-5)


def test_the_answer_to_another_problem_misses_the_target():
    X, y = data(3)
    other_C = optimum(X, y, 0.1)
    no_intercept = LogisticRegression(fit_intercept=False).fit(X + 2, y)
    assert gap(X, y, 1.0, model_of(other_C, "")) > 1e-2
    assert gap(X + 2, y, 1.0, model_of(no_intercept, "")) > 1e-3


def test_coefficients_that_cannot_be_scored_have_an_infinite_gap():
    X, y = data(3)
    model = model_of(optimum(X, y, 1.0), "")
    for wrong in (
        replace(model, coef=model.coef * np.nan),
        replace(model, coef=model.coef[:, 1:]),
        replace(model, coef=model.coef[:1], intercept=model.intercept[:1]),
        replace(model, intercept=model.intercept[1:]),
    ):
        assert gap(X, y, 1.0, wrong) == np.inf


@pytest.mark.parametrize("classes", [2, 4])
def test_predictions_must_follow_from_the_coefficients(classes):
    X, y = data(classes)
    model = optimum(X, y, 1.0)
    assert not prediction_faults(X, model.predict(X), model_of(model, ""))
    assert prediction_faults(X, y, model_of(model, ""))  # the truth, which it could not know


class Counted(ArraySource):
    passes = 0

    def sum(self, function, rows):
        self.passes += 1
        return super().sum(function, rows)


@pytest.mark.parametrize("room", [True, False])
@pytest.mark.parametrize("form", ["plain", "rare class", "rare column"])
def test_a_sample_steers_to_the_optimum_of_all_rows(monkeypatch, form, room):
    monkeypatch.setattr(logistic, "_SAMPLE_VALUES", 8 * 1500)
    monkeypatch.setattr("pcabench.measure.referee.rows.fits", lambda *_: room)
    X, y = data(3, 20_000)
    if form == "rare class":
        y[:3] = 3
    if form == "rare column":
        X[:, 0] = (np.arange(len(X)) < 12) * (y + 1)
    model = optimum(X, y, 1.0)
    best = objective(model, X, y, 1.0)
    model.coef_ += 0.02 * np.random.default_rng(1).standard_normal(model.coef_.shape)
    found = LogisticReferee(source := Counted(X, y), 1.0).gap(model_of(model, ""))
    assert found == pytest.approx(objective(model, X, y, 1.0) / best - 1, abs=2e-7)
    assert form != "plain" or source.passes <= 5


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_features_through_a_decomposition_are_its_scores(monkeypatch, classes, sampled, form):
    if sampled:
        monkeypatch.setattr(logistic, "_SAMPLE_VALUES", 8 * 500)
    X, y = data(classes, 3000)
    pca = PCA(5).fit(X := X + 50)
    model = optimum(scores := pca.transform(X), y, 1.0)
    best = objective(model, scores, y, 1.0)
    model.coef_ *= 1.1
    referee = LogisticReferee(ArraySource(form(X), y), 1.0, decomposition_of(pca, "", centred=True))
    expected = objective(model, scores, y, 1.0) / best - 1
    assert referee.gap(model_of(model, "")) == pytest.approx(expected, abs=2e-7)


def assert_gaps_are_the_oracle_s(problem):
    """Whichever answer the referee starts from."""
    for most in (0, 2, 2000):
        model = problem.fit(most_iterations=most)
        found = LogisticReferee(ArraySource(problem.X, problem.y), problem.C).gap(model)
        assert 1 + found == pytest.approx(1 + problem.gap(model.coef, model.intercept), rel=1e-5)


@pytest.mark.parametrize("unknowns", [0, 2000])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("kind", KINDS)
def test_a_few_huge_values_do_not_hide_the_optimum(monkeypatch, kind, form, unknowns):
    monkeypatch.setattr(logistic, "_MOST_UNKNOWNS", unknowns)
    problem = spoilt(kind, 0, 1000)
    assert_gaps_are_the_oracle_s(Problem(form(problem.X), problem.y))


@pytest.mark.parametrize("seed", range(8))
def test_hostile_columns_do_not_hide_the_optimum(seed):
    problem = drawn(seed, most_rows=400)
    assert_gaps_are_the_oracle_s(Problem(problem.X, problem.y, problem.C))
