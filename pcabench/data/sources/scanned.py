"""Sources that are quickest to read out of row order."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

from pcabench.data.sources.base import DEFAULT_BLOCK_ROWS, Block, Source

T = TypeVar("T")


class ScannedSource(Source):
    """A source that is read in an order of its own, and holds back results for `map`."""

    @abstractmethod
    def scan(self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        pass

    def map(self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        early: dict[int, tuple[int, T]] = {}
        due = 0
        for start, count, result in self.scan(lambda b: (b.start, b.X.shape[0], function(b)), rows):
            if count:
                early[start] = count, result
            while due in early:
                count, result = early.pop(due)
                due += count
                yield result
