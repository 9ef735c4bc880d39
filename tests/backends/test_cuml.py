"""cuML's adapter: its rules on the CPU, its arguments against cuML, its traps on a GPU."""

import re
from pathlib import Path

import numpy as np
import pytest

import pcabench
from pcabench.backends import Problem, cuml_rules
from pcabench.errors import UnsupportedError
from tests.problems import labels_for, vectors

SOURCES = {
    "pca": "decomposition/pca.pyx",
    "svd": "decomposition/tsvd.pyx",
    "logistic": "linear_model/logistic_regression.py",
}
RESULTS = {
    "pca": "components_ mean_ explained_variance_ explained_variance_ratio_ singular_values_",
    "svd": "components_ explained_variance_ explained_variance_ratio_ singular_values_",
    "logistic": "coef_ intercept_ n_iter_",
}


def problem(task, rows=1000, dims=50, outputs=3, sparse=False):
    return Problem(task, rows, dims, outputs, sparse)


def test_C_passes_unchanged_with_a_normalised_penalty():
    given = cuml_rules.arguments(problem("logistic"), {"tol": 1e-3, "assume_finite": True}, C=7.0)
    assert (given["C"], given["penalty_normalized"], given["tol"]) == (7.0, True, 1e-3)
    assert "assume_finite" not in given


def test_the_solver_goes_under_each_class_s_own_name_and_cuml_never_whitens():
    pca = cuml_rules.arguments(problem("pca"), {"solver": "jacobi"})
    svd = cuml_rules.arguments(problem("svd"), {"solver": "jacobi"})
    assert (pca["svd_solver"], pca["whiten"], svd["algorithm"]) == ("jacobi", False, "jacobi")


@pytest.mark.parametrize(
    ("task", "options"),
    [("pca", {"solver": "randomized"}), ("pca", {"whiten": True}), ("logistic", {"solver": "sag"})],
)
def test_scikit_learn_s_options_are_not_forwarded(task, options):
    with pytest.raises(UnsupportedError):
        cuml_rules.arguments(problem(task), options)


@pytest.mark.parametrize(
    ("refused", "allowed"),
    [
        (problem("pca", 2**21, 1024), problem("pca", 2**21 - 1, 1024)),
        (problem("logistic", 2**21, 1024), problem("logistic", 2**21, 1024, sparse=True)),
        (problem("logistic", 2**24, 8, 128), problem("logistic", 2**24, 8, 127)),
        (problem("pca", 10, 46_341), problem("pca", 10, 46_340)),
        (problem("pca", 10, 50, 11), problem("pca", 10, 50, 10)),
        (problem("svd", sparse=True), problem("svd")),
    ],
)
def test_limits(refused, allowed):
    cuml_rules.check_limits(allowed)
    with pytest.raises(UnsupportedError):
        cuml_rules.check_limits(refused)


def test_weights_are_refused():
    with pytest.raises(UnsupportedError, match="ignores weights"):
        cuml_rules.check_limits(problem("logistic"), weighted=True)


@pytest.fixture
def cuml():
    """It imports, and its estimators construct, without a GPU."""
    return pytest.importorskip("cuml")


def class_source(cuml, task):
    text = (Path(cuml.__file__).parent / SOURCES[task]).read_text()
    return text[text.index(f"\nclass {cuml_rules.CLASS_NAMES[task]}(") :]


@pytest.mark.parametrize("task", SOURCES)
def test_the_real_class_takes_every_argument_that_we_pass(cuml, task):
    rungs = [rung for ladder in cuml_rules.ladders(problem(task)) for rung in ladder]
    for options in [{}, cuml_rules.accurate(problem(task)), *rungs]:
        given = cuml_rules.arguments(problem(task), options)
        estimator = getattr(cuml, cuml_rules.CLASS_NAMES[task])(**given)
        assert given.items() <= estimator.get_params().items()


@pytest.mark.parametrize("task", SOURCES)
def test_every_result_that_we_read_is_set_by_the_real_class(cuml, task):
    assigned = re.findall(r"self\.(\w+_) = ", class_source(cuml, task))
    assert set(RESULTS[task].split()) <= set(assigned)


@pytest.mark.parametrize("task", ["pca", "svd"])
def test_our_solver_names_are_known_to_the_real_class(cuml, task):
    code = re.sub(r'""".*?"""', "", class_source(cuml, task), flags=re.DOTALL)
    assert all(f'"{solver}"' in code for solver in cuml_rules.SOLVERS)


@pytest.mark.gpu("cuml")
class TestTraps:
    def test_a_slice_is_whitened_like_the_whole(self):
        X = vectors(2000, 30)
        pca = pcabench.PCA(5, whiten=True, backend="cuml")
        whole = pca.fit_transform(X)
        np.testing.assert_allclose(whole.std(axis=0, ddof=1), 1, rtol=1e-3)
        np.testing.assert_allclose(pca.transform(X[:100]), whole[:100], atol=1e-4)

    def test_weights_are_still_ignored_by_cuml_and_so_refused_by_us(self):
        import cuml

        X = vectors(2000, 10, mean=0.1)
        y, extreme = labels_for(X, 3), {0: 1000.0, 1: 1.0, 2: 0.001}
        with pytest.raises(UnsupportedError):
            pcabench.LogisticRegression(class_weight=extreme, backend="cuml").fit(X, y)
        if np.mean(cuml.LogisticRegression(class_weight=extreme).fit(X, y).predict(X) == 0) > 0.9:
            pytest.skip("this cuML honours weights, so check_limits need no longer refuse them")

    def test_a_fortran_ordered_device_array_keeps_every_bit(self):
        import cupy

        X = vectors(2000, 30, mean=50)
        placed = cupy.asfortranarray(cupy.asarray(X))
        pcabench.PCA(5, backend="cuml").fit_transform(placed)
        np.testing.assert_array_equal(placed.get(), X)

    def test_more_values_than_32_bits_can_count_are_refused(self):
        import cupy

        from pcabench.backends import Training
        from pcabench.backends.cuml import CumlBackend

        X = cupy.broadcast_to(cupy.ones(1024, cupy.float32), (2**21, 1024))
        with pytest.raises(UnsupportedError, match="32 bits"):
            CumlBackend().fit_pca(X, 4, {})
        with pytest.raises(UnsupportedError, match="32 bits"):
            CumlBackend().fit_logistic(X, Training(cupy.arange(2**21) % 2, 2, 1.0), {})
