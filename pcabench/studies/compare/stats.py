"""How much a noisy figure changed, from one value a process.

Everything is in logarithms, since noise scales with the time taken. The means leave out a fifth
of the processes at each end, so one disturbed process in five decides nothing (Tukey and
McLaughlin's trimmed t, and Yuen's for two samples).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, variance

from scipy.special import stdtrit

LEAST_PROCESSES = 5


@dataclass(frozen=True)
class Change:
    """The logarithm of head over base, with its standard error and degrees of freedom."""

    mean: float
    error: float
    freedom: float

    def margin(self, risk: float) -> float:
        """The true change lies further off than this, on one given side, with this probability."""
        return float(stdtrit(self.freedom, 1 - risk)) * self.error


def _trimmed(values: Sequence[float]) -> Change:
    count, cut = len(values), len(values) // 5
    kept = sorted(values)[cut : count - cut]
    spread = variance([kept[0]] * cut + kept + [kept[-1]] * cut) * (count - 1) if count > 1 else 0
    freedom = max(len(kept) - 1, 1)
    return Change(fmean(kept), math.sqrt(spread / (len(kept) * freedom)), freedom)


def level(values: Sequence[float]) -> float:
    """The typical value of one side. If each value is under another side's, so is this."""
    kept = sorted(values)[len(values) // 5 : len(values) - len(values) // 5]
    return kept[0] * geometric_mean(value / kept[0] for value in kept) if kept[0] > 0 else 0.0


def paired(base: Sequence[float], head: Sequence[float]) -> Change:
    """For processes that ran together, in which the machine's state cancels."""
    return _trimmed([math.log(new / old) for old, new in zip(base, head, strict=False)])


def unpaired(base: Sequence[float], head: Sequence[float]) -> Change:
    old, new = (_trimmed([math.log(value) for value in side]) for side in (base, head))
    error = math.hypot(old.error, new.error)
    doubt = sum(side.error**4 / side.freedom for side in (old, new))
    return Change(new.mean - old.mean, error, error**4 / doubt if doubt else 1)
