import numpy as np
import pytest

from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.lanczos import Operator, lanczos
from pcabench.runtime.arrays import HOST, to_host
from tests.conftest import across_places

SIZE = 600
ORDER = np.arange(1.0, SIZE + 1)
SPECTRA = {
    "power law": ORDER**-0.8,
    "steep": 0.6**ORDER,
    "flat": np.linspace(1, 0.9, SIZE),
    "low rank": np.where(ORDER <= 5, 1 / ORDER, 0),
    "one giant": np.where(ORDER == 1, 1e7, 1 / ORDER),
    "copies": np.where(ORDER <= 25, 2, 1 / ORDER**0.1),
    "near copies": np.where(ORDER <= 25, 2 - 1e-6 * ORDER, 1 / ORDER**0.1),
    "two values": np.where(ORDER <= 28, 2.0, 1.0),
    "identity": np.ones(SIZE),
}


def diagonal(place, values):
    def multiplier(dtype):
        column = place.put(values[:, None] / values.sum(), dtype)
        return lambda V: column * V

    return Operator(place, len(values), values.sum(), multiplier)


@across_places(name=SPECTRA, case=[(1, 4, "float32"), (6, 2, "float64"), (30, 8, "float32")])
def test_the_shortfall_is_reached_on_any_spectrum(place, name, case):
    k, block, dtype = case
    exact, place = SPECTRA[name], place.wide
    found = lanczos(diagonal(place, exact), k, 1e-6, dtype == "float32", block, 10_000)
    V = to_host(found.vectors).astype(float)
    np.testing.assert_allclose(V.T @ V, np.eye(k), atol=2e-5)
    assert 1 - exact @ (np.linalg.qr(V)[0] ** 2).sum(axis=1) / exact[:k].sum() < 1e-6
    np.testing.assert_allclose(to_host(found.values), exact[:k], rtol=1e-4, atol=1e-7 * exact[0])


@pytest.mark.parametrize("seed", range(20))
def test_a_pair_of_vectors_misses_no_member_of_a_close_cluster(seed):
    rng = np.random.default_rng(seed)
    exact, first = 1 / ORDER**0.7, int(rng.integers(5))
    exact[first : first + 3] = exact[first] * (1 - 10 ** rng.uniform(-7, -1.5) * rng.random(3))
    found = lanczos(diagonal(HOST, rng.permutation(exact)), 8, 1e-6, True, 2, 10_000)
    np.testing.assert_allclose(found.values, np.sort(exact)[:-9:-1], rtol=1e-5)


def test_it_gives_up_rather_than_answer_roughly():
    assert lanczos(diagonal(HOST, SPECTRA["flat"]), 5, 1e-6, True, 8, 100) is None


@pytest.mark.parametrize("name", SPECTRA)
def test_a_matrix_always_gets_an_answer(name):
    found = leading_eigenpairs(np.diag(SPECTRA[name]), 30, 1e-6, HOST, True)
    np.testing.assert_allclose(found.values.sum(), SPECTRA[name][:30].sum(), rtol=1e-6)
