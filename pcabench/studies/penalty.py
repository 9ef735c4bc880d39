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
        freeing = np.where(fold.informative_axes(), 1 / (len(fold.labels) * variances), 0)
        self._needed = np.maximum.accumulate(freeing)

    def candidate(self, step: int) -> float:
        return float(f"{self._unit * 10.0**step:.4g}")

    def first_candidates(self) -> list[float]:
        return [self.candidate(step) for step in _FIRST_STEPS]

    def best(self, k: int) -> Scored:
        """The highest validation score; of equals, the lowest log loss."""
        validation = self._validation
        found = {step: validation.score(k, self.candidate(step)) for step in _FIRST_STEPS}
        needed = self._needed[min(k, len(self._needed)) - 1]
        for end, direction in ((min, -1), (max, 1)):
            while _STEP_LIMITS[0] < (step := end(found)) < _STEP_LIMITS[1] and (
                validation.value(found[step]) > validation.value(found[step - direction]) + _GAIN
                or (direction > 0 and self.candidate(step) < needed)
            ):
                found[step + direction] = validation.score(k, self.candidate(step + direction))
        return max(found.values(), key=lambda scored: (validation.value(scored), -scored.log_loss))
