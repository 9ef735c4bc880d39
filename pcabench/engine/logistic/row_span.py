"""Few rows of many columns, in coordinates of their own span, where the optimum lies.

A Cholesky factor of the rows' products has as many columns as rows, and the same lengths and
angles, so it poses the same problem.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import FLOAT32_SAFE, DtypePolicy
from pcabench.engine.ops.blas.fortran import factor_in_place
from pcabench.engine.ops.blas.thin import combine_rows
from pcabench.engine.records import LinearModel
from pcabench.engine.row_products import row_products
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import HOST, HostArray, epsilon

# In units of rounding: what makes the products positive definite, whatever rows are alike.
_JITTER = 100


@dataclass(frozen=True, eq=False)
class RowSpan:
    X: HostArray
    mean: HostArray
    factor: HostArray
    """A row's coordinates to a row."""

    def expanded(self, model: LinearModel) -> LinearModel:
        """The model of the columns that equals this model of the coordinates."""
        shares = solve_triangular(self.factor.T, model.coef.T.astype(self.factor.dtype)).T
        moved = np.subtract(self.X, shift := self.mean.astype(shares.dtype), dtype=shares.dtype)
        rest = np.outer(shares.sum(axis=1), shift - self.mean)
        coef = combine_rows(np.ascontiguousarray(shares), moved) + rest
        return replace(model, coef=coef, intercept=model.intercept - coef @ self.mean)


def is_wide(shape: tuple[int, int]) -> bool:
    return shape[0] <= min(shape[1] / tuned.MIN_COLUMNS_PER_ROW, tuned.MAX_SPANNED_ROWS)


def row_span(X: HostArray, C: float, tol: float) -> RowSpan | None:
    """None if rounding would move the optimum. `C` includes the largest weight of a row."""
    if tol == 0 or np.isinf(C):  # no rounding is harmless, so spare the products
        return None
    for dtype in dict.fromkeys([HOST.work_dtype(X.dtype), np.float64]):
        with suppress(NotFiniteError):  # the caller finds out whether the rows are at fault
            found = row_products(X, DtypePolicy(HOST, dtype, None))
            longest = found.lower.diagonal().max()
            jitter = _JITTER * epsilon(np, dtype) * longest
            # An error of e in the products costs an objective gap of up to (e C / 4)^2.
            harmless = (jitter * C / 4) ** 2 < tol / 100
            if harmless and FLOAT32_SAFE[0] ** 2 < longest < FLOAT32_SAFE[1] ** 2:
                factor = np.tril(found.lower.astype(dtype, copy=False))
                factor.flat[:: len(factor) + 1] += jitter
                if factor_in_place(factor):
                    return RowSpan(X, found.mean, factor)
    return None
