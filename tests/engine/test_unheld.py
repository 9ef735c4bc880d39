"""Decompositions of rows that are streamed, in another process, or on a device."""

import pickle

import numpy as np
import pytest

from pcabench.data.sources.base import ArraySource, Block
from pcabench.engine.heuristics import MIN_TENSOR_CORE_SHORTFALL
from pcabench.engine.pca import decompose as choosing
from pcabench.engine.pca.decompose import decompose
from pcabench.errors import NotFiniteError, UnsupportedError
from pcabench.runtime.arrays import HOST
from tests.engine.blocks import Blocks
from tests.problems import exact_variances, shortfall, vectors


class Streamed(Blocks):
    streamed = True

    def whole(self, *_):
        raise AssertionError("streamed rows must not be held")

    gather = resident = whole


class Remote(Streamed):
    remote = True

    def map(self, function, rows=0):
        cloudpickle = pytest.importorskip("cloudpickle")
        for result in super().map(pickle.loads(cloudpickle.dumps(function))):
            assert not isinstance(result, Block)
            yield result

    def reduce(self, function, merge, rows=0):
        """As workers would, each with two blocks."""
        parts = list(self.map(function))
        return merge(merge(parts[at : at + 2]) for at in range(0, len(parts), 2))


@pytest.mark.parametrize("tol", [1e-6, 1e-2])
@pytest.mark.parametrize("shape", [(1000, 10), (20, 300)])
def test_streamed_rows_are_read_once(place, shape, tol):
    source = Streamed(place, X := vectors(*shape), [0, 3, 3, 17])
    assert shortfall(X, decompose(source, 3, tol=tol).axes) < 1e-6
    assert source.passes == 1


def test_a_mean_that_drifts_far_costs_the_weak_axes_no_digits(place):
    X = np.random.default_rng(0).standard_normal((6000, 4))
    X[:, :2] += 5000 * (np.arange(6000) // 20)[:, None]  # enough blocks to settle up midway
    X = X.astype(np.float32)
    ours = decompose(Streamed(place, X, list(range(20, 6000, 20))), 4)
    np.testing.assert_allclose(ours.variances, exact_variances(X), rtol=1e-3)


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("kind", [Streamed, Remote])
def test_rows_too_wide_for_a_covariance_take_a_few_passes(monkeypatch, place, kind, centre):
    if kind is Remote and not place.is_host:
        pytest.skip("a device does not pickle")
    monkeypatch.setattr(choosing, "spare_bytes", lambda _: 10**7)
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((150, 1200)) * np.arange(1, 1201) ** -0.6 + 50).astype(np.float32)
    ours = decompose(source := kind(place, X, [70, 70]), 10, centre=centre)
    assert ours.solver == "passes+lanczos"
    assert shortfall(X, ours.axes, centre=centre) < 1e-6
    assert source.passes < 20


def test_too_many_components_for_the_memory_are_refused_unread(monkeypatch):
    monkeypatch.setattr(choosing, "spare_bytes", lambda _: 10**7)
    source = Streamed(HOST, np.ones((600, 1200), np.float32), [])
    with pytest.raises(UnsupportedError, match="fewer components"):
        decompose(source, 600)
    assert source.passes == 0


def test_remote_rows_stay_where_they_are_and_are_read_once():
    X = vectors(900, 30, mean=1000)
    X = X[np.argsort(X[:, 0])]
    ours = decompose(source := Remote(HOST, X, [0, 0, 100, 300, 500, 600]), 5, tol=1e-2)
    assert source.passes == 1
    np.testing.assert_allclose(ours.variances, exact_variances(X)[:5], rtol=1e-5)


def test_a_bad_value_ends_the_pass():
    X, seen = vectors(900, 5), []
    X[5, 0] = np.nan

    class Watched(Streamed):
        def map(self, function, rows=0):
            return super().map(lambda block: seen.append(block.start) or function(block))

    with pytest.raises(NotFiniteError):
        decompose(Watched(HOST, X, [300, 600]), 2)
    assert set(seen) == {0}


@pytest.mark.parametrize("decay", [0, 0.7, 2])
def test_values_cut_to_eleven_bits_keep_the_tolerance_that_allows_tensor_cores(decay):
    X = vectors(2000, 100, decay=decay)
    moved = X - X.mean(axis=0)
    cut = (moved.view(np.int32) & ~0x1FFF).view(np.float32)  # the worse of the two roundings
    assert shortfall(X, decompose(ArraySource(cut), 20).axes) < MIN_TENSOR_CORE_SHORTFALL / 10


def test_tensor_cores_keep_the_tolerance(place, request):
    on_card = request.node.get_closest_marker("gpu")  # only so many rows bring them into use
    X = vectors(140_000 if on_card else 3000, 256)
    ours = decompose(ArraySource(place.put(X)), 32, tol=MIN_TENSOR_CORE_SHORTFALL)
    exact = np.linalg.eigvalsh(covariance := np.cov(X.T))[:-33:-1]
    assert (
        np.vdot(ours.axes @ covariance, ours.axes) > (1 - MIN_TENSOR_CORE_SHORTFALL) * exact.sum()
    )
    np.testing.assert_allclose(ours.variances, exact, rtol=2e-2)
