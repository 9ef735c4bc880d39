"""The log loss's sums over a source's rows, for the referee of logistic regression."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pcabench.data.sources.base import Block, Source
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.budget import KEPT_SHARE, fits


class Rows:
    """Sums over labelled rows. W has the intercepts as its last column."""

    def __init__(
        self,
        source: Source,
        mean: HostArray | None = None,
        axes: HostArray | None = None,
        dtype: Any = np.float64,
    ) -> None:
        """The features are `(rows - mean) @ axes.T`."""
        self._source, self.count, self._dtype = source, source.shape[0], dtype
        self._axes = None if axes is None else axes.astype(np.float64)
        self._mean = np.zeros(source.shape[1]) if mean is None else mean.astype(np.float64)

    def features(self, X: Array) -> HostArray:
        assert self._axes is not None
        return self._source.place.cast(X, np.float64) @ self._axes.T - self._axes @ self._mean

    def mean_of(
        self, W: HostArray, function: Callable[[Block, HostArray], tuple[float, HostArray]]
    ) -> tuple[float, HostArray]:
        """`function` turns a block's logits into a number, and factors for its features and 1."""
        coef = W[:, :-1] if self._axes is None else W[:, :-1] @ self._axes
        intercept = (W[:, -1:] - coef @ self._mean[:, None]).astype(self._dtype)
        coef = coef.astype(self._dtype)

        def part(block: Block) -> tuple[Array, ...]:
            X = self._source.place.cast(block.X, self._dtype)
            logits = coef @ X.T
            logits += intercept
            number, factors = function(block, logits)
            return np.float64(number), factors @ X, factors.sum(axis=1)

        width = 0 if self._source.sparse else self._source.shape[1]
        rows = max(256, 2**18 // (width + len(W)))
        number, by_column, by_row = (x / self.count for x in self._source.sum(part, rows))
        by_column -= by_row[:, None] * self._mean
        by_column = by_column if self._axes is None else by_column @ self._axes.T
        return float(number), np.column_stack([by_column, by_row])

    def hessian(self, W: HostArray) -> tuple[Callable[[HostArray], HostArray], HostArray]:
        """The loss's Hessian as a function, and the mean of p (1 - p) times the features and 1."""
        free = len(W)  # with two classes only the second has coefficients
        keep, kept = fits(8 * self.count * free, KEPT_SHARE / 2), dict[int, HostArray]()

        def probabilities(logits: HostArray) -> HostArray:
            """In float64, since 1 - p cancels."""
            return np.exp(log_probabilities(logits.astype(np.float64)))[-free:]

        def bends(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            p = probabilities(logits)
            if keep:
                kept[block.start] = p
            return 0.0, (p * (1 - p)).astype(self._dtype)

        def bent(block: Block, logits: HostArray) -> tuple[float, HostArray]:
            p = kept[block.start] if keep else probabilities(logits[:free])
            moved = logits[-free:].astype(np.float64, copy=False)
            moved -= np.einsum("cr,cr->r", p, moved)
            moved *= p
            return 0.0, moved.astype(self._dtype, copy=False)

        def times(V: HostArray) -> HostArray:
            return self.mean_of(V if keep else np.vstack([W, V]), bent)[1]

        return times, self.mean_of(W, bends)[1]

    def curvature(self, W: HostArray, origin: HostArray, *, whole: bool) -> HostArray:
        """The loss's Hessian for the features less `origin`, and 1.

        The `whole` one holds the first class still. Otherwise it is the diagonal, shaped like W.
        """

        def part(block: Block) -> tuple[HostArray]:
            X = block.X if self._axes is None else self.features(block.X)
            X = self._source.place.cast(X, np.float64)
            logs = log_probabilities(W[:, :-1] @ X.T + W[:, -1:])
            p, bends = np.exp(logs), -np.exp(logs) * np.expm1(logs)
            if is_sparse(X) and not whole:
                bends, mass = bends[-len(W) :], bends[-len(W) :].sum(axis=1, keepdims=True)
                squares = bends @ X.multiply(X) - 2 * origin * (bends @ X) + mass * origin**2
                return (np.hstack([squares, mass]),)
            X = (X.toarray() if is_sparse(X) else X) - origin
            X = np.column_stack([X, np.ones(len(X))])
            if not whole:
                return (bends[-len(W) :] @ X**2,)
            shared, width = np.hstack([X * own[:, None] for own in p[1:]]), X.shape[1]
            hessian = -shared.T @ shared
            for at, own in zip(range(0, len(hessian), width), bends[1:], strict=True):
                hessian[at : at + width, at : at + width] = (X.T * own) @ X
            return (hessian,)

        return self._source.sum(part)[0] / self.count


def log_probabilities(logits: HostArray) -> HostArray:
    """Classes x rows, from the same or from one row for two classes. Tiny losses keep digits."""
    if len(logits) == 1:
        logits = np.vstack([np.zeros_like(logits), logits])
    logits = logits - logits.max(axis=0)
    best = logits == 0
    others = (np.exp(logits) - best).sum(axis=0) + (np.count_nonzero(best, axis=0) - 1)
    return logits - np.log1p(others)
