"""Models of the features' covariance that are quick to invert once a penalty is added."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.linalg

from pcabench.engine.ops import ops_for
from pcabench.runtime.arrays import Array, HostArray, Place, to_host

type Solve = Callable[[HostArray], HostArray]

# A factor serves every shift within this ratio of its own, and is made for a larger one than is
# asked for, since the scales fall as a fit goes on.
_NEAR, _AHEAD = 8.0, 1.7
_MAX_JITTERS = 12


class CovarianceModel(Protocol):
    def times(self, rows: HostArray) -> HostArray:
        """`rows` @ covariance."""

    def inverse(self, scales: HostArray, penalty: float) -> Solve:
        """A function that divides its row i by `scales[i]` x covariance + `penalty`."""


@dataclass(frozen=True, eq=False)
class Spectral:
    """Variances along the columns of `basis`, or along the features' own."""

    variances: HostArray
    basis: Array | None = None

    def rotate(self, rows: HostArray) -> HostArray:
        return rows if self.basis is None else _product(rows, self.basis)

    def unrotate(self, rows: HostArray) -> HostArray:
        return rows if self.basis is None else _product(rows, self.basis.T)

    def times(self, rows: HostArray) -> HostArray:
        return self.unrotate(self.rotate(rows) * self.variances)

    def inverse(self, scales: HostArray, penalty: float) -> Solve:
        curvatures = scales[:, None] * self.variances.astype(scales.dtype) + penalty
        # Without a penalty, a constant column has no curvature and gets no step.
        factors = (curvatures > 0) / (curvatures + np.finfo(curvatures.dtype).tiny)
        return lambda rows: self.unrotate(self.rotate(rows) * factors)


def _product(rows: HostArray, matrix: Array) -> HostArray:
    """Computed where `matrix` is."""
    place = Place.of(matrix)
    found = ops_for(place).combine_rows(place.put(rows, matrix.dtype), matrix)
    return to_host(found).astype(rows.dtype, copy=False)


class _Factored(ABC):
    """Keeps a factor for each size of penalty / scale. A fit meets only a few."""

    def __init__(self) -> None:
        self._factors: dict[float, Solve] = {}

    @abstractmethod
    def _factor(self, shift: float) -> Solve:
        """A function that divides a vector by covariance + `shift`."""

    def _nearest(self, shift: float) -> Solve:
        for known, solve in self._factors.items():
            if known / _NEAR <= shift <= known * _NEAR:
                return solve
        shift *= _AHEAD
        self._factors[shift] = self._factor(shift)
        return self._factors[shift]

    def inverse(self, scales: HostArray, penalty: float) -> Solve:
        solvers = [(self._nearest(penalty / s), s) for s in scales.tolist()]
        return lambda rows: np.array(
            [solve(row) / s for row, (solve, s) in zip(rows, solvers, strict=True)], rows.dtype
        )


class Cholesky(_Factored):
    """The whole covariance. For few classes, a few factors cost a tenth of its eigenvectors."""

    def __init__(self, covariance: Array) -> None:
        super().__init__()
        self._covariance = covariance

    def times(self, rows: HostArray) -> HostArray:
        return _product(rows, self._covariance)

    def _factor(self, shift: float) -> Solve:
        ops = ops_for(Place.of(self._covariance))
        variances = to_host(ops.xp.linalg.diagonal(self._covariance))
        floor = np.where(variances > 0, shift, shift or 1.0)
        for jitter in 4 * np.finfo(variances.dtype).eps * 30.0 ** np.arange(_MAX_JITTERS):
            upper = ops.shifted_factor(self._covariance, floor + jitter * variances)
            if upper is not None:
                break
        else:
            return lambda vector: vector / (variances + floor)
        (solve,) = scipy.linalg.get_blas_funcs(["trsv"], [upper])
        upper = np.asfortranarray(upper)
        return lambda vector: solve(upper, solve(upper, vector, trans=1))


class LowRank(_Factored):
    """A few strong directions, and what they leave of each column: for very wide rows."""

    def __init__(self, centred: HostArray, rank: int) -> None:
        """Nystrom's approximation, probed with `rank` of the `centred` rows themselves."""
        super().__init__()
        variances = np.einsum("ij,ij->j", centred, centred) / len(centred)
        probes = centred[:: len(centred) // rank][:rank] / np.where(variances > 0, variances, 1)
        sketch = probes @ centred.T
        eigenvalues, rotation = np.linalg.eigh((sketch @ sketch.T).astype(np.float64))
        real = eigenvalues > 1e-5 * eigenvalues[-1]
        rotation = rotation[:, real] / np.sqrt(eigenvalues[real] * len(centred))
        self._strong = rotation.T.astype(sketch.dtype) @ sketch @ centred
        explained = np.einsum("ij,ij->j", self._strong, self._strong)
        self._rest = np.maximum(variances - explained, 1e-2 * variances)

    def times(self, rows: HostArray) -> HostArray:
        return _product(_product(rows, self._strong.T), self._strong) + rows * self._rest

    def _factor(self, shift: float) -> Solve:
        """Woodbury's identity."""
        diagonal = self._rest + shift
        roots = np.sqrt((diagonal > 0) / (diagonal + np.finfo(diagonal.dtype).tiny))
        strong = self._strong * roots
        inner = (strong @ strong.T).astype(np.float64) + np.eye(len(strong))
        inner = np.linalg.inv(inner).astype(strong.dtype)

        def solve(vector: HostArray) -> HostArray:
            vector = (vector * roots).astype(strong.dtype, copy=False)
            return (vector - inner @ (strong @ vector) @ strong) * roots

        return solve
