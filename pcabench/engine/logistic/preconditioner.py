"""An approximate inverse Hessian that is cheap to apply.

The Hessian is modelled as (class coupling) x (feature covariance) + penalty, with each class
centred on the rows that it is unsure about. The coupling is diagonalised, which leaves one
covariance to invert for each eigenvector. It changes the path to the optimum, not the optimum.
"""

import numpy as np
from scipy.sparse import diags_array

from pcabench.engine.logistic.along_logits import Correction
from pcabench.engine.logistic.covariance_models import CovarianceModel, Solve
from pcabench.engine.logistic.objective import Curvature
from pcabench.runtime.arrays import HostArray

_MIN_EIGENVALUE = 1e-9


class Preconditioner:
    def __init__(
        self,
        covariance_model: CovarianceModel,
        curvature: Curvature,
        penalty: float,
        blocks: Solve | None = None,
    ) -> None:
        """`blocks` takes the place of the model for the coefficients, but not the intercepts."""
        self._centres, self._blocks, self._correction = curvature.centres, blocks, None
        dtype = self._centres.dtype
        if curvature.overlap is None:
            mass = np.maximum(curvature.mass, _MIN_EIGENVALUE * curvature.mass.max() + 1e-20)
            self._by_intercept = diags_array(1 / mass)
            self._blocks = blocks or covariance_model.inverse(mass.astype(dtype), penalty)
            return
        coupling = _coupling(curvature.overlap)
        if blocks is not None:  # an inverse takes a fraction of the time of `eigh`
            ridge = _MIN_EIGENVALUE * coupling.diagonal().max() * np.eye(len(coupling))
            self._by_intercept = np.linalg.inv(coupling + ridge)
            return
        eigenvalues, eigenvectors = np.linalg.eigh(coupling)
        eigenvalues, eigenvectors = (
            np.maximum(eigenvalues[:-1], _MIN_EIGENVALUE * eigenvalues[-1]),
            eigenvectors[:, :-1],
        )
        self._eigenvectors = eigenvectors.astype(dtype)
        self._by_intercept = (eigenvectors / eigenvalues) @ eigenvectors.T
        self._solve = covariance_model.inverse(eigenvalues.astype(dtype), penalty)
        if curvature.along is not None:
            self._correction = _correction(
                covariance_model, curvature, penalty, eigenvalues, eigenvectors
            )

    def centred(self, gradient: HostArray) -> HostArray:
        """About what is left of the coefficients' gradient once the intercepts are optimal."""
        columns = self._centres * -gradient[:, -1:]
        columns += gradient[:, :-1]
        return columns

    def __call__(self, gradient: HostArray) -> HostArray:
        columns, step = self.centred(gradient), np.empty_like(gradient)
        coef = step[:, :-1]
        if self._blocks is None:
            np.matmul(self._eigenvectors, self._solve(self._eigenvectors.T @ columns), out=coef)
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
    """A shift of all classes alike changes nothing. A constant makes that the top eigenvector."""
    coupling = -overlap.astype(np.float64)
    np.fill_diagonal(coupling, 0.0)
    own = -coupling.sum(axis=1)
    np.fill_diagonal(coupling, own)
    return coupling + (4 * own.max() + 1e-20) / len(own)


def _correction(
    covariance_model: CovarianceModel,
    curvature: Curvature,
    penalty: float,
    eigenvalues: HostArray,
    eigenvectors: HostArray,
) -> Correction:
    """Each step moves one class along one logit, and all classes back by the mean."""
    assert curvature.along is not None
    assert curvature.exact is not None
    along, classes = curvature.along, len(eigenvectors)
    coef, moves, coupling = (
        along[:, :-1],
        eigenvectors @ eigenvectors.T,
        (eigenvectors * eigenvalues) @ eigenvectors.T,
    )
    ridge = _kron(moves, penalty * coef @ coef.T)
    at_centres = coef @ curvature.centres.T + along[:, -1:]
    offsets = (moves[:, None, :] * at_centres).reshape(-1, classes)
    model = _kron(coupling, covariance_model.times(coef) @ coef.T) + offsets @ coupling @ offsets.T
    return Correction(along, curvature.exact + ridge, model + ridge)


def _kron(left: HostArray, right: HostArray) -> HostArray:
    return (left[:, None, :, None] * right[:, None, :]).reshape(left.size, right.size)
