"""cuML's adapter: its rules on the CPU, its arguments against cuML, its traps on a GPU."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import IncrementalPCA

import pcabench
from pcabench.backends import Problem, cuml_rules
from pcabench.backends.cuml import pool_memory
from pcabench.backends.cuml_incremental import fit_in_batches
from pcabench.data.sources.base import ArraySource
from pcabench.errors import UnsupportedError
from tests.problems import labels_for, shortfall, vectors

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


@pytest.mark.parametrize("block_rows", [7, 333, 5000])
@pytest.mark.parametrize("rows", [8, 103, 2003])
def test_our_loop_gives_the_batches_that_incremental_pca_would_take(rows, block_rows):
    """On scikit-learn's class, of which cuML's is a port."""

    class Cut(ArraySource):
        def scan(self, function, rows=0):
            return self.map(function, block_rows)

    X = vectors(rows, 10, dtype=np.float64)
    expected = IncrementalPCA(4)
    for start in range(0, rows, 50):
        expected.partial_fit(X[start : start + 50])
    fitted = fit_in_batches(IncrementalPCA, Cut(X), 4, {})
    np.testing.assert_allclose(fitted.axes, expected.components_, atol=1e-12)
    for ladder in cuml_rules.incremental_ladders():
        exact = fit_in_batches(IncrementalPCA, Cut(X), 4, ladder[-1])
        assert exact.axes.shape == (4, 10)
        assert shortfall(X, exact.axes) < 1e-10
        assert exact.total_variance == pytest.approx(X.var(axis=0, ddof=1).sum())


def test_incremental_pca_is_limited_by_its_batch_and_not_by_all_rows():
    given = cuml_rules.incremental_arguments(problem("pca", 10**9, 1024, 64), {})
    assert (given["n_components"], given["batch_size"]) == (64, 5 * 1024)
    with pytest.raises(UnsupportedError, match="no 'tol'"):
        cuml_rules.incremental_arguments(problem("pca"), {"tol": 1})


@pytest.fixture
def cuml():
    """It imports, and its estimators construct, without a GPU."""
    return pytest.importorskip("cuml")


def class_source(cuml, task):
    text = (Path(cuml.__file__).parent / SOURCES[task]).read_text()
    return text[text.index(f"\nclass {cuml_rules.CLASS_NAMES[task]}(") :]


def test_the_real_incremental_pca_takes_our_arguments_and_sets_our_results(cuml):
    given = cuml_rules.incremental_arguments(problem("pca"), {})
    assert given.items() <= cuml.IncrementalPCA(**given).get_params().items()
    source = (Path(cuml.__file__).parent / "decomposition/incremental_pca.py").read_text()
    method = source[source.index("def partial_fit") : source.index("def transform")]
    assert set(RESULTS["pca"].split()) <= set(re.findall(r"self\.(\w+_) = ", method))


@pytest.mark.usefixtures("cuml")
def test_the_real_rmm_has_the_pool_that_we_ask_for():
    from rmm import mr

    used = re.findall(r"\bmr\.(\w+)", inspect.getsource(pool_memory))
    assert len(used) >= 4
    assert all(hasattr(mr, name) for name in used)
    source = Path(inspect.getfile(mr)).parents[1] / "pylibrmm/memory_resource/_memory_resource.pyx"
    pool = source.read_text().partition("class PoolMemoryResource")[2]
    assert "initial_pool_size" in pool[: pool.index("):", pool.index("__cinit__"))]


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
    @pytest.mark.parametrize(
        ("chosen", "kind"),
        [("CudaMemoryResource", "Pool"), ("CudaAsyncMemoryResource", "CudaAsync")],
    )
    def test_a_fit_pools_memory_but_keeps_live_arrays_and_a_chosen_resource(
        self, chosen, kind, monkeypatch
    ):
        import cuml  # noqa: F401
        import cupy
        from rmm import mr

        monkeypatch.setattr("pcabench.backends.cuml._pooled_cards", set())
        mr.set_current_device_resource(getattr(mr, chosen)())
        live, free = cupy.arange(1000), cupy.cuda.Device().mem_info[0]
        pcabench.PCA(5, backend="cuml").fit(vectors(2000, 30))
        assert type(mr.get_current_device_resource()).__name__ == f"{kind}MemoryResource"
        assert cupy.cuda.Device().mem_info[0] > 0.6 * free
        np.testing.assert_array_equal(live.get(), np.arange(1000))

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
