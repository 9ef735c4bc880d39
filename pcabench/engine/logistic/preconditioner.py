"""An approximate inverse Hessian that is cheap to apply.

The Hessian is modelled as (class coupling) x (feature covariance) + penalty, with each class
centred on the rows that it is unsure about. The coupling is diagonalised, which leaves one
covariance to invert for each of its modes. It changes the path to the optimum, never the optimum.
"""

import numpy as np

from pcabench.engine.logistic.along_logits import Correction
from pcabench.engine.logistic.geometry import Geometry, Solve
from pcabench.engine.logistic.objective import Curvature
from pcabench.runtime.arrays import HostArray

_LEAST_STRENGTH = 1e-9


class Preconditioner:
    def __init__(
        self, geometry: Geometry, curvature: Curvature, penalty: float, blocks: Solve | None = None
    ) -> None:
        """`blocks` takes the place of the model for the coefficients, but not the intercepts."""
        self._centres, self._blocks, self._correction = curvature.centres, blocks, None
        coupling, dtype = _coupling(curvature.overlap), self._centres.dtype
        if blocks is not None:  # an inverse takes a fraction of the time of the modes
            ridge = _LEAST_STRENGTH * coupling.diagonal().max() * np.eye(len(coupling))
            self._by_intercept = np.linalg.inv(coupling + ridge)
            return
        strengths, modes = np.linalg.eigh(coupling)
        strengths, modes = (
            np.maximum(strengths[:-1], _LEAST_STRENGTH * strengths[-1]),
            modes[:, :-1],
        )
        self._modes = modes.astype(dtype)
        self._by_intercept = (modes / strengths) @ modes.T
        self._solve = geometry.inverse(strengths.astype(dtype), penalty)
        if curvature.along is not None:
            self._correction = _correction(geometry, curvature, penalty, strengths, modes)

    def centred(self, gradient: HostArray) -> HostArray:
        """About what is left of the coefficients' gradient once the intercepts are optimal."""
        columns = self._centres * -gradient[:, -1:]
        columns += gradient[:, :-1]
        return columns

    def __call__(self, gradient: HostArray) -> HostArray:
        columns, step = self.centred(gradient), np.empty_like(gradient)
        coef = step[:, :-1]
        if self._blocks is None:
            np.matmul(self._modes, self._solve(self._modes.T @ columns), out=coef)
        else:
            columns = self._blocks(columns)
            np.subtract(columns, columns.mean(axis=0), out=coef)
        intercept = self._by_intercept @ gradient[:, -1] - np.vecdot(coef, self._centres)
        step[:, -1] = intercept - intercept.sum() / len(intercept)
        if self._correction is not None:
            extra = self._correction(gradient)
            step += extra - extra.sum(axis=0) / len(extra)
        return step


def _coupling(overlap: HostArray) -> HostArray:
    """A shift of all classes alike changes nothing. A constant makes that the strongest mode."""
    coupling = -overlap.astype(np.float64)
    np.fill_diagonal(coupling, 0.0)
    own = -coupling.sum(axis=1)
    np.fill_diagonal(coupling, own)
    return coupling + (4 * own.max() + 1e-20) / len(own)


def _correction(
    geometry: Geometry, curvature: Curvature, penalty: float, strengths: HostArray, modes: HostArray
) -> Correction:
    """Each step moves one class along one logit, and all classes back by the mean."""
    assert curvature.along is not None
    assert curvature.exact is not None
    along, classes = curvature.along, len(modes)
    coef, moves, coupling = along[:, :-1], modes @ modes.T, (modes * strengths) @ modes.T
    ridge = _kron(moves, penalty * coef @ coef.T)
    at_centres = coef @ curvature.centres.T + along[:, -1:]
    offsets = (moves[:, None, :] * at_centres).reshape(-1, classes)
    model = _kron(coupling, geometry.times(coef) @ coef.T) + offsets @ coupling @ offsets.T
    return Correction(along, curvature.exact + ridge, model + ridge)


def _kron(left: HostArray, right: HostArray) -> HostArray:
    return (left[:, None, :, None] * right[:, None, :]).reshape(left.size, right.size)
