"""PCA scores of some rows: held as far as memory allows, and computed on each pass beyond that."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from pcabench.backends.protocol import Backend, Options
from pcabench.data.sources.base import ArraySource, Block, Source, source_bytes
from pcabench.data.sources.lazy_rows import source_of
from pcabench.data.sources.views import View
from pcabench.engine.heuristics import MOST_HELD
from pcabench.engine.project import Mapped, projected
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.runtime.arrays import Array, HostArray, Place, to_host

T = TypeVar("T")
type OfLogits[T] = Callable[[Array, Array], T]
"""Takes rows x models x outputs logits and the rows' labels, where the rows are."""

# Of the memory to spare. A narrow slice is copied, and the solver needs room too.
_HELD_SHARE = 0.3
_VALUES_A_BLOCK = 2**21
# Even a device's larger blocks then have few enough rows for float32 to count them.
_MOST_ROWS_A_BLOCK = 2**18


class Scores:
    """Components nest, so the rows are projected once and each k is a slice."""

    def __init__(
        self, backend: Backend, X: Array, fitted: Decomposition, options: Options, most: int = 0
    ) -> None:
        """`X` is on the backend's device. If not all scores fit, `most` are worth holding."""
        self.fitted, self.width = fitted, len(fitted.axes)
        self.rows: Source | None = None
        self._slice: Array | None = None
        if not backend.streams:
            self._held = backend.project(X, fitted, options)
            return
        source = source_of(X)
        every = projected(source, fitted)
        if (share := _HELD_SHARE * backend.spare_bytes() / source_bytes(every)) < 1:
            self.rows = source if source.remote else _KeepsSample(source)
            self.width = int(share * self.width)
            self.width = min(self.width, most or self.width)
            every = projected(source, fitted.head(max(self.width, 1)))
        self._held = backend.keep(every) if self.width else None

    def first(self, k: int, rows: Source | None = None) -> Array:
        """An array or a source. `rows` stands in for the rows, if `k` is beyond what is held."""
        held = self._held
        if k > self.width:
            assert self.rows is not None
            return projected(rows or self.rows, self.fitted.head(k))
        if isinstance(held, Source):
            return held.derive(partial(_first, k), k, held.dtype)
        # A narrow slice of long rows is slow to read, and CuPy copies any slice for each product.
        if k < (self.width / 2 if isinstance(held, np.ndarray) else self.width):
            if (kept := self._slice) is None or kept.shape[1] != k:
                kept = self._slice = None  # its memory serves the next
                kept = self._slice = Place.of(held).xp.asarray(held[:, :k], copy=True)
            return kept
        return held[:, :k]

    def squares(self) -> HostArray:
        """Each score's sum of squares."""
        return to_host(source_of(self.first(len(self.fitted.axes))).sum(_squares)[0])

    def class_sums(self, labels: Array, classes: int) -> HostArray:
        """Classes x components."""
        scores, rows = self.first(len(self.fitted.axes)), max(64, _VALUES_A_BLOCK // classes)
        if not isinstance(scores, Mapped):
            part = partial(_class_sums, classes)
            return to_host(source_of(scores).labelled(labels).sum(part, min(rows, 4096))[0])
        moved = scores.rows.derive(scores.frame.enter, scores.rows.shape[1], scores.dtype)
        sums, sizes = map(to_host, moved.labelled(labels).sum(partial(_class_sums, classes), rows))
        return sums @ to_host(scores.transposed) + sizes[:, None] * to_host(scores.offset)

    def map_logits(
        self, models: list[LinearModel], function: OfLogits[T], labels: Array = None
    ) -> list[T]:
        """`function` of each block, in one pass. `labels` are on the backend's device."""
        k = max(model.coef.shape[1] for model in models)
        stack = np.zeros((len(models), len(models[0].coef), k))
        for padded, model in zip(stack, models, strict=True):
            padded[:, : model.coef.shape[1]] = model.coef
        coef = stack.reshape(-1, k)
        intercept = np.concatenate([model.intercept for model in models])
        if k > self.width:  # the rows go straight to their logits
            scores, matrix = self.first(k), coef @ self.fitted.axes[:k].astype(np.float64)
            origin = None if scores.frame.shift is None else to_host(scores.frame.shift)
            offset = intercept - (0 if self.fitted.mean is None else matrix @ self.fitted.mean)
            logits = Mapped(scores.rows, matrix, offset, origin)
        else:
            held = self._held[:, :k] if isinstance(self._held, np.ndarray) else self.first(k)
            logits = Mapped(source_of(held), coef, intercept)
        rows = max(256, _VALUES_A_BLOCK // max(len(coef), logits.rows.shape[1]))
        source = logits if labels is None else logits.labelled(labels)
        blocks = source.map(
            partial(_of_block, function, len(models)), min(rows, _MOST_ROWS_A_BLOCK)
        )
        return [found for found in blocks if found is not None]


class _KeepsSample(View):
    """Every fit asks for the same sample, and reading it can cost a whole pass."""

    _kept: tuple[HostArray, Source] | None = None

    def _through(self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return function

    def select(self, rows: HostArray) -> Source:
        if not self.streamed or len(rows) * self.shape[1] > MOST_HELD:
            return self._parent.select(rows)
        if self._kept is None or not np.array_equal(rows, self._kept[0]):
            self._kept = None
            self._kept = rows, ArraySource(self._parent.select(rows).gather())
        return self._kept[1]


def _first(k: int, X: Array) -> Array:
    return X[:, :k]


def column_sums(X: Array) -> Array:
    """CuPy's own sum down tall columns leaves most of a card idle."""
    if (place := Place.of(X)).is_host:
        return X.sum(axis=0, dtype=np.float64)
    return place.xp.ones(X.shape[0], dtype=X.dtype, device=place.device) @ X


def _squares(block: Block) -> tuple[Array]:
    place = Place.of(block.X)
    wide = place.xp.astype(block.X, place.widest)
    wide *= wide
    return (column_sums(wide),)


def _class_sums(classes: int, block: Block) -> tuple[Array, Array]:
    place = Place.of(block.X)
    member = place.xp.arange(classes, device=place.device)[:, None] == block.labels
    member = place.xp.astype(member, block.X.dtype)
    return member @ block.X, place.xp.sum(member, axis=1)


def _of_block[T](function: OfLogits[T], models: int, block: Block) -> T | None:
    if not (rows := block.X.shape[0]):
        return None
    return function(Place.of(block.X).xp.reshape(block.X, (rows, models, -1)), block.labels)
