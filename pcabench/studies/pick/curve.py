"""Fit a positive quantity as a sum of positive terms, and say how sure each prediction is.

On a log scale, a measurement is the sum, plus a Gaussian process over the shapes, plus noise.
The costs of the terms have wide log-normal priors, so one measurement is enough for an answer,
and whatever the measurements leave open widens its interval (a Laplace approximation).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import least_squares

from pcabench.runtime.arrays import HostArray
from pcabench.studies.pick.shape import Shape, Term

_Z_90 = 1.645
# Standard deviations of logarithms: of all costs together, and of each beside the others.
_HARDWARE, _EACH = 4.0, 1.0
_NOISE, _DEPARTURE = 0.07, 0.1
# Shapes that differ by this much, in the logarithms of `_place`, depart independently.
_REACH = np.array([2.0, 1.0, 1.5, 1.5, 0.7])
STEADY = (0.03, 0.05, 0.05, 0.05, 0.05)
"""How far the power of rows, dims, components, classes and the type's size may be off."""


class Range(NamedTuple):
    """A prediction and its 90% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> Self:
        return cls(value, value, value)

    def times(self, factor: float) -> "Range":
        return Range(*(factor * each for each in self))


def total(*parts: Range) -> Range:
    """The ends add up too: what slows one stage tends to slow the others."""
    return Range(*(math.fsum(part[end] for part in parts) for end in range(3)))


@dataclass(frozen=True)
class Measurement:
    shape: Shape
    terms: Sequence[Term]
    value: float
    jitter: float = 0.0
    """Noise that does not shrink with the value, so that small measurements count for less."""


def _place(shape: Shape) -> HostArray:
    size = np.dtype(shape.dtype).itemsize
    return np.log([shape.rows, shape.dims, shape.components, max(shape.classes - 1, 1), size])


class Curve:
    def __init__(self, points: Sequence[Measurement], powers: Sequence[float] = STEADY) -> None:
        self._powers = np.array(powers)
        self._places = np.array([_place(point.shape) for point in points])
        usual = np.array([[term.usual for term in point.terms] for point in points])
        logs = np.log([point.value for point in points])
        hardware = np.array([term.hardware for term in points[0].terms])
        prior = _HARDWARE**2 * np.outer(hardware, hardware) + _EACH**2 * np.eye(len(hardware))
        noise = [_NOISE**2 + min(point.jitter / point.value, 1) ** 2 for point in points]
        spread = self._shared(self._places, self._places) + np.diag(noise)
        self._whiten, to_prior = (np.linalg.inv(np.linalg.cholesky(m)) for m in (spread, prior))

        def misfit(costs: HostArray) -> HostArray:
            gaps = np.log(usual @ np.exp(costs)) - logs
            return np.concatenate([self._whiten @ gaps, to_prior @ costs])

        start = np.clip(hardware * np.mean(logs - np.log(usual.sum(axis=1))), -20, 20)
        found = least_squares(misfit, start, bounds=(-30, 30))
        self._costs, self._doubt = np.exp(found.x), np.linalg.inv(found.jac.T @ found.jac)
        self._slopes, self._gaps = found.jac[: len(points)], -found.fun[: len(points)]
        # Measurements that fit worse than expected make every interval wider.
        self._surprise = max(1.0, 2 * found.cost / len(points))

    def _shared(self, a: HostArray, b: HostArray) -> HostArray:
        """The covariance of departures: a bump of limited reach, and an error in each power."""
        near = np.exp(-np.sum(((a[:, None] - b[None]) / _REACH) ** 2, axis=2) / 2)
        a, b = ((x - self._places.mean(axis=0)) * self._powers for x in (a, b))
        return _DEPARTURE**2 * near + a @ b.T

    def at(self, shape: Shape, terms: Sequence[Term]) -> Range:
        parts = np.array([term.usual for term in terms]) * self._costs
        place = _place(shape)[None]
        weights = self._whiten @ self._shared(self._places, place)[:, 0]
        open_slopes = parts / parts.sum() - weights @ self._slopes
        variance = self._shared(place, place).item() - weights @ weights + _NOISE**2
        variance += open_slopes @ self._doubt @ open_slopes
        value = float(parts.sum() * np.exp(weights @ self._gaps))
        factor = math.exp(min(_Z_90 * math.sqrt(variance * self._surprise), 10))
        return Range(value, value / factor, value * factor)
