"""Choose C on validation rows, by the same search for every classifier and component count.

Candidates are multiples of one over the total variance, so scaling the vectors changes nothing.
A few huge columns can make up that total, so the axes that they dwarf get candidates of their own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, Self

import numpy as np

from pcabench.errors import InputError
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.selection.folds import is_informative
from pcabench.selection.validation import Evaluation, Validation

type Rank = Callable[[float], tuple[float, ...]]
"""A step's validation score, and then whatever breaks a tie."""
type Gains = Callable[[int, float], HostArray]
"""As `Fold.gains_along`."""

# C times the total variance is 3 x 10^step.
_MOST_STEPS_DOWN, _MOST_STEPS_UP = 4, 12
# The search goes on past an end of the grid while the last step gained this much.
_GAIN = 0.005
# Or while axes that the penalty shrinks to nothing could lower the log loss by this much.
_LOG_LOSS_GAIN = 0.02
# The search starts afresh from the variance of the shrunk axes, if they are this share of all.
_MANY_SHRUNK = 0.25
_WIDEST_DECOMPOSED = 4096


def fixed_C(C: Any) -> float | None:
    """None for "auto"."""
    if isinstance(C, str) and C == "auto":
        return None
    if isinstance(C, Real) and 0 < float(C) < math.inf:
        return float(C)
    raise InputError(f'C must be "auto" or a number above 0, not {C!r}.')


@dataclass(frozen=True, eq=False)
class PenaltyGrid:
    """The search itself, on the principal axes of some training rows."""

    total_variance: float
    variances: HostArray
    informative: HostArray
    rows: int
    fine: bool = True
    """Whether the search ends in half steps. A sweep, with a search for each count, does not."""

    @classmethod
    def of_rows(cls, X: Array, y: HostArray) -> Self:
        """Rows that would be slow to decompose are searched by their scores alone."""
        from pcabench.estimators.decomposition import PCA

        if is_sparse(X) or X.shape[1] > _WIDEST_DECOMPOSED:
            return cls(1.0, np.zeros(0), np.zeros(0, bool), len(y))
        pca = PCA().fit(X)
        scores = pca.transform(X)[:, : pca.rank_]
        variances = pca.explained_variance_[: pca.rank_].astype(np.float64)
        classes, sizes = np.unique(y, return_counts=True)
        sums = np.stack([scores[y == label].sum(axis=0, dtype=np.float64) for label in classes])
        return cls(
            variances.sum() or 1.0, variances, is_informative(sums, sizes, variances), len(y)
        )

    def candidate(self, step: float) -> float:
        return float(f"{3 / self.total_variance * 10.0**step:.4g}")

    @property
    def first_steps(self) -> range:
        return range(2 if self.fine else 3)

    def search(self, k: int, rank: Rank, gains: Gains | None = None) -> float:
        """The step with the highest `rank`, for a classifier on the first `k` axes."""
        rank, tried, start = cache(rank), list[float](), 0.0  # the cache tells 1 from 1.0
        while True:  # each round frees the largest shrunk axis, so there are at most k
            tried += self._walk(k, start, rank, gains)
            shrunk = self._shrunk(k, max(tried))
            if not shrunk.any() or shrunk.mean() < _MANY_SHRUNK:
                break
            own = round(math.log10(self.total_variance / self.variances[:k][shrunk].sum()))
            start = max(float(own), max(tried) + 1 - self.first_steps[-1])
        best = max(tried, key=rank)
        while self.fine and -_MOST_STEPS_DOWN < best < start + _MOST_STEPS_UP:
            if (better := max((best, best - 0.5, best + 0.5), key=rank)) == best:
                break
            best = better
        return best

    def _walk(self, k: int, start: float, rank: Rank, gains: Gains | None) -> list[float]:
        """Whole steps from `start`, and further past either end while that promises a gain."""
        found = {start + step: rank(start + step)[0] for step in self.first_steps}
        for end, move in ((min, -1), (max, 1)):
            while -_MOST_STEPS_DOWN < (step := end(found)) - start < _MOST_STEPS_UP and (
                (not self.fine and found[step] > found[step - move] + _GAIN)
                or (move > 0 and self._is_over_regularised(k, step, gains))
            ):
                found[step + move] = rank(step + move)[0]
        return list(found)

    def _shrunk(self, k: int, step: float) -> HostArray:
        """The penalty shrinks an axis away until C x rows x variance is about 1."""
        return 1 / (self.rows * self.variances[:k]) > self.candidate(step)

    def _is_over_regularised(self, k: int, step: float, gains: Gains | None) -> bool:
        """Whether informative axes that are shrunk away may add to what the others predict.

        Such an axis can be so weak that no score near the usual grid hints at it.
        """
        shrunk = self.informative[:k] & self._shrunk(k, step)
        if gains is None or not shrunk.any():
            return bool(shrunk.any())
        return bool(gains(len(shrunk), self.candidate(step))[shrunk].clip(0).sum() > _LOG_LOSS_GAIN)


class PenaltySearch:
    """For logistic regression on the scores of some folds."""

    def __init__(self, validation: Validation) -> None:
        self._validation, fold = validation, validation.folds[0]
        total = float(np.mean([f.fitted.total_variance for f in validation.folds]))
        variances = fold.fitted.variances[: fold.fitted.rank].astype(np.float64)
        self._grid = PenaltyGrid(
            total, variances, fold.informative_axes(), len(fold.labels), fine=False
        )

    def first_candidates(self) -> list[float]:
        return [self._grid.candidate(step) for step in self._grid.first_steps]

    def best(self, k: int) -> Evaluation:
        """The highest validation score; of equals, the lowest log loss."""
        validation, found = self._validation, dict[float, Evaluation]()

        def rank(step: float) -> tuple[float, float]:
            found[step] = validation.score(k, self._grid.candidate(step))
            return validation.value(found[step]), -found[step].log_loss

        return found[self._grid.search(k, rank, validation.folds[0].gains_along)]
