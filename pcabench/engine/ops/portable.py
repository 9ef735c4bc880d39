"""The ops in the array API: what torch runs, and what the other versions must equal."""

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.runtime.arrays import Array, HostArray, Place, host_dtype, to_host

LOWEST_LOGIT = {"f": -50.0, "d": -500.0}
"""For each float type, where shifted logits are clipped to stay clear of subnormal numbers."""


class Ops:
    tuning = tuned.DEVICE

    def __init__(self, place: Place) -> None:
        self.place, self.xp = place, place.xp

    def product(self, X: Array, matrix: Array) -> Array:
        return X @ matrix

    def thin_product(self, X: Array, V: Array) -> Array:
        """`X @ V` for a `V` of very few columns."""
        return X @ V

    def gram(self, V: Array) -> Array:
        """`V.T @ V`."""
        return V.T @ V

    def affine_into(self, out: Array, X: Array, matrix: Array, offset: Array) -> None:
        """`out[...] = X @ matrix + offset`."""
        out[...] = X @ matrix
        out += offset

    def scores_into(self, out: Array, W: Array, X: Array) -> None:
        """`out[...] = W @ X.T`, for a `W` of few rows."""
        out[...] = W @ X.T

    def combine_rows(self, R: Array, X: Array) -> Array:
        """`R @ X`, for an `R` of few rows."""
        return R @ X

    def row_totals(self, table: Array) -> Array:
        return self.xp.sum(table, axis=1)

    def total(self, x: Array) -> Array:
        """The sum of all values, in float64 if the device has it."""
        return self.xp.sum(x, dtype=self.place.widest)

    def scatter(
        self,
        X: Array,
        shift: Array,
        weights: Array | None,
        *,
        diagonal: bool = False,
        tensor_cores: bool = False,
    ) -> tuple[Array, Array]:
        """The weighted sum of the rows of `X - shift`, and their scatter, both at `place.wide`.

        They are multiplied in the type of `shift`. Only the scatter's lower triangle counts.
        """
        xp, place = self.xp, self.place
        moved = place.cast(X, shift.dtype) - shift
        if weights is None:
            total = self.row_totals(moved.T)
        else:
            moved *= (roots := xp.sqrt(xp.astype(weights, shift.dtype)))[:, None]
            total = roots @ moved
        if diagonal:
            moved *= moved
            return place.widen(total), place.widen(self.row_totals(moved.T))
        with place.active(tf32=tensor_cores):
            return place.widen(total), place.widen(self._lower_product(moved))

    def _lower_product(self, X: Array) -> Array:
        """`X.T @ X` from the diagonal down, in panels of columns and in short runs of rows.

        Short runs keep the sums accurate, and give a small result enough parallel work.
        """
        xp, (rows, width) = self.xp, X.shape
        depth = max(tuned.RUN_ROWS, 2 * width)
        if not (whole := rows // depth * depth):
            return X.T @ X
        rest = X[whole:, :] if whole < rows else self.place.zeros((1, width), X.dtype)
        return self._panels(xp.reshape(X[:whole, :], (-1, depth, width)), rest.T @ rest)

    def _panels(self, runs: Array, lower: Array) -> Array:
        """Add the product of each run with itself to `lower`, skipping most of the upper half."""
        count, depth, width = runs.shape
        large = count * depth * width**2 >= tuned.MIN_PANELLED
        step = tuned.panel_columns(width) if large else width
        for left in range(0, width, step):
            panel = slice(left, min(left + step, width))
            lower[left:, panel] += self._run_products(runs[..., left:], runs[..., panel])
        return lower

    def _run_products(self, A: Array, B: Array) -> Array:
        """The sum of `a.T @ b` over two stacks of matrices."""
        return self.xp.sum(A.mT @ B, axis=0)

    def add_lower_product(self, total: Array, X: Array) -> None:
        """Add `X.T @ X` to at least the lower triangle of `total`."""
        total += self._lower_product(X)

    def symmetric(
        self, lower: Array, scale: Array, update: tuple[Array, Array] | None = None
    ) -> Array:
        """`(lower + update[0].T @ update[1]) * scale`, made whole. It may overwrite `lower`."""
        lower = (lower if update is None else lower + update[0].T @ update[1]) * scale
        return self.xp.tril(lower) + self.xp.tril(lower, k=-1).T

    def rounded(self, matrix: Array, scale: Array) -> Array:
        """`matrix * scale` in float32."""
        return self.xp.astype(matrix * scale, self.xp.float32)

    def eigh_float32(self, matrix: Array, least: int | None = None) -> tuple[Array, Array]:
        """All eigenpairs, or at `least` so many of the largest, ascending, in float32."""
        values, vectors = self.xp.linalg.eigh(self.place.cast(matrix, self.xp.float64))
        return self.xp.astype(values, self.xp.float32), self.xp.astype(vectors, self.xp.float32)

    def shifted_factor(self, matrix: Array, shifts: HostArray) -> HostArray | None:
        """The upper Cholesky factor of `matrix` + diag(`shifts`), if that is positive definite."""
        xp, put = self.xp, self.place.put
        eye = xp.eye(len(shifts), dtype=matrix.dtype, device=self.place.device)
        try:
            return to_host(xp.linalg.cholesky(matrix + eye * put(shifts, matrix.dtype))).T
        except getattr(xp.linalg, "LinAlgError", np.linalg.LinAlgError):
            return None

    def inverse_factor(self, matrix: Array) -> Array:
        """The inverse of the lower Cholesky factor."""
        return self.xp.linalg.inv(self.xp.linalg.cholesky(matrix))

    def residuals_in_place(self, table: Array, intercept: Array, labels: Array) -> Array:
        """Turn classes x rows of products into p - y, and return each row's loss.

        The first class is the reference: its logit is zero, and its part of `table` is not read.
        """
        xp, own = self.xp, self._members(labels, table.shape[0])
        table[0, :] = 0.0
        table[1:, :] += intercept
        table -= xp.max(table, axis=0)
        margin = xp.sum(xp.where(own, table, 0.0), axis=0)
        lowest = LOWEST_LOGIT[host_dtype(table.dtype).char]
        odds = xp.where(own, 0.0, xp.exp(xp.clip(table, min=lowest)))
        # Summing the others apart keeps the tiny loss of a well-fitted row, which 1 - p loses.
        others, mine = xp.sum(odds, axis=0), xp.exp(margin)
        table[...] = xp.where(own, -others, odds) / (others + mine)
        return xp.log1p(others + (mine - 1.0)) - margin

    def class_totals(self, labels: Array, weights: Array | None, classes: int) -> Array:
        """The weight, or the count, of each class."""
        xp, own = self.xp, self._members(labels, classes)
        return (
            xp.count_nonzero(own, axis=1)
            if weights is None
            else xp.sum(xp.where(own, weights, 0.0), axis=1)
        )

    def _members(self, labels: Array, classes: int) -> Array:
        return self.xp.arange(classes, device=self.place.device)[:, None] == labels[None, :]
