"""A duality gap: how far the objective can at most be above its minimum.

Take any probabilities q for each row that give every class its observed total weight. With p
the model's probabilities, and r the gradient in which q stands for p, the excess is at most

    mean KL(q, p) + |r|^2 / (2 penalty).

At q = p this is the bound from strong convexity, which ignores the loss's own curvature. Moving
q along a linearised Newton step trades the second term for the first, which is about the true
excess. Moving only a share of the rows is that much cheaper, and that much looser.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.logistic.conjugate_gradients import newton_steps
from pcabench.engine.logistic.covariance_models import Solve
from pcabench.engine.logistic.objective import Iterate, Objective
from pcabench.engine.logistic.preconditioner import Preconditioner
from pcabench.runtime.arrays import HostArray, epsilon

# A computed sum is taken to be off by up to so many epsilons of the sum of its terms' sizes.
_ROUNDING = 4
# Scaling the classes by factors that differ by 1 or more could make a probability negative.
_MAX_BALANCING = 0.9


@dataclass(frozen=True)
class Bound:
    """The objective is at most `excess` above its minimum, which is at least `least`."""

    excess: float = math.inf
    least: float = 0.0

    @property
    def gap(self) -> float:
        return self.excess / self.least if self.least > 0 else math.inf

    def moved(self, distance: float) -> "Bound":
        """For parameters at this `distance`. By Pinsker's inequality, the square roots add."""
        return replace(self, excess=float(np.square(math.sqrt(self.excess) + distance)))


def distance(objective: Objective, change: HostArray) -> float:
    """At least the root of: the mean squared range of the logits' change / 8, plus its penalty."""
    coef, intercept = np.linalg.norm(change[:, :-1]), np.linalg.norm(change[:, -1])
    logits = coef * objective.rms_norm + intercept
    return float(np.hypot(logits / 2, coef * math.sqrt(objective.penalty / 2)))


def rounding(objective: Objective, current: Iterate) -> float:
    """The `distance` that covers the rounding of the rows, the logits and the gradient."""
    # The mean squared residual is under the mean loss.
    gradient = objective.rms_norm * math.sqrt(abs(current.value) / (2 * objective.penalty))
    logits = distance(objective, current.parameters.astype(np.float64))
    return _ROUNDING * epsilon(np, objective.dtype) * (gradient + logits)


def bound(
    objective: Objective,
    current: Iterate,
    step: HostArray | None = None,
    some: Objective | None = None,
) -> Bound:
    """In two passes over `some` of the rows, or over all. It holds whatever the `step`."""
    rows, present = some or objective, np.flatnonzero(objective.totals)
    share = rows.weight / objective.weight
    moved, overlap = rows.dual_overlap(current.parameters, step)
    surplus = current.gradient[:, -1] + share * moved

    # One more step, of the intercepts alone, gives each class its observed weight exactly.
    np.fill_diagonal(overlap, 0.0)
    coupling = share * (np.diag(overlap.sum(axis=1)) - overlap)
    free = np.delete(present, objective.totals[present].argmax())
    balancing = np.zeros(objective.classes)
    try:
        balancing[free] = np.linalg.solve(coupling[np.ix_(free, free)], -surplus[free])
    except np.linalg.LinAlgError:
        return Bound()
    if not np.ptp(balancing) < _MAX_BALANCING:
        return Bound()

    divergence, change = rows.dual_change(current.parameters, step, balancing)
    excess = share * divergence + _gradient_term(
        (current.gradient + share * change)[:, :-1], objective.penalty
    )
    if not 0 <= excess < math.inf:
        return Bound()
    noise = rounding(objective, current)
    excess = Bound(excess).moved(noise).excess
    return Bound(excess, max(math.sqrt(abs(current.value)) - noise, 0.0) ** 2 - excess)


def _gradient_term(columns: HostArray, penalty: float) -> float:
    columns = columns.astype(np.float64, copy=False)
    return float(np.vecdot(columns, columns).sum()) / (2 * penalty)


class GapCertifier:
    """Tries for a bound within `tol` at those iterates where one is likely."""

    def __init__(
        self, objective: Objective, tol: float, some: Objective | None = None, steps: int = 0
    ) -> None:
        """The probabilities of `some` rows are moved, by so many `steps` of conjugate gradients."""
        self._objective, self._tol, self._some, self._steps = objective, tol, some, steps
        # After a failure, each kind of attempt waits for progress.
        self._max_gradient_term = self._max_expected = math.inf
        self.bound = Bound()

    def hopeless(self, current: Iterate) -> bool:
        """Whether rounding alone takes most of the tolerance."""
        noise = rounding(self._objective, current)
        return not noise * noise < tuned.ROUNDING_SHARE * self._tol * current.value

    def certifies(self, current: Iterate, expected: float, model: Preconditioner) -> bool:
        """`expected` is the fall that the next step promises."""
        objective, some = self._objective, self._some
        root = math.sqrt(self._tol * current.value) - rounding(objective, current)
        if not (root > 0 and expected <= (allowed := root * root)):
            return False
        gradient_term = _gradient_term(model.centred(current.gradient), objective.penalty)
        if gradient_term <= min(allowed, self._max_gradient_term):
            self.bound = bound(objective, current, None, some)
            if (
                some is not None
                and self.bound.gap > self._tol
                and self._max_gradient_term < math.inf
            ):
                self.bound = bound(objective, current)
            self._max_gradient_term = 0.7 * gradient_term
        elif some and expected <= min(allowed * some.weight / objective.weight, self._max_expected):
            if (step := self._newton_step(some, current, model, allowed)) is not None:
                self.bound = bound(objective, current, step, some)
            self._max_expected = expected / 2
        return self.bound.gap <= self._tol

    def _newton_step(
        self, some: Objective, current: Iterate, precondition: Solve, allowed: float
    ) -> HostArray | None:
        """Conjugate gradients on what `some` add to the Hessian, until the excess is `allowed`."""
        share, step = some.weight / self._objective.weight, None
        for step, residual in newton_steps(some, current, precondition, self._steps, share):
            decrement = -float(np.vdot(step, current.gradient)) / 2  # it only grows
            if decrement > allowed:
                return None
            if 1.1 * decrement + 1.5 * _gradient_term(residual[:, :-1], some.penalty) < allowed:
                break
        return step
