"""The ops for NumPy arrays and SciPy's sparse matrices."""

from functools import partial
from operator import call
from typing import Any

import numpy as np
import scipy.linalg

from pcabench.engine import heuristics as tuned
from pcabench.engine.ops.blas import fortran, int8, scatter, softmax, thin
from pcabench.engine.ops.blas.tiles import multiply_tiles
from pcabench.engine.ops.portable import Ops
from pcabench.runtime.arrays import Array, HostArray
from pcabench.runtime.threads import each, ordered_map, reads_in_place, shares, spans

# Divide and conquer merges eigenvalues that differ by a few epsilons of the largest. Under this
# share of it, that would be a thousandth of their own size in float32.
_STEEP = 5e-3


class HostOps(Ops):
    tuning = tuned.HOST

    scores_into = staticmethod(thin.scores_into)
    combine_rows = staticmethod(thin.combine_rows)
    symmetric = staticmethod(scatter.symmetric)
    scatter = staticmethod(scatter.scatter)
    scatter_in_int8 = staticmethod(int8.scatter_in_int8)
    add_lower_product = staticmethod(fortran.add_lower_product)
    residuals_in_place = staticmethod(softmax.residuals_in_place)

    def product(self, X: Array, matrix: HostArray) -> HostArray:
        """On our own threads: those of BLAS would spin on into the next step."""
        small = X.size * matrix.shape[1] <= tuned.SMALL_PRODUCT and X.dtype == matrix.dtype
        if small or not isinstance(X, np.ndarray):
            return X @ matrix
        out = np.empty((len(X), matrix.shape[1]), matrix.dtype)
        work = X.size * max(matrix.shape[1], 16)
        count = min(shares(work, tuned.PRODUCT_PER_THREAD), max(len(X) // 256, 2))
        parts = spans(len(X), count - (count > 1 and count % 2))
        each(lambda rows: _product_into(out[rows], X[rows], matrix), parts)
        return out

    def thin_product(self, X: HostArray, V: HostArray) -> HostArray:
        """In Fortran order, where each vector is contiguous."""
        rows = np.ascontiguousarray(V.T)
        large = X.size > self.tuning.cached_values
        return (thin.combine_rows(rows, X.T) if large else rows @ X.T).T

    def gram(self, V: HostArray) -> HostArray:
        if V.shape[1] <= tuned.THIN_BLOCK:  # the symmetric product would repack them
            return np.vecdot(V.T[:, None], V.T)
        return V.T @ V

    def affine_into(self, out: HostArray, X: Array, matrix: HostArray, offset: HostArray) -> None:
        if isinstance(X, np.ndarray):
            _product_into(out, X, matrix)
        else:
            out[...] = X @ matrix
        out += offset

    def row_totals(self, table: HostArray) -> HostArray:
        return table.dot(np.ones(table.shape[1], table.dtype))  # four times as fast as `sum`

    def rounded(self, matrix: HostArray, scale: Array) -> HostArray:
        return np.multiply(matrix, scale, out=np.empty(matrix.shape, np.float32))

    def eigh_float32(self, matrix: HostArray, least: int | None = None) -> tuple[Array, Array]:
        """By LAPACK's own routines, since NumPy would run these in float64."""
        rounded, size = matrix.astype(np.float32, copy=False), len(matrix)
        if least and least <= size // 8:
            found = scipy.linalg.lapack.ssyevr(
                rounded.T, range="I", il=size - least + 1, iu=size, lower=1, lwork=64 * size
            )
            # Equal eigenvalues can defeat it.
            if found[2] == least and not found[4] and found[0][0] >= _STEEP * found[0][least - 1]:
                return found[0][:least], found[1]
        if least or size >= tuned.MIN_SHARED:  # ssyevd's steps, two of them side by side
            scale = rounded.diagonal().max() or np.float32(1)
            reduced = fortran.Tridiagonal(np.divide(rounded, scale, order="C"))
            rough = np.sort(reduced.diagonal)
            steep = least and rough[-least] < _STEEP * rough[-1]
            steps = [reduced.rotation, partial(reduced.eigenpairs, np.float64 if steep else "f4")]
            shared = tuned.MIN_SHARED <= size <= tuned.ONE_THREAD_SIZE
            each_of: Any = ordered_map if shared else map
            rotation, (values, vectors) = each_of(call, steps)
            return values * scale, self.product(vectors, rotation).T
        values, vectors, failed = scipy.linalg.lapack.ssyevd(rounded.T, lower=1)
        if failed:
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
        return values, vectors

    def shifted_factor(self, matrix: HostArray, shifts: HostArray) -> HostArray | None:
        moved = matrix.copy()
        moved.flat[:: len(moved) + 1] += shifts
        return moved.T if fortran.factor_in_place(moved) else None

    def inverse_factor(self, matrix: HostArray) -> HostArray:
        lower = np.tril(matrix)
        fortran.factor_in_place(lower)
        fortran.invert_lower_in_place(lower)
        return lower

    def class_totals(self, labels: HostArray, weights: HostArray | None, classes: int) -> HostArray:
        return np.bincount(labels, weights, minlength=classes)


def _product_into(out: HostArray, X: HostArray, matrix: HostArray) -> None:
    large = matrix.shape[1] > 1 and X.size * matrix.shape[1] > tuned.SMALL_PRODUCT
    done = multiply_tiles(out, X, matrix) if large and reads_in_place() else 0
    np.matmul(X[done:], matrix, out=out[done:])
