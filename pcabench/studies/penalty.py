"""Choose C on validation rows, by the same search for every component count.

Candidates are multiples of one over the total variance, so scaling the vectors changes nothing.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from pcabench.errors import InputError
from pcabench.studies.validation import Scored, Validation

# C times the total variance is 3 x 10^step.
_FIRST_STEPS = (0, 1, 2)
_STEP_LIMITS = (-4, 12)
# The search goes on past an end of the grid while the last step gained this much.
_GAIN = 0.005
# Or while axes that the penalty mutes could lower the log loss by this much.
_NEWS = 0.02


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
        self._unit = 3 / float(np.mean([f.fitted.total_variance for f in validation.folds]))
        # The penalty mutes an axis until C x rows x variance is about 1. A telling axis can be
        # so weak that nothing near the usual grid hints at it, so the grid must reach that far.
        variances = fold.fitted.variances[: fold.fitted.rank]
        self._freeing = np.where(fold.informative_axes(), 1 / (len(fold.labels) * variances), 0)

    def candidate(self, step: int) -> float:
        return float(f"{self._unit * 10.0**step:.4g}")

    def first_candidates(self) -> list[float]:
        return [self.candidate(step) for step in _FIRST_STEPS]

    def best(self, k: int) -> Scored:
        """The highest validation score; of equals, the lowest log loss."""
        validation = self._validation
        found = {step: validation.score(k, self.candidate(step)) for step in _FIRST_STEPS}
        for end, direction in ((min, -1), (max, 1)):
            while _STEP_LIMITS[0] < (step := end(found)) < _STEP_LIMITS[1] and (
                validation.value(found[step]) > validation.value(found[step - direction]) + _GAIN
                or (direction > 0 and self._mutes_news(k, self.candidate(step)))
            ):
                found[step + direction] = validation.score(k, self.candidate(step + direction))
        return max(found.values(), key=lambda scored: (validation.value(scored), -scored.log_loss))

    def _mutes_news(self, k: int, C: float) -> bool:
        """Whether the telling axes that `C` mutes tell what the others have not told already."""
        muted = self._freeing[:k] > C
        if not muted.any():
            return False
        gains = self._validation.folds[0].gains_along(len(muted), C)
        return bool(gains[muted].clip(0).sum() > _NEWS)
