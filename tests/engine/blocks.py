"""A source that is nothing but its blocks."""

from itertools import pairwise

from pcabench.data.sources.base import Block, Source


class Blocks(Source):
    """Hands out the blocks that it was cut into, whatever size is asked for."""

    def __init__(self, place, X, cuts, labels=None, weights=None):
        def part(x, start, stop):
            return None if x is None else place.put(x[start:stop].copy())

        self._blocks = [
            Block(part(X, a, b), a, part(labels, a, b), part(weights, a, b))
            for a, b in pairwise([0, *cuts, len(X)])
        ]
        self.shape, self.place, self.dtype = X.shape, place, self._blocks[0].X.dtype
        self.passes = 0

    def map(self, function, rows=0):
        self.passes += 1
        return map(function, self._blocks)

    def __array__(self, *_, **__):
        raise AssertionError("the engine must not turn a source into an array")
