"""How far the objective still is from its minimum."""

import math

_SLOWEST_RATE = 0.9


def gap_left(values: list[float], iterations: int, expected: float) -> float:
    """A cautious estimate, from the latest `values` and the fall that the next step expects.

    The gap exceeds that fall by at most the condition number that preconditioning has left,
    which shows in the iterations needed so far. And since L-BFGS can pause before it finds a
    valley, the recent falls are also carried on as a geometric series.
    """
    if iterations < 2:
        return expected * (20, 6)[iterations]
    window = max(1, iterations // 5)
    if len(values) <= 2 * window:  # the run has just been restarted
        window = (len(values) - 1) // 2
        if window < 1:
            return math.inf if expected > 0 else 0.0
    before, between, now = values[-1 - 2 * window], values[-1 - window], values[-1]
    rate = min(max(between - now, 0) / max(before - between, 1e-300), _SLOWEST_RATE)
    return max(expected * (3 + 2 * iterations), 4 * (between - now) * rate / (1 - rate))
