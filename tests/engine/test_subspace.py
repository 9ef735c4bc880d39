import numpy as np
import pytest

from pcabench.data.arrays import HOST
from pcabench.engine.eigen import leading_eigenpairs

SIZE = 200
ORDER = np.arange(1.0, SIZE + 1)
ITERATED = {
    "power law": 1 / ORDER,
    "copies": np.where(ORDER <= 7, 1, 1 / ORDER),
    "near copies": np.where(ORDER <= 14, 1 - 1e-6 * ORDER, 1 / ORDER),
    "a strong mean": np.where(ORDER == 1, 100, 1 / ORDER),
}
OTHERS = {
    "flat": np.linspace(1, 0.9, SIZE),
    "steep": 0.3**ORDER,
    "low rank": np.where(ORDER <= 5, 1 / ORDER, 0),
    "one giant": np.where(ORDER == 1, 1e7, 1 / ORDER),
    "flat after a few": np.where(ORDER <= 3, 10, 1 - ORDER / 1e3),
    "identity": np.ones(SIZE),
    "zero": np.zeros(SIZE),
}


@pytest.mark.parametrize("rotated", [True, False])
@pytest.mark.parametrize("name", ITERATED | OTHERS)
def test_a_small_matrix_reaches_the_shortfall_on_any_spectrum(name, rotated):
    exact, k = (ITERATED | OTHERS)[name], 10
    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((SIZE, SIZE)))[0]
    matrix = (Q * exact) @ Q.T if rotated else np.diag(exact)
    found = leading_eigenpairs(matrix, k, 1e-6, HOST, np.float32)
    assert found.solver == "subspace" or name in OTHERS
    V = found.vectors.astype(float)
    np.testing.assert_allclose(V.T @ V, np.eye(k), atol=1e-5)
    V = np.linalg.qr(V)[0]
    assert np.trace(V.T @ matrix @ V) >= (1 - 1e-6) * exact[:k].sum()
    np.testing.assert_allclose(found.values, exact[:k], rtol=1e-5, atol=1e-7 * exact[0])
