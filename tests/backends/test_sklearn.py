"""What differs between scikit-learn 1.9, which scikit-learn-intelex needs, and later releases."""

import numpy as np
import pytest

import pcabench
from pcabench.backends import Problem, Training
from pcabench.backends.registry import get_backend, usable_backend
from pcabench.backends.sklearn import is_sklearn_1_9
from pcabench.errors import UnavailableError
from tests.problems import labels_for, objective, optimum, vectors


def solvers(name, problem):
    return {ladder[0]["solver"] for ladder in get_backend(name).ladders(problem)}


@pytest.mark.parametrize("C", [0.01, 30.0])
def test_C_keeps_its_meaning_and_the_record_names_the_real_solver(C):
    X = vectors(300, 8, mean=0.1, dtype=np.float64)
    y = labels_for(X, 3)
    options = {"tol": 1e-10, "max_iter": 5000}
    model = get_backend("sklearn").fit_logistic(X, Training(y, 3, C), options)
    ours = pcabench.LogisticRegression(C, tol=1e-10).fit(X, y)
    reached = objective(X, y, model.coef, model.intercept, C)
    assert reached == pytest.approx(objective(X, y, ours.coef_, ours.intercept_, C), rel=1e-6)
    assert model.solver == "lbfgs"


def test_every_solver_that_is_tuned_reaches_the_optimum():
    X = vectors(60, 30, mean=0.1, dtype=np.float64)
    y, backend = labels_for(X, 3), get_backend("sklearn")
    found = set()
    for ladder in backend.ladders(Problem("logistic", 60, 30, 3)):
        model = backend.fit_logistic(X, Training(y, 3, 1.0), ladder[-4])
        reached = objective(X, y, model.coef, model.intercept, 1.0)
        assert reached == pytest.approx(optimum(X, y, 1.0), rel=1e-5)
        found.add(model.solver)
    newer = set() if is_sklearn_1_9() else {"newton-cd-gram"}
    assert found == {"lbfgs", "newton-cg", "newton-cholesky", *newer}


@pytest.mark.parametrize("name", ["sklearn", "sklearnex", "sklearn-cupy", "cuml"])
def test_centring_is_offered_for_dense_rows_that_are_not_centred_already(name):
    def offered(**known):
        ladders = get_backend(name).ladders(Problem("logistic", 60, 30, 3, **known))
        return {"centre" in options for ladder in ladders for options in ladder}

    assert offered() == {True, False}
    assert offered(sparse=True) == offered(centred=True) == {False}


def test_centring_saves_iterations_on_rows_with_a_large_mean():
    X = vectors(600, 24, mean=3.0)
    training, backend = Training(labels_for(X, 3), 3, 1.0), get_backend("sklearn")
    plain, centred = (
        backend.fit_logistic(X, training, {"max_iter": 5000, "centre": centre})
        for centre in (False, True)
    )
    assert centred.iterations < plain.iterations / 2


def test_a_gpu_is_offered_only_the_solvers_that_dispatch():
    from sklearn.linear_model import LogisticRegression
    from sklearn.utils import get_tags

    problem = Problem("logistic", 60, 30, 3)
    assert solvers("sklearn-cupy", problem) == {
        solver
        for solver in solvers("sklearn", problem)
        if get_tags(LogisticRegression(solver=solver)).array_api_support
    }


@pytest.mark.skipif(
    bool(get_backend("sklearnex").why_missing()) or is_sklearn_1_9(),
    reason="scikit-learn-intelex is not installed beside a later scikit-learn than 1.9",
)
def test_sklearnex_says_which_scikit_learn_it_needs():
    with pytest.raises(UnavailableError, match=r"needs scikit-learn 1\.9.*\[peers\]"):
        usable_backend("sklearnex")
    result = pcabench.run(
        "digits", backends=["sklearnex", "numpy"], rows=200, components=4, repeats=1, tune=False
    )
    statuses = {cell.status for cell in result.record.cells if cell.backend == "sklearnex"}
    assert statuses == {"unavailable"}
