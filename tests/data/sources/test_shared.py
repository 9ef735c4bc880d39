import numpy as np
import pytest

from pcabench.data.sources.shared import sharing_passes
from pcabench.runtime.arrays import to_host
from tests.engine.blocks import Blocks
from tests.engine.interrupted import busy_threads

X = np.random.default_rng(0).integers(-9, 9, (50, 3)) / 4  # its powers add up exactly


def powers(place, count):
    def work(source):
        def total(power):
            return source.sum(lambda block: (place.xp.sum(block.X**power),) * power)

        return [[float(to_host(x)) for x in total(power)] for power in range(1, count + 1)]

    return work


def test_works_of_different_lengths_take_the_passes_of_the_longest(place):
    source, counts = Blocks(place, X, [7, 7, 30]), [2, 0, 4, 1]
    found = sharing_passes(source, [powers(place, count) for count in counts])
    assert source.passes == 4
    for count, own in zip(counts, found, strict=True):
        assert own == [pytest.approx([np.sum(X**n)] * n) for n in range(1, count + 1)]


@pytest.mark.parametrize("where", ["at once", "in a pass", "after a pass"])
def test_a_failure_ends_every_work(where, place):
    def failing(source):
        if where != "at once":
            source.sum(lambda block: (place.wide.zeros(()) + 1 / (where != "in a pass"),))
        return 1 / 0

    with pytest.raises(ZeroDivisionError):
        sharing_passes(Blocks(place, X, [7]), [powers(place, 9), failing, powers(place, 9)])
    assert not busy_threads()
