"""Free a method from the units and the offset of its input."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from pcabench.runtime.arrays import HOST, Array, HostArray, is_sparse


def column_moments(X: Array) -> tuple[HostArray, HostArray]:
    """The mean and the variance of each column, dense or sparse, in float64."""
    measured = StandardScaler(with_mean=False).fit(X)
    return measured.mean_, measured.var_


class Rescale(TransformerMixin, BaseEstimator):
    """Centre dense rows, and bring the columns' mean variance to one.

    One factor for all columns keeps the geometry. With `each`, every column has its own.
    """

    def __init__(self, each: bool = False) -> None:
        self.each = each

    def fit(self, X: Array, y: Any = None) -> Self:
        dtype = HOST.work_dtype(X.dtype)
        mean, variances = column_moments(X)
        common = float(variances.mean()) or 1.0
        # A column that varies by rounding alone must not be blown up.
        real = variances > np.finfo(dtype).eps ** 2 * 100 * (common + mean**2)
        self.factor_ = (np.where(real & self.each, variances, common) ** -0.5).astype(dtype)
        self.mean_ = mean.astype(dtype)
        return self

    def transform(self, X: Array) -> Array:
        if is_sparse(X):
            return X.multiply(self.factor_).tocsr()
        return (X - self.mean_) * self.factor_

    def inverse_transform(self, X: HostArray) -> HostArray:
        return X / self.factor_ + self.mean_
