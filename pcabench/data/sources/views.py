"""Sources that read another: with labels, some of its rows, on the host, or through a function."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pcabench.data.sources.base import (
    DEFAULT_BLOCK_ROWS,
    ArraySource,
    Block,
    Source,
    Summand,
    unless_empty,
)
from pcabench.runtime.arrays import HOST, Array, HostArray, host_dtype, to_host


class View(Source):
    """A source that reads another, and is like it until it says otherwise."""

    def __init__(self, parent: Source) -> None:
        self._parent = parent
        self.shape, self.dtype, self.place = parent.shape, parent.dtype, parent.place
        self.sparse, self.streamed, self.remote = parent.sparse, parent.streamed, parent.remote

    @abstractmethod
    def _through[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        """`function` for the parent's blocks."""

    def map[T](self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS) -> Iterator[T]:
        return self._parent.map(self._through(function), rows)

    def scan[T](
        self, function: Callable[[Block], T], rows: int = DEFAULT_BLOCK_ROWS
    ) -> Iterator[T]:
        return self._parent.scan(self._through(function), rows)

    def sum(self, function: Summand, rows: int = DEFAULT_BLOCK_ROWS) -> list[Array]:
        return self._parent.sum(self._through(partial(unless_empty, function)), rows)

    def reduce[T](
        self,
        function: Callable[[Block], T],
        merge: Callable[[Iterable[T]], T],
        rows: int = DEFAULT_BLOCK_ROWS,
    ) -> T:
        return self._parent.reduce(self._through(function), merge, rows)


class Labelled(View):
    def __init__(self, parent: Source, labels: Array, weights: Array | None) -> None:
        super().__init__(parent)
        self._own = Block(
            self.place.zeros((self.shape[0], 0), self.place.xp.float32), 0, labels, weights
        )

    def _through[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return partial(_on_labelled, function, self._own)

    def select(self, rows: HostArray) -> Source:
        own = self._own.take(rows, 0)
        return self._parent.select(rows).labelled(own.labels, own.weights)

    def labels_only(self) -> Source:
        return ArraySource(self._own.X, self._own.labels, self._own.weights)


def _on_labelled[T](function: Callable[[Block], T], own: Block, block: Block) -> T:
    count = block.X.shape[0]
    span = slice(block.start, block.start + count) if count else slice(0, 0)
    return function(replace(own.take(span, block.start), X=block.X))


class Selected(View):
    def __init__(self, parent: Source, rows: HostArray) -> None:
        super().__init__(parent)
        self._rows, self.shape = rows, (len(rows), parent.shape[1])

    def _through[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return partial(_on_selection, function, self._rows)


def _on_selection[T](function: Callable[[Block], T], rows: HostArray, block: Block) -> T:
    first, last = np.searchsorted(rows, [block.start, block.start + block.X.shape[0]])
    return function(block.take(rows[first:last] - block.start, int(first)))


class OnHost(View):
    def __init__(self, parent: Source) -> None:
        super().__init__(parent)
        self.place, self.dtype, self.streamed = HOST, host_dtype(parent.dtype), True

    def _through[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return partial(_on_host, function)

    def select(self, rows: HostArray) -> Source:
        return self._parent.select(rows).widened()


def _on_host[T](function: Callable[[Block], T], block: Block) -> T:
    X, labels, weights = (
        x if x is None else to_host(x) for x in (block.X, block.labels, block.weights)
    )
    return function(Block(X, block.start, labels, weights))


class Derived(View):
    def __init__(
        self, parent: Source, function: Callable[[Array], Array], width: int, dtype: Any
    ) -> None:
        super().__init__(parent)
        self._function = function
        self.shape, self.dtype, self.sparse = (parent.shape[0], width), dtype, False

    def _through[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return partial(_on_derived, function, self._function)

    def select(self, rows: HostArray) -> Source:
        return self._parent.select(rows).derive(self._function, self.shape[1], self.dtype)

    def labelled(self, labels: Array, weights: Array | None = None) -> Source:
        twin = copy(self)
        twin._parent = self._parent.labelled(labels, weights)
        return twin

    def labels_only(self) -> Source:
        return self._parent.labels_only()

    def unfolded(self) -> tuple[Source, tuple[Callable[[Array], Array], ...]]:
        source, functions = self._parent.unfolded()
        return source, (*functions, self._function)


def _on_derived[T](
    function: Callable[[Block], T], derive: Callable[[Array], Array], block: Block
) -> T:
    return function(replace(block, X=derive(block.X)))
