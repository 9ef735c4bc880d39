"""From scores on validation rows to a component count: paired losses, the verdict, refinement."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from pcabench.runtime.arrays import HostArray

type Verdict = Literal["reduce", "keep", "undecided"]

_POINT = 0.01
_ROUNDING = 1e-12
# A one-sided 95% test has 80% power where the effect is this many times its margin.
_POWER = 1.51


@dataclass(frozen=True, eq=False)
class Score:
    value: float
    influence: HostArray
    """What each validation row adds to the error of `value`, to first order."""


@dataclass(frozen=True)
class Loss:
    """How far one score lies below another, and the margin of the one-sided 95% bound."""

    value: float
    margin: float

    @property
    def bound(self) -> float:
        return self.value + self.margin

    def is_real(self) -> bool:
        """Whether it differs from zero beyond noise: the two-sided 95% test."""
        return abs(self.value) > 1.2 * self.margin


class Pairing:
    """Compares scores on the same rows. Copies and groups count as one observation."""

    def __init__(self, units: HostArray, step: float) -> None:
        """`step` is how much one row can move a score."""
        self._members = np.unique(units, return_inverse=True)[1]
        self._count = int(self._members.max()) + 1
        # Agreement on every row does not prove a loss of zero: this is the rule of three.
        self._floor = 3 * step**2

    def loss(self, score: Score, reference: Score) -> Loss:
        if score is reference:
            return Loss(0.0, 0.0)
        value, freedom = reference.value - score.value, self._count - 1
        if not freedom:
            return Loss(value, 1.0)
        by_unit = np.bincount(self._members, reference.influence - score.influence)
        variance = float(by_unit @ by_unit) * self._count / freedom + self._floor
        return Loss(value, min(float(stdtrit(freedom, 0.95)) * math.sqrt(variance), 1.0))


@dataclass(frozen=True)
class Decision:
    k: int
    k_safe: int
    verdict: Verdict
    losses: dict[int, Loss]
    growth: float | None
    """How many times the validation rows would probably settle it, if they are too few."""


def decide(losses: dict[int, Loss], tolerance: float, full: int, *, whole_grid: bool) -> Decision:
    """`full` is the count that stands for no reduction.

    `k_safe` comes from a fixed-sequence test, widest count first, so its error rate does not grow
    with the number of counts (Westfall and Krishen 2001). The sequence may also start at a count
    that clears twice its margin, which chance allows once in 2,000: noise in the wider counts
    must not hide a clear gain. Only a `whole_grid` can rule reduction out.
    """
    losses, limit = dict(sorted(losses.items())), tolerance + _ROUNDING
    clear = [count for count, loss in losses.items() if loss.bound + loss.margin <= limit]
    k_safe = _smallest_from(losses, min([*clear, full]), lambda loss: loss.bound <= limit)
    k = min(k_safe, _smallest_from(losses, full, lambda loss: loss.value <= limit))
    widest = max(set(losses) - {full}, default=None)
    if k_safe < full:
        return Decision(k, k_safe, "reduce", losses, None)
    if widest is None or losses[widest].value - losses[widest].margin > tolerance:
        return Decision(k, k_safe, "keep" if whole_grid else "undecided", losses, None)
    # No number of rows settles a loss that equals the tolerance, so aim at half a tolerance off.
    distance = max(abs(losses[widest].value - tolerance), max(tolerance, _POINT / 4) / 2)
    growth = (_POWER * losses[widest].margin / distance) ** 2
    return Decision(k, k_safe, "undecided", losses, max(growth, 2))


def _smallest_from(losses: dict[int, Loss], start: int, within: Callable[[Loss], bool]) -> int:
    """The smallest count from which every larger one below `start` is `within`."""
    smallest = start
    for count in sorted((count for count in losses if count < start), reverse=True):
        if not within(losses[count]):
            break
        smallest = count
    return smallest


def search(
    grid: dict[int, Score],
    score: Callable[[int], Score],
    reference: Score,
    pairing: Pairing,
    tolerance: float,
    full: int,
    *,
    whole_grid: bool,
) -> Decision:
    """On a `whole_grid`, halve the gaps below `k` and `k_safe` while their ends differ."""
    scores = dict(grid)
    while True:
        losses = {k: pairing.loss(found, reference) for k, found in scores.items()}
        decision, between = decide(losses, tolerance, full, whole_grid=whole_grid), set()
        for chosen in (decision.k, decision.k_safe) if whole_grid else ():
            below = max((k for k in scores if k < chosen), default=chosen)
            # A gap of a few percent, or of a quarter point, is not worth closing. Nor is the
            # last one: dropping a handful of columns saves nothing.
            wide = chosen - below > max(1, chosen // 32) and chosen < full
            step = pairing.loss(scores[below], scores[chosen]) if wide else Loss(0, 0)
            if step.is_real() and step.value > _POINT / 4:
                between.add((below + chosen) // 2)
        if not between:
            return decision
        scores |= {k: score(k) for k in sorted(between)}


def default_grid(rank: int, full: int) -> list[int]:
    """Powers of two, from 16 on with the midpoints too, and up to three quarters of the width."""
    steps = [1, 2, 4, 8] + [base << power for power in range(20) for base in (16, 24)]
    if full <= 64:
        steps += [3, 6, 12]
    widest = min(rank, max(3 * full // 4, full - 1 if full <= 4 else 0))
    grid = {k for k in steps if k <= widest}
    if widest == rank or max(grid, default=0) < 0.6 * full:
        grid.add(widest)
    return sorted(grid - {0})
