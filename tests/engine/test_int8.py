"""The covariance in 8-bit integers: its errors are noise, and they are kept within `tol`."""

import sys
import tracemalloc

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from pcabench import PCA
from pcabench.backends.registry import get_backend
from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.ops.blas import int8
from pcabench.engine.pca import rounding
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.pca.lanczos import Eigenpairs
from pcabench.errors import NotFiniteError
from pcabench.runtime.resources import Resources
from tests.engine import hostile_pca
from tests.problems import AWKWARD_TO_ROUND, exact_variances, shortfall, vectors
from tests.shards import FORMS, write_shards


@pytest.fixture(scope="module")
def tall():
    return vectors(60_000, 40, decay=0.5)


@pytest.fixture(autouse=True)
def even_where_it_saves_nothing(monkeypatch):
    pytest.importorskip("numkong")
    monkeypatch.setattr(int8, "kernel", hostile_pca.kernel_on_any_processor())
    monkeypatch.setattr(heuristics, "MIN_INT8_COLUMNS", 0)
    monkeypatch.setattr(heuristics, "MULTIPLYING", 0.0)


def assert_right(X, fitted):
    assert shortfall(X, fitted.axes) < 1e-6
    np.testing.assert_allclose(fitted.variances, exact_variances(X)[: len(fitted.axes)], rtol=3e-4)
    np.testing.assert_allclose(fitted.mean, X.mean(axis=0, dtype=float), atol=1e-6)


def standard_errors(X, only=None, reach=10):
    """Of the lower triangle, in units of what independent uniform errors would leave."""
    shift = X.mean(axis=0, dtype=float).astype(np.float32)
    steps = (np.maximum(X.std(axis=0, dtype=float), 0.01) * reach / 125).astype(np.float32)
    total, lower, rounded = int8.scatter_in_int8(X, shift, steps, 0, only)
    moved = (X if only is None else X[only]).astype(np.float64) - shift
    exact, noise = moved.T @ moved, np.square(steps, dtype=float) / 12
    np.testing.assert_allclose(total, moved.sum(axis=0), atol=1e-6 * np.abs(moved).sum(0).max())
    shared = noise * heuristics.INT8_RUN_ROWS / 8  # by columns that are copies, or constant
    one_way = np.outer(exact.diagonal() + len(moved) * shared, noise)
    spread = np.sqrt((one_way + one_way.T) * (1 + np.eye(len(steps)))) + 1e-6 * np.abs(exact)
    return ((lower - exact) / spread)[np.tril_indices(len(steps))], rounded / len(moved)


@pytest.mark.parametrize("kind", AWKWARD_TO_ROUND)
def test_rounding_errors_are_noise_of_the_known_size(kind):
    X = vectors(9001, 70, decay=0.3, mean=0, dtype=np.float64) * 3
    errors, share = standard_errors(
        AWKWARD_TO_ROUND[kind](X, np.random.default_rng(1)).astype("f4")
    )
    assert share > 0.7
    assert 0.5 < np.sqrt(np.mean(errors**2)) < 1.3
    assert np.abs(errors).max() < 5


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.float16, lambda X: np.int8(X * 9), lambda X: X[::-1, ::2]],
    ids=["fortran", "float16", "int8", "strided"],
)
@pytest.mark.parametrize("only", [None, np.arange(1, 9001, 2)], ids=["all", "some"])
def test_any_layout_and_choice_of_rows(form, only):
    errors, share = standard_errors(form(vectors(9001, 150)), only, reach=3.5)
    assert 0.8 < share < 0.99  # so the others took the float32 product
    assert np.abs(errors).max() < 5


def test_a_block_mostly_out_of_range_is_not_rounded():
    errors, share = standard_errors(vectors(5000, 70), reach=2)
    assert share == 0
    assert np.abs(errors).max() < 0.1


def test_a_very_tall_block_does_not_overflow():
    X = np.resize(np.float32([[1, -1], [-1, 1]]), (150_000, 2))
    errors, share = standard_errors(X, reach=1.005)
    assert share == 1
    assert np.abs(errors).max() < 5


def test_a_fit_is_right_and_repeats_whatever_the_threads(tall, two_cores):
    with threadpool_limits(2):
        ours = decompose(ArraySource(tall), 4)
    assert ours.solver == "covariance_int8+eigh"
    assert_right(tall, ours)
    with threadpool_limits(1):
        np.testing.assert_array_equal(decompose(ArraySource(tall), 4).axes, ours.axes)


@pytest.mark.parametrize("form", FORMS)
def test_streamed_rows(tall, form, tmp_path):
    pca = PCA(4).fit(write_shards(tmp_path, tall, form))
    assert pca.solver_ == "covariance_int8+eigh"
    np.testing.assert_allclose(pca.explained_variance_, exact_variances(tall)[:4], rtol=3e-4)


def test_sampled_rows(tall, monkeypatch):
    monkeypatch.setattr(heuristics, "SURVEY_COLUMNS", 0)
    ours = decompose(ArraySource(tall), 4, tol=1e-3)
    assert ours.solver == "sample_int8+eigh"
    assert shortfall(tall, ours.axes) < 1e-3


REFUSED = {
    "weak components in strong columns": lambda X: X + 10 * X[:, :1],
    "equal variances": lambda X: np.linalg.qr(X - X.mean(axis=0))[0],
    "too few rows": lambda X: X[:12_000],
}


@pytest.mark.parametrize("kind", REFUSED)
def test_float32_takes_over(tall, kind, monkeypatch):
    X, checks, check = REFUSED[kind](tall), [], rounding.is_harmless
    monkeypatch.setattr(rounding, "is_harmless", lambda *given: checks.append(1) or check(*given))
    for forecast, passes_wasted in (heuristics.MAX_INT8_FORECAST, 0), (np.inf, 1):
        monkeypatch.setattr(heuristics, "MAX_INT8_FORECAST", forecast)
        ours = decompose(ArraySource(X), 8)
        assert (ours.solver, len(checks)) == ("covariance+eigh", passes_wasted)
        assert_right(X, ours)


def test_float64_no_tolerance_and_no_memory_are_never_rounded(tall):
    little = Resources(memory=2**20, threads=2, scheduler=None)
    for X, options in (tall.astype(float), {}), (tall, {"tol": 0}), (tall, {"resources": little}):
        assert decompose(ArraySource(X), 4, **options).solver == "covariance+eigh"


@pytest.mark.parametrize("decay", [0.05, 0.3, 0.7])
@pytest.mark.parametrize("k", [1, 20, 100])
def test_the_check_is_cautious_but_not_idle(decay, k):
    """Against the true errors of a covariance that has independent noise in its rows."""
    X = vectors(rows := 4000, 200, decay=decay, mean=0, dtype=np.float64)
    steps = X.std(axis=0) / 25
    noisy = X + steps * np.random.default_rng(0).uniform(-0.5, 0.5, X.shape)
    matrix, exact = noisy.T @ noisy / rows - np.diag(steps**2 / 12), X.T @ X / rows
    values, axes = (np.flip(x, -1)[..., : k + rounding.PAST] for x in np.linalg.eigh(matrix))
    best = np.linalg.eigvalsh(exact)[::-1][:k]
    lost = 1 - np.trace(axes[:, :k].T @ exact @ axes[:, :k]) / best.sum()
    kept = max(lost, (np.abs(values[:k] / best - 1).max() / 0.3) ** 2)
    pairs = Eigenpairs(values, axes, "")
    assert not rounding.is_harmless(matrix, pairs, k, steps, rows, kept)
    assert rounding.is_harmless(matrix, pairs, k, steps, rows, kept * (40 if k == 1 else 16))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 31_007])
def test_what_is_not_finite_is_found(tall, value, row):
    X = tall.copy()
    X[row, 5] = value
    with pytest.raises(NotFiniteError):
        decompose(ArraySource(X, streamed=True), 4)


def test_a_value_whose_square_overflows_float32(tall):
    X = tall.copy()
    X[31_007, 5] = 1e30
    ours = decompose(ArraySource(X, streamed=True), 1)
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:1], rtol=1e-6)


def test_it_needs_little_memory():
    X = np.tile(vectors(2000, 256), (60, 1))
    with threadpool_limits(2):
        tracemalloc.start()
        solver = decompose(ArraySource(X), 16).solver
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert solver.startswith("covariance_int8")
    assert peak < X.nbytes / 10 + 32 * 256**2


@pytest.mark.parametrize("fault", ["absent", "no VNNI", "saturating"])
def test_a_kernel_that_cannot_be_trusted_is_not_used(tall, fault, monkeypatch):
    numkong = int8.kernel()
    assert get_backend("numpy").load() == {"numkong": numkong.__version__}
    if fault == "absent":
        monkeypatch.setitem(sys.modules, "numkong", None)
    elif fault == "no VNNI":
        monkeypatch.setattr(numkong, "get_capabilities", lambda: {"haswell": True})
    else:
        monkeypatch.setattr(numkong, "get_capabilities", lambda: {"icelake": True})
        monkeypatch.setattr(
            numkong, "dots_symmetric", lambda X: np.minimum(X @ X.T.astype(int), 2**15)
        )
    monkeypatch.setattr(int8, "kernel", int8.kernel.__wrapped__)
    assert decompose(ArraySource(tall), 4).solver == "covariance+eigh"
    assert get_backend("numpy").load() == {}


@pytest.mark.parametrize("seed", [0, 2, 3, 213])
def test_drawn_problems_are_right(seed):
    problem = hostile_pca.drawn_tall(seed)
    assert not any(hostile_pca.faults(problem, problem.fit()).values())
