"""What every backend must do. Subclass `Conformance` with a `backend` fixture to check one."""

import json

import numpy as np
import pytest

from pcabench.backends import Problem, Training
from pcabench.errors import UnsupportedError
from tests.problems import exact_variances, gap, labels_for, shortfall, vectors

ROWS, DIMS, K = 600, 24, 6


def require(backend, task):
    if task not in backend.tasks:
        pytest.skip(f"{backend.name} has no {task}")


def decompose(backend, task, X, options=None):
    """The record, and a function that projects host rows with it."""
    if options is None:
        options = backend.accurate(Problem(task, *X.shape, K))
    fitted = getattr(backend, f"fit_{task}")(backend.upload(X), K, options)
    return fitted, lambda rows: backend.download(
        backend.project(backend.upload(rows), fitted, options)
    )


def train(backend, X, y, C, options=None, weights=None):
    classes, put = int(y.max()) + 1, backend.place.put
    if options is None:
        options = backend.accurate(Problem("logistic", *X.shape, classes))
    training = Training(put(y), classes, C, None if weights is None else put(weights))
    return backend.fit_logistic(backend.upload(X), training, options), options


class Conformance:
    @pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
    def test_pca(self, backend, dtype):
        require(backend, "pca")
        X = vectors(ROWS, DIMS, mean=0.3, dtype=dtype)
        fitted, project = decompose(backend, "pca", X)
        assert all(type(x) is np.ndarray for x in (fitted.mean, fitted.axes, fitted.variances))
        assert shortfall(X, fitted.axes) < 1e-5
        np.testing.assert_allclose(fitted.mean, X.mean(axis=0, dtype=float), atol=1e-5)
        np.testing.assert_allclose(fitted.variances, exact_variances(X)[:K], rtol=1e-3)
        assert fitted.total_variance == pytest.approx(exact_variances(X).sum(), rel=1e-3)
        assert np.all(fitted.axes.max(axis=1) > -fitted.axes.min(axis=1))
        for rows in (X, X[:1]):
            expected = (rows.astype(float) - fitted.mean) @ fitted.axes.T
            np.testing.assert_allclose(project(rows), expected, atol=1e-4)

    def test_svd(self, backend):
        require(backend, "svd")
        X = vectors(ROWS, DIMS, mean=0.3)
        fitted, project = decompose(backend, "svd", X)
        assert fitted.mean is None
        assert shortfall(X, fitted.axes, centre=False) < 1e-5
        np.testing.assert_allclose(project(X), X @ fitted.axes.T, atol=1e-4)
        np.testing.assert_allclose(fitted.variances, project(X).var(axis=0), rtol=1e-2)

    @pytest.mark.parametrize("classes", [2, 4])
    def test_logistic_regression(self, backend, classes):
        require(backend, "logistic")
        X = vectors(ROWS, DIMS, mean=0.1)
        y = labels_for(X, classes)
        model, options = train(backend, X, y, 0.3)
        assert model.coef.shape == (1 if classes == 2 else classes, DIMS)
        assert gap(X, y, model.coef, model.intercept, 0.3) < 1e-3
        logits = X @ model.coef.T + model.intercept
        expected = logits[:, 0] > 0 if classes == 2 else logits.argmax(axis=1)
        y_pred = backend.download(backend.predict(backend.upload(X), model, options))
        np.testing.assert_array_equal(y_pred, expected)

    @pytest.mark.parametrize("classes", [2, 4])
    def test_centring_changes_neither_the_problem_nor_the_rows(self, backend, classes):
        require(backend, "logistic")
        problem = Problem("logistic", ROWS, DIMS, classes)
        centring = [ladder for ladder in backend.ladders(problem) if ladder[0].get("centre")]
        if not centring:
            pytest.skip(f"{backend.name} has no option to centre")
        X = vectors(ROWS, DIMS, mean=3.0)
        y, placed = labels_for(X, classes), backend.upload(X.copy())
        options = {**centring[0][-1], "max_iter": 100}
        model = backend.fit_logistic(placed, Training(backend.place.put(y), classes, 0.3), options)
        assert gap(X, y, model.coef, model.intercept, 0.3) < 1e-4
        logits = X @ model.coef.T + model.intercept
        expected = logits[:, 0] > 0 if classes == 2 else logits.argmax(axis=1)
        y_pred = backend.download(backend.predict(placed, model, options))
        np.testing.assert_array_equal(y_pred, expected)
        np.testing.assert_array_equal(backend.download(placed), X)

    def test_weights_are_honoured_or_refused(self, backend):
        require(backend, "logistic")
        X = vectors(ROWS, DIMS, mean=0.1)
        y = labels_for(X, 3)
        weights = np.array([1, 30, 0.1], np.float32)[y]
        try:
            model, _ = train(backend, X, y, 0.3, weights=weights)
        except UnsupportedError as refusal:
            pytest.skip(str(refusal))
        assert gap(X, y, model.coef, model.intercept, 0.3, weights) < 1e-3

    @pytest.mark.parametrize("task", ["pca", "svd", "logistic"])
    def test_every_ladder_runs_and_ends_at_the_target(self, backend, task):
        require(backend, task)
        X = vectors(ROWS, DIMS, mean=0.1)
        y = labels_for(X, 3)

        def error(options):
            if task == "logistic":
                model, _ = train(backend, X, y, 1.0, options)
                return gap(X, y, model.coef, model.intercept, 1.0)
            axes = decompose(backend, task, X, options)[0].axes
            return shortfall(X, axes, centre=task == "pca")

        for ladder in backend.ladders(Problem(task, ROWS, DIMS, 3 if task == "logistic" else K)):
            assert json.loads(json.dumps(ladder)) == ladder
            assert np.isfinite(error(ladder[0]))
            # float32 cannot reach the tightest tolerances, so those run to the last iteration.
            capped = {"max_iter": 100} if "max_iter" in ladder[-1] else {}
            assert error({**ladder[-1], **capped}) < 1e-3
        assert np.isfinite(error({}))

    @pytest.mark.parametrize("order", ["C", "F"])
    def test_the_input_is_never_changed(self, backend, order):
        X = np.array(vectors(ROWS, DIMS), order=order)
        placed = backend.upload(X.copy(order="K"))
        for task in {"pca", "svd"} & set(backend.tasks):
            ladders = backend.ladders(Problem(task, ROWS, DIMS, K))
            for options in [{}, *(ladder[-1] for ladder in ladders)]:
                fitted = getattr(backend, f"fit_{task}")(placed, K, options)
                backend.project(placed, fitted, options)
        np.testing.assert_array_equal(backend.download(placed), X)

    def test_what_it_lacks_is_refused(self, backend):
        lacking = {"pca", "svd", "logistic"} - set(backend.tasks)
        if not lacking:
            pytest.skip(f"{backend.name} does everything")
        X = vectors(ROWS, DIMS)
        for task in lacking - {"logistic"}:
            with pytest.raises(UnsupportedError, match=backend.name):
                decompose(backend, task, X, {})
        if "logistic" in lacking:
            with pytest.raises(UnsupportedError, match=backend.name):
                train(backend, X, labels_for(X, 2), 1.0)

    def test_device_memory_is_counted_on_a_gpu_only(self, backend):
        X = vectors(ROWS, DIMS)
        peak = backend.device_peak(lambda: decompose(backend, backend.tasks[0], X))
        assert peak >= X.nbytes if backend.device == "gpu" else peak is None
