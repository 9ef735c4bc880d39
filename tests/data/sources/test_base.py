import numpy as np
import pytest

from pcabench.data.sources.base import ArraySource
from pcabench.runtime.arrays import to_host
from tests.engine.blocks import Blocks


def double(X):
    return 2 * X


@pytest.mark.parametrize("kind", ["array", "blocks"])
@pytest.mark.parametrize("seed", range(2))
def test_selecting_and_deriving_equal_indexing(place, kind, seed):
    rng = np.random.default_rng(seed)
    X, labels = rng.standard_normal((200, 3), np.float32), np.arange(200)
    source = ArraySource(place.put(X), place.put(labels))
    if kind == "blocks":
        source = Blocks(place, X, np.sort(rng.integers(0, 201, 6)).tolist(), labels)
    first, second = np.flatnonzero(rng.random(200) < 0.6), np.array([0, 5, 6, 40])
    chosen = source.select(first).derive(double, 3, source.dtype).select(second)
    np.testing.assert_array_equal(to_host(chosen.gather(3)), 2 * X[first][second])
    seen = np.concatenate(list(chosen.map(lambda block: to_host(block.labels), 3)))
    np.testing.assert_array_equal(seen, first[second])


def test_a_sample_is_spread_out_and_repeats():
    source = ArraySource(np.arange(10_000.0)[:, None])
    sample = source.sample(100).gather()
    assert len(np.unique(sample)) == 100
    assert sample.min() < 1000 < 9000 < sample.max()
    np.testing.assert_array_equal(source.sample(100).gather(), sample)


def test_parts_are_added_in_float64():
    X = np.array([[2.0**24], [1], [1], [1]], np.float32)
    assert ArraySource(X).sum(lambda block: (block.X.sum(),), 1)[0] == 2**24 + 3
