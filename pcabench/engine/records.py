"""What a fit returns, whichever backend made it. The arrays are on the host."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcabench.runtime.arrays import HostArray


@dataclass(frozen=True, eq=False)
class Decomposition:
    """A fitted PCA, or a truncated SVD if `mean` is None."""

    mean: HostArray | None
    axes: HostArray
    """Components x columns, orthonormal, strongest first, the largest entry of each positive."""
    variances: HostArray
    """Of the scores; divided by rows - 1 for PCA and by rows for SVD, as scikit-learn does."""
    singular_values: HostArray
    total_variance: float
    solver: str
    noise: HostArray | None = None
    """The variance along each axis that rounding alone could cause, if the backend can tell."""
    converged: bool = True
    native: Any = field(default=None, repr=False)
    """The library's own fitted object, so that it also does its own projecting."""

    @property
    def floor(self) -> HostArray:
        """The variance at or below which an axis holds nothing."""
        if self.noise is not None:
            return self.noise
        relative = np.finfo(self.axes.dtype).eps * np.sqrt(self.axes.shape[1])
        return np.full_like(self.variances, relative * self.variances.max())

    @property
    def rank(self) -> int:
        """How many of the axes hold more than rounding error."""
        return int(np.count_nonzero(self.variances > self.floor))

    @cached_property
    def mean_scores(self) -> HostArray:
        assert self.mean is not None
        return mean_along(self.axes, self.mean)

    def whitening(self) -> HostArray:
        """Factors that give each score unit variance, and zero beyond the numerical rank."""
        real = self.variances > self.floor
        return real / np.sqrt(np.where(real, self.variances, 1))

    def head(self, k: int) -> "Decomposition":
        """The first `k` components."""
        return replace(
            self,
            axes=self.axes[:k].copy(),
            variances=self.variances[:k],
            singular_values=self.singular_values[:k],
            noise=self.floor[:k],
            native=None,
        )


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A fitted logistic regression: one row of coefficients for two classes, else one a class."""

    coef: HostArray
    intercept: HostArray
    iterations: int
    solver: str
    converged: bool = True
    native: Any = field(default=None, repr=False)
    gap: float = math.nan
    """An upper bound on the objective's relative excess over the optimum, or NaN without one."""


def mean_along(axes: HostArray, mean: HostArray) -> HostArray:
    """Too small a product to wake BLAS's threads for."""
    return np.einsum("kd,d", axes, mean, dtype=np.float64)


def with_standard_signs(axes: HostArray) -> HostArray:
    """Make the largest entry of each axis positive, as scikit-learn does."""
    out = np.empty(axes.shape, axes.dtype)
    for start in range(0, axes.shape[1], 512):  # in pieces that the cache can transpose
        out[:, start : start + 512] = axes[:, start : start + 512]
    largest = out[np.arange(len(out)), np.abs(out).argmax(axis=1)]
    out *= np.copysign(1, largest)[:, None]
    return out
