"""Sources that are quickest to read out of row order."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from pcabench.data.sources.base import DEFAULT_BLOCK_ROWS, Block, Source


class ScannedSource(Source):
    """A source that is read in an order of its own, and holds back results for `map`."""

    @abstractmethod
    def scan[T](
        self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS
    ) -> Iterator[T]:
        pass

    def map[T](self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        early: dict[int, tuple[int, T]] = {}
        due = 0
        for start, count, result in self.scan(lambda b: (b.start, b.X.shape[0], function(b)), rows):
            if count:
                early[start] = count, result
            while due in early:
                count, result = early.pop(due)
                due += count
                yield result
