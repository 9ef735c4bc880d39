"""From scores on validation rows to a component count: the verdict, and the counts to try."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pcabench.selection.significance import Loss, PairedTest, Score

type Verdict = Literal["reduce", "keep", "undecided"]

_POINT = 0.01
_ROUNDING = 1e-12
# A one-sided 95% test has 80% power where the effect is this many times its margin.
_POWER = 1.51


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


def midpoints(
    decision: Decision, scores: dict[int, Score], test: PairedTest, full: int
) -> list[int]:
    """The counts to try next: they halve the gaps below `k` and `k_safe` whose ends differ."""
    between = set()
    for chosen in (decision.k, decision.k_safe):
        below = max((k for k in scores if k < chosen), default=chosen)
        # A gap of a few percent, or of a quarter point, is not worth closing. Nor is the
        # last one: dropping a handful of columns saves nothing.
        wide = chosen - below > max(1, chosen // 32) and chosen < full
        step = test.loss(scores[below], scores[chosen]) if wide else Loss(0, 0)
        if step.is_significant() and step.value > _POINT / 4:
            between.add((below + chosen) // 2)
    return sorted(between)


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
