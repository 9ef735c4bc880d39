"""Score a PCA or a truncated SVD against the exact float64 answer."""

from dataclasses import dataclass

import numpy as np

from pcabench.data.sources.base import Block, Source
from pcabench.engine.records import Decomposition
from pcabench.measure.referee import TARGET, usable
from pcabench.runtime.arrays import HostArray

# A solver within the target may be this far off in what it claims about its own axes.
_CLAIM_LIMIT = 1e-2
# The share by which one component's variance may be off. On real embeddings, randomized solvers
# that just meet the target are up to 0.22 off in their weakest.
_COMPONENT_LIMIT = 0.3
# Rounding explains so much of the first eigenvalue in float64, and of the rows' squares in float32.
_UNRESOLVED, _UNSTORED = 1e-11, 1e-14


@dataclass(frozen=True)
class DecompositionScore:
    shortfall: float
    """One minus the variance that the axes span, over the most that so many axes can."""
    variance_kept: float
    faults: tuple[str, ...] = ()

    @property
    def met(self) -> bool:
        return self.shortfall <= TARGET and not self.faults


class DecompositionReferee:
    """Solves the problem once, and then scores any number of answers at any k."""

    def __init__(self, source: Source, *, centre: bool) -> None:
        rows, dims = source.shape
        self._rows, self._size, self._centre = rows, min(rows, dims), centre
        self._mean = source.sum(lambda block: (block.X.sum(axis=0, dtype=np.float64),))[0] / rows
        origin = self._mean if centre else np.zeros(dims)

        def scatter(block: Block) -> tuple[HostArray]:
            moved = block.X - origin
            return (moved.T @ moved,)

        # Wide data is kept as it is, since its scatter matrix would be the larger of the two.
        self._wide = source.gather() - origin if dims > rows else None
        self._scatter = source.sum(scatter)[0] if self._wide is None else self._wide @ self._wide.T
        self._values = np.maximum(np.linalg.eigvalsh(self._scatter)[::-1], 0)
        self._total = float(np.trace(self._scatter))

    def _scatter_along(self, axes: HostArray) -> HostArray:
        if self._wide is not None:
            return np.sum((self._wide @ axes.T) ** 2, axis=0)
        return np.sum((axes @ self._scatter) * axes, axis=1)

    def score(self, fitted: Decomposition, k: int) -> DecompositionScore:
        if faults := malformed(fitted, k, len(self._mean)):
            return DecompositionScore(1.0, 0.0, faults)
        axes = fitted.axes.astype(np.float64)
        best, total = self._values[:k].sum(), self._total
        if best == 0:
            return DecompositionScore(0.0, 1.0)
        # Only the span counts: neither long nor repeated axes may collect extra variance.
        lengths, mixing = np.linalg.eigh(axes @ axes.T)
        independent = lengths > 1e-10 * lengths[-1]
        span = (mixing[:, independent] / np.sqrt(lengths[independent])).T @ axes
        spanned = self._scatter_along(span).sum()
        faults = self._faults(fitted, axes, best, total)
        return DecompositionScore(
            max(float(1 - spanned / best), 0.0), float(spanned / total), faults
        )

    def _faults(
        self, fitted: Decomposition, axes: HostArray, best: float, total: float
    ) -> tuple[str, ...]:
        along = self._scatter_along(axes)
        if self._centre:
            variances = along / (self._rows - 1)
            offset = np.inf if fitted.mean is None else np.linalg.norm(fitted.mean - self._mean)
        else:
            variances, offset = along / self._rows - (axes @ self._mean) ** 2, 0.0
        errors = {
            "the mean is wrong": offset / np.sqrt(total / self._rows),
            "the axes are not orthonormal": 10 * np.abs(axes @ axes.T - np.eye(len(axes))).max(),
            "the axes are out of order": np.max(along - np.minimum.accumulate(along)) / best,
            "the variances are wrong": np.abs(fitted.variances - variances).sum()
            * self._rows
            / best,
        }
        faults = tuple(fault for fault, error in errors.items() if not error <= _CLAIM_LIMIT)
        misclaimed = (fitted.variances - variances) * (self._rows - self._centre)
        return faults or self._component_faults(along, along + misclaimed)

    def _component_faults(self, along: HostArray, claimed: HostArray) -> tuple[str, ...]:
        """One large column hides any error in the other components from the sums."""
        exact = self._values[: len(along)]
        squares = self._total + self._centre * self._rows * (self._mean @ self._mean)
        real = int(np.count_nonzero(exact > _UNRESOLVED * exact[0] + _UNSTORED * squares))
        # The weakest tenth of the whole spectrum is held to the size of the next.
        sizes = np.maximum(exact, exact[: self._size - self._size // 10][-1])
        errors = np.maximum(np.abs(along - exact), np.abs(claimed - exact))[:real] / sizes[:real]
        if not real or errors[worst := int(errors.argmax())] <= _COMPONENT_LIMIT:
            return ()
        return (f"the variance of component {worst + 1} is off by {errors[worst]:.0%}",)


def malformed(fitted: Decomposition, k: int, dims: int) -> tuple[str, ...]:
    parts = {"axes": (fitted.axes, (k, dims)), "variances": (fitted.variances, (k,))}
    if fitted.mean is not None:
        parts["column means"] = fitted.mean, (dims,)
    return tuple(
        f"the {name} are not finite or have the wrong shape"
        for name, (values, shape) in parts.items()
        if not usable(values, shape)
    )


def scores_of(X: HostArray, fitted: Decomposition) -> HostArray:
    return (X.astype(np.float64) - (0 if fitted.mean is None else fitted.mean)) @ fitted.axes.T


def projection_faults(X: HostArray, scores: HostArray, fitted: Decomposition) -> tuple[str, ...]:
    """Whether a backend's scores for the rows `X` are those that its own axes give."""
    expected = scores_of(X, fitted)
    if usable(scores, expected.shape) and (
        np.linalg.norm(scores - expected) <= _CLAIM_LIMIT * np.linalg.norm(expected)
    ):
        return ()
    return ("the scores do not follow from the axes",)
