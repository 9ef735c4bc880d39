import numpy as np
import pytest

from pcabench.engine import kernels


@pytest.fixture(params=[True, False], autouse=True)
def either_blas(monkeypatch, request):
    monkeypatch.setattr(kernels, "reads_in_place", lambda: request.param)


def drawn(seed):
    rng = np.random.default_rng(seed)
    rows, dims = (
        int(rng.choice([1, 40, 700, 2001, 5000])),
        int(2 ** rng.uniform(0, 3) * (1, 8, 50, 50)[seed % 4]),
    )
    X = np.array(rng.standard_normal((rows, dims + seed % 7 // 5)), order="CCF"[seed % 3])[:, :dims]
    return rng, X


@pytest.mark.parametrize("seed", range(30))
def test_products_equal_plain_ones(seed):
    rng, X = drawn(seed)
    matrix = rng.standard_normal((X.shape[1], int(2 ** rng.uniform(0, 8))))
    np.testing.assert_allclose(kernels.product(X, matrix), X @ matrix, atol=1e-10)


@pytest.mark.parametrize("seed", range(60))
def test_scatter_equals_the_plain_one(seed):
    rng, X = drawn(seed)
    shift, weights = rng.standard_normal(X.shape[1]), rng.random(len(X)) if seed % 5 else None
    weighted = (X - shift).T * (1 if weights is None else weights)
    total, lower = kernels.scatter(X, shift, weights, np)
    np.testing.assert_allclose(total, weighted.sum(axis=1), atol=1e-8)
    np.testing.assert_allclose(kernels.symmetric(lower, 1.0), weighted @ (X - shift), atol=1e-8)
    squares = kernels.scatter(X, shift, weights, np, diagonal=True)[1]
    np.testing.assert_allclose(squares, np.diag(lower))
