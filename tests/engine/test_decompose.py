import tracemalloc
from functools import cache
from itertools import cycle, product

import numpy as np
import pytest
from sklearn.decomposition import PCA, TruncatedSVD
from threadpoolctl import threadpool_limits

from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.project import project
from pcabench.errors import InputError, NotFiniteError
from pcabench.runtime import threads
from pcabench.runtime.arrays import HOST, to_host
from tests.conftest import across_places
from tests.engine.blocks import Blocks
from tests.problems import exact_variances, shortfall, vectors

LAYOUTS = ["C", "F", "strided", "reversed"]


@pytest.fixture(params=["any route", "no short cuts"])
def routes(request, monkeypatch):
    """Small problems must also hold on the routes that large ones take."""
    if request.param == "no short cuts":
        monkeypatch.setattr("pcabench.engine.pca.decompose.by_few_passes", lambda _: None)


def fit(place, X, k, **options):
    return decompose(ArraySource(place.put(X)), k, **options)


METHODS = [
    (500, 20, 5, "covariance+eigh"),
    (500, 20, 20, "covariance+eigh"),
    (700, 300, 140, "covariance+eigh"),
    (3000, 40, 5, "covariance+eigh"),
    (900, 520, 40, "covariance+lanczos"),
    (900, 520, 4, "passes+lanczos"),
    (60, 400, 10, "gram+eigh"),
    (530, 700, 60, "gram+lanczos"),
]


@cache
def by_scikit_learn(rows, dims, k):
    """float32 holds every value, so one answer serves both types."""
    X = vectors(rows, dims).astype(np.float64)
    return X, PCA(k, svd_solver="full").fit(X)


@across_places(method=METHODS, dtype=[np.float32, np.float64])
def test_each_method_agrees_with_scikit_learn(place, method, dtype):
    rows, dims, k, solver = method
    X, theirs = by_scikit_learn(rows, dims, k)
    ours = fit(place, X := X.astype(dtype), k)
    on_device = solver.replace("passes", "covariance")
    on_device = on_device if place.wide.is_host else on_device.replace("lanczos", "eigh")
    assert ours.solver == (solver if place.is_host else on_device)
    assert shortfall(X, ours.axes) < 1e-6
    np.testing.assert_allclose(ours.mean, theirs.mean_, atol=1e-5)
    np.testing.assert_allclose(ours.variances, theirs.explained_variance_, rtol=1e-4)
    np.testing.assert_allclose(ours.singular_values, theirs.singular_values_, rtol=1e-4)
    np.testing.assert_allclose(ours.axes[:4], theirs.components_[:4], atol=1e-3)
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(k), atol=1e-5)
    scores = to_host(project(ArraySource(place.put(X)), ours))
    assert scores.dtype == (dtype if place.wide is place else np.float32)
    np.testing.assert_allclose(scores[:, :4], theirs.transform(X)[:, :4], atol=2e-3)


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("shape", [(400, 30), (40, 300)])
def test_svd_agrees_with_scikit_learn(place, shape):
    X = vectors(*shape)
    ours = fit(place, X, 6, centre=False)
    theirs = TruncatedSVD(6, algorithm="arpack", random_state=0).fit(X.astype(np.float64))
    assert ours.mean is None
    np.testing.assert_allclose(ours.axes, theirs.components_, atol=1e-4)
    np.testing.assert_allclose(ours.singular_values, theirs.singular_values_, rtol=1e-5)
    np.testing.assert_allclose(ours.variances, theirs.explained_variance_, rtol=1e-3)


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("shape", [(300, 24), (24, 300)])
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        *product(["f2", "f4"], LAYOUTS),
        *zip(["f8", "i1", "u1", "i8", "?"], cycle(LAYOUTS), strict=False),
    ],
)
def test_any_type_and_layout_is_read_and_left_alone(dtype, layout, shape):
    values = np.abs(20 * vectors(*shape, mean=0.2))
    X = values > np.median(values) if dtype == "?" else values.astype(dtype)
    X = {
        "C": X,
        "F": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "reversed": X[::-1, ::-1],
    }[layout]
    X.flags.writeable = False
    ours = decompose(ArraySource(X), 5)
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:5], rtol=1e-5)
    expected = (X.astype(float) - ours.mean) @ ours.axes.T
    np.testing.assert_allclose(project(ArraySource(X), ours), expected, atol=1e-3)


@across_places(
    cuts=[[], [1], [0, 0, 7, 7, 1500, 2000], list(range(50, 2000, 50))],
    order=["as drawn", "sorted", "outliers first"],
)
def test_a_large_mean_costs_no_digits_in_any_order_or_cut(place, order, cuts):
    X = np.random.default_rng(0).standard_normal((2000, 16)) / np.arange(1, 17) + 1000
    X = X.astype(np.float32)
    key = {"as drawn": np.arange(2000), "sorted": X[:, 0], "outliers first": -abs(X[:, 0] - 1000)}
    X = X[np.argsort(key[order])]
    ours = decompose(Blocks(place, X, cuts), 16)
    np.testing.assert_allclose(ours.variances, exact_variances(X), rtol=1e-5)
    expected = (X.astype(float) - ours.mean) @ ours.axes.T
    np.testing.assert_allclose(to_host(project(Blocks(place, X, cuts), ours)), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tiny_table_loses_no_digits_to_its_mean_and_a_constant_column_holds_nothing(dtype):
    X = np.random.default_rng(0).standard_normal((199, 6)) / np.arange(1, 7) + 1000
    X = np.column_stack([X, np.full(199, 1234.1)]).astype(dtype)
    ours = decompose(ArraySource(X), 7)
    np.testing.assert_allclose(ours.variances[:6], exact_variances(X)[:6], rtol=1e-5)
    assert ours.rank == 6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_stays_bounded_beyond_the_rank(routes, place, dtype):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((1000, 2)) @ rng.standard_normal((2, 10)) + 5).astype(dtype)
    ours = fit(place, X, 10)
    white = to_host(project(ArraySource(place.put(X)), ours, whiten=True))
    assert ours.rank == 2
    np.testing.assert_allclose(white[:, :2].std(axis=0, ddof=1), 1, rtol=1e-4)
    assert not white[:, 2:].any()


def test_a_small_column_is_not_mistaken_for_rounding(routes):
    X = (np.random.default_rng(0).standard_normal((500, 4)) * [1, 1, 1, 1e-4]).astype(np.float32)
    assert decompose(ArraySource(X), 4).rank == 4


def test_over_a_thousand_columns_give_the_same_answer_each_time(routes):
    X = vectors(1300, 1100)
    first, second = (decompose(ArraySource(X), 10) for _ in range(2))
    assert first.solver.endswith("+lanczos")
    np.testing.assert_array_equal(first.axes, second.axes)


@pytest.mark.parametrize("wide", [False, True])
def test_more_cores_get_more_blocks_and_the_same_answer(monkeypatch, wide):
    X, parts = vectors(5000, 400), []
    X = X.T.copy() if wide else X
    monkeypatch.setattr(threads, "cpu_count", lambda: 16)
    monkeypatch.setattr(
        "pcabench.data.sources.base.ordered_map",
        lambda function, items: parts.append(len(items)) or map(function, items),
    )
    np.testing.assert_allclose(fit(HOST, X, 60).variances, exact_variances(X)[:60], rtol=2e-5)
    assert parts[0] >= 6


def test_the_thread_count_does_not_change_the_answer():
    X = vectors(20_000, 200)
    with threadpool_limits(1):
        alone = decompose(ArraySource(X), 8)
    with threadpool_limits(2):
        np.testing.assert_array_equal(decompose(ArraySource(X), 8).variances, alone.variances)


@across_places(shape=[(1500, 600), (550, 900)])
def test_a_flat_spectrum_costs_no_accuracy(routes, place, shape):
    X = vectors(*shape, decay=0)
    assert shortfall(X, fit(place, X, 10).axes) < 1e-6


@across_places(scale=[1e-25, 1e-9, 1e15, 1e37], shape=[(200, 8), (8, 200), (400, 300)])
def test_values_whose_squares_leave_float32(routes, place, scale, shape):
    X = vectors(*shape) * np.float32(scale)
    np.testing.assert_allclose(fit(place, X, 3).variances, exact_variances(X)[:3], rtol=2e-6)


def test_one_huge_row_is_enough_to_call_for_float64(routes, place):
    X = vectors(3000, 8)
    X[1234] *= 1e25
    np.testing.assert_allclose(fit(place, X, 1).variances, exact_variances(X)[:1], rtol=1e-6)


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("mean", [0.05, 1000])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_very_few_components_need_no_covariance(monkeypatch, dtype, mean, centre):
    monkeypatch.setattr(heuristics, "CASTING", 0)
    X = (wide_enough() + mean).astype(dtype)
    ours, values = decompose(ArraySource(X), 2, centre=centre), X.astype(float)
    values -= values.mean(axis=0) * centre
    exact, axes = np.linalg.eigh(values.T @ values)
    # Uncentred, a large mean calls for float64, which may not be worth the passes.
    assert ours.solver == "passes+lanczos" or (mean > 1 and not centre)
    np.testing.assert_allclose(ours.singular_values**2, exact[:-3:-1], rtol=1e-5)
    np.testing.assert_allclose(abs(ours.axes @ axes[:, :-3:-1]), np.eye(2), atol=1e-3)


@cache
def wide_enough():
    return 30 * vectors(900, 760, mean=0)


def test_a_flat_spectrum_is_noticed_before_any_pass_is_wasted():
    X = np.random.default_rng(0).standard_normal((8200, 760), np.float32)
    source = Blocks(HOST, X, [400])
    assert decompose(source, 2).solver.startswith("covariance")
    assert source.passes == 2  # the sample, and the covariance


@pytest.mark.parametrize(("shape", "k"), [((60_000, 256), 32), ((100_000, 192), 2)])
@pytest.mark.parametrize("tol", [1e-6, 1e-2])
def test_a_fit_needs_under_a_tenth_of_the_input_and_a_few_squares(shape, k, tol):
    X = np.tile(vectors(2000, shape[1]), (shape[0] // 1000, 1))
    with threadpool_limits(2):
        decompose(ArraySource(X[:500]), 4)
        tracemalloc.start()
        decompose(ArraySource(X), k, tol=tol)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 10 + 32 * shape[1] ** 2


@pytest.mark.parametrize("shape", [(40, 5), (5, 200)])
def test_constant_data_has_rank_zero(place, shape):
    ours = fit(place, np.full(shape, 7.0), 3)
    assert ours.rank == 0
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(3), atol=1e-9)


@across_places(shape=[(3000, 6), (6, 300)], bad=[np.nan, np.inf])
def test_one_bad_value_is_an_error(place, shape, bad):
    X = vectors(*shape)
    fitted = fit(place, X, 2)
    X[-1, -1] = bad
    with pytest.raises(NotFiniteError):
        fit(place, X, 2)
    with pytest.raises(NotFiniteError):
        project(ArraySource(place.put(X)), fitted)


@pytest.mark.parametrize(("shape", "k"), [((12, 300), 13), ((12, 4), 0), ((1, 4), 1)])
def test_impossible_counts_are_refused(shape, k):
    with pytest.raises(InputError):
        decompose(ArraySource(np.ones(shape)), k)


def test_a_float16_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.tile(vectors(2000, 64, dtype=np.float16), (100, 1)))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    with threadpool_limits(2):
        decompose(ArraySource(X[:500]), 4)  # imports are not the fit's memory
        tracemalloc.start()
        ours = decompose(ArraySource(X), 4)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 8
    np.testing.assert_allclose(ours.variances, exact_variances(X[:2000])[:4], rtol=1e-3)


@across_places(seed=range(15))
def test_random_problems_reach_the_default_shortfall(place, seed):
    rng = np.random.default_rng(seed)
    rows, dims = (int(n) for n in np.exp(rng.uniform(1, 5.8, 2)))
    k, centre = int(rng.integers(1, min(rows, dims) + 1)), bool(seed % 3)
    X = vectors(rows, dims, decay=rng.uniform(0, 3), mean=10 ** rng.uniform(-2, 2), seed=seed)
    X *= np.float32(10 ** rng.uniform(-6, 6))
    ours = fit(place, X, k, centre=centre)
    assert shortfall(X, ours.axes, centre=centre) < 1e-6
    assert np.all(np.diff(ours.singular_values) <= 0)
    np.testing.assert_allclose(ours.axes @ ours.axes.T, np.eye(k), atol=1e-4)
    assert np.all(ours.axes.max(axis=1) >= -ours.axes.min(axis=1))
