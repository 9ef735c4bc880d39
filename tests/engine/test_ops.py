"""Each device's ops against plain float64 arithmetic."""

import numpy as np
import pytest
from scipy.special import log_softmax

from pcabench.backends.registry import usable_backend
from pcabench.engine import heuristics
from pcabench.engine.ops import HOST_OPS, host, ops_for
from pcabench.engine.ops.blas import scatter
from pcabench.runtime.arrays import HOST, to_host
from tests.conftest import across_places
from tests.problems import hostile_columns


@pytest.fixture(params=[True, False])
def either_blas(monkeypatch, request):
    for module in (host, scatter):
        monkeypatch.setattr(module, "reads_in_place", lambda: request.param)


@pytest.fixture
def as_if_large(monkeypatch):
    for name in ("MIN_PANELLED", "MIN_ON_TENSOR_CORES"):
        monkeypatch.setattr(heuristics, name, 0)


def drawn(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1, 40, 700, 2001, 5000, 8192]))
    dims = int(2 ** rng.uniform(0, 3) * (1, 8, 50, 50)[seed % 4])
    X = np.array(rng.standard_normal((rows, dims + seed % 7 // 5)), order="CCF"[seed % 3])[:, :dims]
    return rng, X


@pytest.mark.usefixtures("either_blas")
@pytest.mark.parametrize("seed", range(12))
def test_products_equal_plain_ones(seed):
    rng, X = drawn(seed)
    matrix = rng.standard_normal((X.shape[1], int(2 ** rng.uniform(0, 8))))
    np.testing.assert_allclose(HOST_OPS.product(X, matrix), X @ matrix, atol=1e-10)


def check_scatter(place, X, shift, weights, error, **options):
    """`error` is relative to the two columns' own sizes, however small those are."""
    ops, moved = ops_for(place), X.astype(float) - shift
    weighted = moved.T * (1 if weights is None else weights)
    exact = weighted @ moved
    sizes = np.sqrt(exact.diagonal())
    given = place.put(X), place.put(shift), None if weights is None else place.put(weights)
    total, lower = ops.scatter(*given, **options)
    whole = to_host(ops_for(place.wide).symmetric(lower, 1.0))
    assert np.all(abs(to_host(total) - weighted.sum(axis=1)) <= 5 * error * sizes * len(X) ** 0.5)
    assert np.all(abs(whole - exact) <= error * np.outer(sizes, sizes))
    np.testing.assert_allclose(to_host(ops.scatter(*given, diagonal=True)[1]), sizes**2, 5 * error)


@pytest.mark.usefixtures("either_blas")
@pytest.mark.parametrize("seed", range(24))
def test_the_hosts_scatter_equals_the_plain_one(seed):
    rng, X = drawn(seed)
    weights = rng.random(len(X)) if seed % 5 else None
    check_scatter(HOST, X, rng.standard_normal(X.shape[1]), weights, 1e-13)


@pytest.mark.usefixtures("as_if_large")
@across_places(seed=range(20))
def test_scatter_equals_the_plain_one(place, seed):
    rng, X = drawn(seed)
    stored = ("f4", "f2", "i2", "f4", "f8")[seed % 5]
    if (stored == "f8" and place.wide is not place) or (
        stored == "f2" and not hasattr(place.xp, "float16")
    ):
        stored = "f4"
    shift = rng.standard_normal(X.shape[1]).astype(np.promote_types(stored, "f4"))
    weights = rng.random(len(X)) if seed % 4 == 1 else None
    check_scatter(place, (9 * X).astype(stored), shift, weights, 1e-13 if stored == "f8" else 2e-5)


@pytest.mark.usefixtures("as_if_large")
@across_places(seed=range(3))
def test_scatter_keeps_the_digits_of_hostile_columns(place, seed):
    X = hostile_columns(9000, 261, seed)
    check_scatter(place, X, np.median(X, axis=0), None, 5e-5)


@pytest.mark.gpu("cupy")
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize(("stored", "order"), [("f4", "C"), ("f4", "F"), ("f2", "C"), ("i2", "C")])
def test_split_values_keep_their_digits_on_tensor_cores(stored, order):
    X = hostile_columns(9000, 261, 0).clip(-3e4, 3e4).astype(stored, order=order)
    place, shift = usable_backend("cupy").place, np.median(X, axis=0).astype("f4")
    check_scatter(place, X, shift, None, 5e-5, tensor_cores=True)


def check_residuals(run, dtype, classes):
    """`run` takes products, intercepts and labels, and returns residuals and losses."""
    rng, rows = np.random.default_rng(classes), 700
    table = (rng.standard_normal((classes, rows)) * np.geomspace(0.1, 300, rows)).astype(dtype)
    intercept = rng.standard_normal((classes - 1, 1)).astype(dtype)
    logits = np.vstack([np.zeros(rows), table[1:] + intercept])
    table[0] = np.nan  # as in fresh memory
    labels = np.where(np.arange(rows) % 2, logits.argmax(axis=0), rng.integers(classes, size=rows))
    residuals, losses = run(table, intercept, labels)
    logs, own = log_softmax(logits, axis=0), np.arange(classes)[:, None] == labels
    rounding = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(residuals, np.exp(logs) - own, atol=rounding)
    # Even the loss of a well-fitted row keeps its digits.
    np.testing.assert_allclose(losses, -logs.T[own.T], rtol=rounding, atol=1e-14)
    assert np.array_equal(residuals < 0, own)


@across_places(dtype=[np.float32, np.float64], classes=[2, 3, 40])
def test_residuals_and_losses(place, dtype, classes):
    place = place if dtype == np.float32 else place.wide

    def run(*arrays):
        table, intercept, labels = map(place.put, arrays)
        losses = ops_for(place).residuals_in_place(table, intercept, labels)
        return to_host(table), to_host(losses)

    check_residuals(run, dtype, classes)


def test_a_factor_is_found_only_of_a_positive_definite_matrix(place):
    place, root = place.wide, np.random.default_rng(0).standard_normal((30, 50))
    matrix, shifts = root.T @ root, np.linspace(1, 2, 50)
    upper = np.triu(ops_for(place).shifted_factor(place.put(matrix), shifts))
    np.testing.assert_allclose(upper.T @ upper, matrix + np.diag(shifts), atol=1e-10)
    assert ops_for(place).shifted_factor(place.put(matrix), -shifts) is None
