"""An approximate inverse Hessian that is cheap to apply.

The Hessian is modelled as (class coupling) x (feature covariance) + penalty, with each class
centred on the rows that it is unsure about. Both factors are diagonalised, so the model is
inverted exactly. It changes the path to the optimum, never the optimum.
"""

import math
from dataclasses import dataclass

import numpy as np

from pcabench.data.arrays import Array, Place
from pcabench.data.source import Source
from pcabench.engine.logistic.objective import Curvature
from pcabench.engine.moments import Frame, moments

_PROBE_ROWS = 1024
_DIAGONAL_ROWS = 8192
# With this many rows a column, sampling error at most doubles the condition number.
_ROWS_A_COLUMN = 32


@dataclass(frozen=True)
class Geometry:
    """The covariance of the features: variances along `basis`, or along the columns."""

    mean: Array
    variances: Array
    basis: Array | None = None


def column_geometry(source: Source, frame: Frame) -> Geometry:
    sample = source if source.sparse else source.sample(_DIAGONAL_ROWS)
    found = moments(sample, frame, diagonal=True)
    return Geometry(found.mean, found.covariance)


def rotated_geometry(source: Source, frame: Frame) -> Geometry:
    xp = source.place.xp
    found = moments(source.sample(max(_DIAGONAL_ROWS, _ROWS_A_COLUMN * source.shape[1])), frame)
    variances, basis = xp.linalg.eigh(found.covariance)
    return Geometry(found.mean, xp.abs(variances), basis)


def rotation_cost(source: Source) -> float:
    """The operations in `rotated_geometry`."""
    rows, width = source.shape
    return (
        math.inf if source.sparse else min(rows, _ROWS_A_COLUMN * width) * width**2 + 30 * width**3
    )


def looks_correlated(source: Source, columns: Geometry) -> bool:
    """Whether a sample's correlation matrix has an eigenvalue that chance cannot explain."""
    place, xp = source.place, source.place.xp
    sample = place.cast(source.sample(_PROBE_ROWS).gather(), xp.float64)
    rows, width = sample.shape
    sample -= columns.mean
    scale = 1 / xp.sqrt(columns.variances + 1e-300)
    v = place.put(np.random.default_rng(0).standard_normal(width))
    for _ in range(6):
        v = v / (xp.linalg.vector_norm(v) + 1e-300)
        v = (sample @ (v * scale)) @ sample * scale / rows
    by_chance = (1 + math.sqrt(width / rows)) ** 2  # the Marchenko-Pastur edge
    return not float(xp.linalg.vector_norm(v)) <= 1.5 * by_chance


class Preconditioner:
    def __init__(
        self, geometry: Geometry, curvature: Curvature, penalty: float, place: Place
    ) -> None:
        xp = self._xp = place.xp
        classes = curvature.overlap.shape[0]
        eye = place.eye(classes)
        between = curvature.overlap * (1.0 - eye)
        own = xp.sum(between, axis=1)
        # Shifting all classes alike changes nothing; the constant keeps that mode invertible.
        strengths, self._modes = xp.linalg.eigh(eye * own - between + xp.mean(own) / classes)
        strengths = xp.maximum(strengths, 1e-9 * strengths[-1] + 1e-300)[:, None]
        self._centres, self._basis = curvature.centres, geometry.basis
        by_column = strengths * geometry.variances[None, :] + penalty
        # Without a penalty, a constant column has no curvature and gets no step.
        self._by_column = xp.astype(by_column > 0, xp.float64) / (by_column + 1e-300)
        self._by_intercept = 1 / strengths

    def _into_modes(self, gradient: Array) -> tuple[Array, Array]:
        columns = gradient[:, :-1] - gradient[:, -1:] * self._centres
        if self._basis is not None:
            columns = columns @ self._basis
        return self._modes.T @ columns, self._modes.T @ gradient[:, -1:]

    def energy(self, gradient: Array) -> Array:
        """The inner product of `gradient` with `self(gradient)`, at half the cost."""
        columns, intercept = self._into_modes(gradient)
        return self._xp.sum(columns * columns * self._by_column) + self._xp.sum(
            intercept * intercept * self._by_intercept
        )

    def __call__(self, gradient: Array) -> Array:
        xp = self._xp
        columns, intercept = self._into_modes(gradient)
        columns = self._modes @ (columns * self._by_column)
        if self._basis is not None:
            columns = columns @ self._basis.T
        intercept = self._modes @ (intercept * self._by_intercept)
        intercept -= xp.sum(columns * self._centres, axis=1, keepdims=True)
        step = xp.concat([columns, intercept], axis=1)
        step -= xp.mean(step, axis=0)
        return step
