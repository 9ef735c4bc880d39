"""The printed Python must run, and must be the fit that was predicted."""

import ast
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import pcabench
from pcabench.backends.protocol import Training
from pcabench.backends.registry import get_backend
from pcabench.backends.sklearn import penalty
from pcabench.io.load import open_rows
from pcabench.measure.workload import Choice
from pcabench.studies.pick.code import python_for
from pcabench.studies.pick.records import Question
from pcabench.studies.pick.routes import standard_routes
from pcabench.studies.pick.shape import Shape
from tests.conftest import backend_or_skip, on_any_device, on_gpu

SHAPE = Shape(600, 40, 6, 3)
NAMES = ["numpy", "sklearn", "sklearnex", "faiss", *map(on_gpu, ("cupy", "cuml", "sklearn-cupy"))]
NAMES += [on_gpu("cuml-incremental"), *on_any_device("torch"), *on_any_device("torch-linalg")]


def choices(backend, shape):
    reduce, train = (
        standard_routes(backend, shape.problem(task))[0].choice(backend, shape.problem(task))
        for task in ("pca", "logistic")
    )
    return reduce, train if "logistic" in backend.tasks else None


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize(("dtype", "on_disk"), [("float32", False), ("float16", True)])
@pytest.mark.parametrize("name", NAMES)
def test_the_code_gives_what_the_measured_settings_give(name, dtype, on_disk, kept, tmp_path):
    backend, shape = backend_or_skip(name), replace(SHAPE, dtype=dtype)
    data, (reduce, train) = pcabench.synthetic(600, 40, 3, dtype), choices(backend, shape)
    np.save(tmp_path / "X.npy", data.X)
    question = Question(shape, 0.03, read_seconds=1.0 if on_disk else None)
    left = {"X": open_rows(tmp_path / "X.npy") if on_disk else data.X.copy(), "y": data.y}
    exec(python_for(backend, "pca", question, reduce, train, on_disk, kept), left)

    rows = backend.upload(data.X)
    Z = backend.project(rows, backend.fit_pca(rows, 6, reduce.options), reduce.options)
    scores = backend.download(left["Z"])
    assert scores.dtype == np.float32
    np.testing.assert_allclose(abs(scores), abs(backend.download(Z)), atol=2e-3)
    if train:
        training = Training(backend.place.put(data.codes), 3, 0.03)
        coef = left["model"].coef if hasattr(left["model"], "coef") else left["model"].coef_
        expected = backend.fit_logistic(Z, training, train.options).coef
        np.testing.assert_allclose(backend.download(coef), expected, atol=2e-3)


@pytest.mark.parametrize("name", ["sklearn", "sklearnex", on_gpu("cuml")])
def test_the_code_centres_as_the_backend_does(name):
    backend, data = backend_or_skip(name), pcabench.synthetic(600, 40, 3)
    train = Choice(backend.ladders(SHAPE.problem("logistic"))[0][7])
    assert train.options["centre"]
    task = "svd" if "svd" in backend.tasks else "pca"
    left = {"X": data.X + 1, "y": data.y}
    exec(python_for(backend, task, Question(SHAPE, 1.0), Choice(), train, False, True), left)
    training = Training(backend.place.put(data.codes), 3, 1.0)
    expected = backend.fit_logistic(left["Z"], training, train.options)
    np.testing.assert_allclose(backend.download(left["model"].coef_), expected.coef, atol=2e-3)
    intercept = backend.download(left["model"].intercept_)
    np.testing.assert_allclose(intercept, expected.intercept, atol=2e-2)


def test_options_threads_and_configuration_all_reach_the_library(monkeypatch):
    import sklearn
    from sklearn.linear_model import LogisticRegression

    seen, fit = [], LogisticRegression.fit

    def watched(self, *arguments):
        threads = {pool["num_threads"] for pool in threadpool_info()}
        seen.append((threads, sklearn.get_config()["assume_finite"]))
        return fit(self, *arguments)

    monkeypatch.setattr(LogisticRegression, "fit", watched)
    reduce = Choice({"svd_solver": "randomized", "iterated_power": 9})
    train = Choice({"solver": "newton-cg", "tol": 5e-5, "assume_finite": True}, threads=3)
    data, backend = pcabench.synthetic(600, 40, 3), get_backend("sklearn")
    left = {"X": data.X, "y": data.y}
    exec(python_for(backend, "pca", Question(SHAPE, 7.0), reduce, train, False, True), left)
    assert reduce.options.items() <= left["reducer"].get_params().items()
    expected = {"solver": "newton-cg", "tol": 5e-5, **penalty(7)}
    assert expected.items() <= left["model"].get_params().items()
    assert seen == [({3}, True)]


@pytest.mark.parametrize("name", ["cupy", "cuml", "sklearn-cupy"])
def test_the_code_for_a_gpu_is_python_that_leaves_a_model(name):
    backend = get_backend(name)
    code = python_for(backend, "pca", Question(SHAPE, 1.0), *choices(backend, SHAPE), False, True)
    names = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    assert names >= {"reducer", "Z", "model"}
