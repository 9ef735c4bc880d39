"""An approximate inverse Hessian that is cheap to apply.

The Hessian is modelled as (class coupling) x (feature covariance) + penalty, with each class
centred on the rows that it is unsure about. Both factors are diagonalised, so the model is
inverted exactly. It changes the path to the optimum, never the optimum.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from pcabench.data.arrays import Array, Place
from pcabench.data.source import Source
from pcabench.data.threads import own_threads
from pcabench.engine.eigen import ONE_THREAD_SIZE
from pcabench.engine.kernels import eigh_float32
from pcabench.engine.logistic.along_logits import Correction
from pcabench.engine.logistic.objective import Curvature
from pcabench.engine.moments import Frame, moments
from pcabench.engine.thin import combine_rows

_FLOAT32_RANGE = 3e-6
_PROBE_ROWS = 512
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


def rotated_geometry(source: Source, frame: Frame, penalty: float) -> Geometry:
    xp = source.place.xp
    found = moments(source.sample(max(_DIAGONAL_ROWS, _ROWS_A_COLUMN * source.shape[1])), frame)
    with own_threads() if source.shape[1] <= ONE_THREAD_SIZE else nullcontext():
        if frame.dtype == xp.float32 and source.shape[1] >= 128:
            variances, basis = eigh_float32(found.covariance, xp)
            # Eigenvalues that float32 cannot resolve are harmless where the penalty outweighs them.
            if float(variances[0]) + penalty > _FLOAT32_RANGE * float(variances[-1]):
                return Geometry(found.mean, xp.abs(xp.astype(variances, xp.float64)), basis)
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


def _kron(left: Array, right: Array, place: Place) -> Array:
    """The sum over m of the Kronecker products of `left[:, :, m]` and `right[m]`."""
    xp, size = place.xp, left.shape[0]
    summed = xp.reshape(left, (size**2, -1)) @ xp.reshape(right, (-1, size**2))
    paired = xp.permute_dims(xp.reshape(summed, (size,) * 4), (0, 2, 1, 3))
    return xp.reshape(paired, (size**2, size**2))


class Preconditioner:
    def __init__(
        self,
        geometry: Geometry,
        curvature: Curvature,
        penalty: float,
        place: Place,
        blocks: Callable[[Array], Array] | None = None,
    ) -> None:
        """`blocks` takes the place of the model for the coefficients, but not the intercepts."""
        self._blocks = blocks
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
        self._correction = None
        if (along := curvature.along) is not None and blocks is None:
            # Each step moves one class along one logit, and all classes back by the mean.
            moves, coef = eye - 1 / classes, along[:, :-1]
            ridge = _kron(moves[:, :, None], (penalty * coef @ coef.T)[None, :, :], place)
            model = self._model_along(along, moves, by_column, strengths, place)
            self._correction = Correction(along, curvature.exact + ridge, model, place)

    def _model_along(
        self, along: Array, moves: Array, by_column: Array, strengths: Array, place: Place
    ) -> Array:
        xp, coef = self._xp, along[:, :-1]
        turned = coef if self._basis is None else self._rotated(coef, self._basis)
        mixed = moves @ self._modes
        by_mode = (turned[None, :, :] * by_column[:, None, :]) @ turned.T
        at_centres = coef @ self._centres.T + along[:, -1:]
        offsets = xp.reshape(moves[:, None, :] * at_centres[None, :, :], (-1, moves.shape[0]))
        offsets = offsets @ self._modes
        columns = _kron(mixed[:, None, :] * mixed[None, :, :], by_mode, place)
        return columns + (offsets * strengths.T) @ offsets.T

    def _rotated(self, rows: Array, basis: Array) -> Array:
        xp = self._xp
        return xp.astype(combine_rows(xp.astype(rows, basis.dtype), basis), xp.float64)

    def __call__(self, gradient: Array) -> Array:
        xp = self._xp
        columns = gradient[:, :-1] - gradient[:, -1:] * self._centres
        if self._basis is not None:
            columns = self._rotated(columns, self._basis)
        if self._blocks is None:
            columns = self._modes @ ((self._modes.T @ columns) * self._by_column)
        else:
            columns = self._blocks(columns)
        if self._basis is not None:
            columns = self._rotated(columns, self._basis.T)
        intercept = self._modes @ ((self._modes.T @ gradient[:, -1:]) * self._by_intercept)
        intercept -= xp.sum(columns * self._centres, axis=1, keepdims=True)
        step = xp.concat([columns, intercept], axis=1)
        if self._correction is not None:
            step += self._correction(gradient)
        step -= xp.mean(step, axis=0)
        return step
