"""Choose C on validation rows, by the same search for every component count.

Candidates are multiples of one over the total variance, so scaling the vectors changes nothing.
A few huge columns can make up that total, so the axes that they dwarf get candidates of their own.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from pcabench.errors import InputError
from pcabench.selection.validation import Evaluation, Validation

# C times the total variance is 3 x 10^step.
_FIRST_STEPS = (0, 1, 2)
_MOST_STEPS_DOWN, _MOST_STEPS_UP = 4, 12
# The search goes on past an end of the grid while the last step gained this much.
_GAIN = 0.005
# Or while axes that the penalty shrinks to nothing could lower the log loss by this much.
_LOG_LOSS_GAIN = 0.02
# The search starts afresh from the variance of the shrunk axes, if they are this share of all.
_MANY_SHRUNK = 0.25


def fixed_C(C: Any) -> float | None:
    """None for "auto"."""
    if isinstance(C, str) and C == "auto":
        return None
    if isinstance(C, Real) and 0 < float(C) < math.inf:
        return float(C)
    raise InputError(f'C must be "auto" or a number above 0, not {C!r}.')


class PenaltySearch:
    def __init__(self, validation: Validation) -> None:
        self._validation = validation
        fold = validation.folds[0]
        self._total = float(np.mean([f.fitted.total_variance for f in validation.folds]))
        self._variances = fold.fitted.variances[: fold.fitted.rank].astype(np.float64)
        # The penalty shrinks an axis away until C x rows x variance is about 1. An informative
        # one can be so weak that no score near the usual grid hints at it.
        self._unshrinking_C = 1 / (len(fold.labels) * self._variances)
        self._informative = fold.informative_axes()

    def candidate(self, step: int) -> float:
        return float(f"{3 / self._total * 10.0**step:.4g}")

    def first_candidates(self) -> list[float]:
        return [self.candidate(step) for step in _FIRST_STEPS]

    def best(self, k: int) -> Evaluation:
        """The highest validation score; of equals, the lowest log loss."""
        found: dict[int, Evaluation] = {}
        start = 0
        while True:  # each round frees the largest shrunk axis, so there are at most k
            found |= self._walk(k, start)
            shrunk = self._unshrinking_C[:k] > self.candidate(max(found))
            if shrunk.mean() < _MANY_SHRUNK:
                return max(found.values(), key=lambda s: (self._validation.value(s), -s.log_loss))
            own = round(math.log10(self._total / self._variances[:k][shrunk].sum()))
            start = max(own, max(found) - 1)

    def _walk(self, k: int, start: int) -> dict[int, Evaluation]:
        """Three steps from `start`, and further past either end while that promises a gain."""
        score, value = self._validation.score, self._validation.value
        found = {start + step: score(k, self.candidate(start + step)) for step in _FIRST_STEPS}
        for end, direction in ((min, -1), (max, 1)):
            while -_MOST_STEPS_DOWN < (step := end(found)) - start < _MOST_STEPS_UP and (
                value(found[step]) > value(found[step - direction]) + _GAIN
                or (direction > 0 and self._is_over_regularised(k, self.candidate(step)))
            ):
                found[step + direction] = score(k, self.candidate(step + direction))
        return found

    def _is_over_regularised(self, k: int, C: float) -> bool:
        """Whether informative axes that `C` shrinks away would add to what the others predict."""
        shrunk = (self._informative & (self._unshrinking_C > C))[:k]
        if not shrunk.any():
            return False
        gains = self._validation.folds[0].gains_along(len(shrunk), C)
        return bool(gains[shrunk].clip(0).sum() > _LOG_LOSS_GAIN)
