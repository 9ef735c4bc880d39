from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pcabench.backends.fitted import model_of
from pcabench.data.source import ArraySource
from pcabench.measure.referee.logistic import LogisticReferee, prediction_faults


def data(classes, rows=400, dims=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, dims))
    y = (X @ rng.standard_normal((dims, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return X, y


def optimum(X, y, C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(X, y)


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
