import numpy as np
import pytest

from pcabench.engine.ops.blas import thin


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("seed", range(12))
def test_tiled_products_equal_plain_ones(monkeypatch, in_place, order, seed):
    monkeypatch.setattr(thin, "reads_in_place", lambda: in_place)
    rng = np.random.default_rng(seed)
    rows, dims, outputs = int(np.exp(rng.uniform(0, 8))), int(rng.integers(1, 200)), seed // 2 + 1
    X = np.array(rng.standard_normal((rows, dims + 3)), order=order)[:, :dims]
    W, R = rng.standard_normal((outputs, dims)), rng.standard_normal((outputs, rows))
    table = np.zeros((outputs + 1, rows))
    thin.scores_into(table[1:], W, X)
    np.testing.assert_allclose(table, np.vstack([np.zeros(rows), W @ X.T]), atol=1e-10)
    np.testing.assert_allclose(thin.combine_rows(R, X), R @ X, atol=1e-10)


@pytest.mark.parametrize("outputs", [2, 5, 16])
def test_rows_in_fortran_order_are_tiled_too(monkeypatch, outputs):
    monkeypatch.setattr(thin, "reads_in_place", lambda: True)
    rng = np.random.default_rng(outputs)
    X, W = rng.standard_normal((700, 1111)).T[5:], rng.standard_normal((outputs, 700))
    thin.scores_into(out := np.zeros((outputs, len(X))), W, X)
    np.testing.assert_allclose(out, W @ X.T, atol=1e-10)
