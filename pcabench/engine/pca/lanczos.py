"""Block Lanczos: the leading eigenpairs of a matrix that is known only by its products.

It goes on until the residuals bound the variance shortfall. Every new block is made orthogonal
to all the earlier ones, so the residuals that the recurrence reports are the true ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.ops import ops_for
from pcabench.runtime.arrays import Array, HostArray, Place, epsilon, to_host

FLOAT32_RANGE = 1e-4
"""float32 resolves eigenvectors down to this share of the largest eigenvalue."""
FLOAT32_SHORTFALL = 1e-7
"""The least shortfall that float32 can be asked for."""
_MARGIN = 100
"""The residual bound takes its gaps from Ritz values, which flatter it, so stop well inside."""
# Each eigenvalue may be off by this many times the bound on the total, down to this share of
# the largest.
_EACH_VALUE, _FLOAT64_RANGE = 1e4, 1e-11
# A spectrum is taken for flat while so many digits are missing.
_FLAT_DIGITS = 5
# A pair of columns misses a third eigenvalue too often among values as near as this share.
_NEAR_FOR_A_PAIR = 3e-3
# Neighbours may move each other's value by this share.
_MIXING = 1e-4


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    """Descending, in float64."""
    vectors: Array
    """One a column."""
    solver: str

    def head(self, k: int) -> "Eigenpairs":
        return Eigenpairs(self.values[:k], self.vectors[:, :k], self.solver)


@dataclass(frozen=True)
class Operator:
    """A positive semi-definite matrix."""

    place: Place
    size: int
    trace: float
    multiplier: Callable[[Any], Callable[[Array], Array]]
    """For a type, the product with a block of columns of that type, divided by `trace`."""
    cancelled: float = 0.0
    """The size of a term that the product subtracts again, at a cost in digits."""


def expected_vectors(k: int, block: int) -> int:
    """About how many products with single vectors a decaying spectrum needs."""
    return int(2.2 * k) + 6 * block


def most_held(k: int, block: int) -> int:
    """How many vectors the basis may hold."""
    return 2 * expected_vectors(k, block) + 4 * block


def lanczos(
    operator: Operator, k: int, tol: float, single: bool, block: int, most_vectors: int
) -> Eigenpairs | None:
    """In float32 if `single` allows it and that resolves the k-th eigenvalue, else in float64.

    Returns None if another method would be quicker, which costs `most_vectors` products, or if
    the matrix is too small for this one.
    """
    xp = operator.place.xp
    dtype = xp.float32 if single and tol >= FLOAT32_SHORTFALL else xp.float64
    while expected_vectors(k, block) + 2 * block <= min(operator.size, most_vectors + 2 * block):
        space = _Krylov(operator, k, block, dtype)
        # Too early a look wastes an eigensolver, and too late a one wastes products.
        digits = min(-math.log10(max(tol / _MARGIN, 1e-15)), 10)
        check_at = int((1 + 0.135 * max(digits, 1)) * k) + 5 * block
        while True:
            ritz = space.grown(check_at)
            floor = FLOAT32_RANGE * (ritz.values[0] + operator.cancelled / operator.trace)
            if dtype != xp.float64 and ritz.values[k - 1] < floor:
                dtype = xp.float64
                break
            bound = _shortfall_bound(ritz.values, ritz.residuals, k, block)
            excess = bound / max(tol / _MARGIN, 1e-15)
            if excess <= 1:
                if not _may_hide_copies(ritz, k, block, tol, epsilon(xp, dtype)):
                    return space.pairs(ritz)
                block = min(k, 8 * block)
                break
            # A digit takes about 6% more vectors where the spectrum decays, 25% where it is flat.
            missing = math.log10(excess)
            more = missing * (0.06 if missing < _FLAT_DIGITS else 0.25)
            if not space.spent * (0.5 + more) <= most_vectors:  # giving up wins nothing back
                return None
            check_at = int(space.spent * (1.02 + min(more, 0.5))) + 1
        most_vectors -= space.spent
    return None


@dataclass(frozen=True)
class _Ritz:
    """The leading approximations, descending."""

    values: HostArray
    residuals: HostArray
    coordinates: Array
    """Their coordinates in the basis."""


class _Krylov:
    """An orthonormal basis, a vector to a row, and the matrix in its coordinates."""

    def __init__(self, operator: Operator, k: int, block: int, dtype: Any) -> None:
        self._place, self._xp = place, xp = operator.place, operator.place.xp
        self._operator, self._k, self._block, self._dtype = operator, k, block, dtype
        self._times, self._random = operator.multiplier(dtype), np.random.default_rng(0)
        room = min(most_held(k, block), operator.size - block)
        self._ops = ops = ops_for(place)
        self._product = ops.thin_product if block <= tuned.THIN_BLOCK else ops.product
        self._basis = xp.empty((room, operator.size), dtype=dtype, device=place.device)
        self._upper = place.zeros((room, room))
        self._count = self._coupled_from = self.spent = 0
        self._residual = self._noise()
        """What the last product left outside the basis."""

    def grown(self, spent: int) -> _Ritz:
        """Extend the basis until so many vectors have been multiplied in all."""
        while self.spent < spent:
            V = self._orthonormal(self._residual)
            if self._count + self._block > self._basis.shape[0]:
                self._restart()
            self._extend(V)
        return self._ritz(self._k + self._block)

    def pairs(self, ritz: _Ritz) -> Eigenpairs:
        xp = self._xp
        coordinates = ritz.coordinates[:, : self._k]
        vectors = self._ops.product(
            self._basis[: self._count, :].T, xp.astype(coordinates, self._dtype)
        )
        values = np.minimum.accumulate(ritz.values[: self._k]) * self._operator.trace
        return Eigenpairs(self._place.put(values), vectors, "lanczos")

    def _extend(self, V: Array) -> None:
        start, end = self._count, self._count + self._block
        self._basis[start:end, :] = V.T
        W = self._times(V)
        # The product lies along the last two blocks. Rounding alone puts it along the others.
        for first in (self._coupled_from, 0):
            self._upper[first:end, start:end] += self._remove(W, first, end)
        self._residual, self._coupled_from, self._count = W, start, end
        self.spent += self._block

    def _remove(self, W: Array, first: int, end: int) -> Array:
        """Take a run of the basis out of `W`, and return how much of it there was."""
        rows = self._basis[first:end, :]
        amounts = self._product(rows, W)
        W -= self._product(rows.T, amounts)
        return amounts

    def _orthonormal(self, W: Array) -> Array:
        """Columns that are lost in rounding become new random directions."""
        eps = epsilon(self._xp, self._dtype)
        for attempt in range(8):
            squares, rotation = np.linalg.eigh(to_host(self._squares(W)))
            trusted = squares[0] > (1e-2 if attempt else 100 * eps) ** 2
            if not trusted and not attempt:
                W = W + self._noise() * (eps / self._operator.size)
                continue
            scaling = rotation / np.sqrt(np.maximum(squares, eps * squares[-1]))
            W = self._product(W, self._place.put(np.ascontiguousarray(scaling), self._dtype))
            if trusted and squares[0] > squares[-1] / 64:
                break
            self._remove(W, 0, self._count)
        return W

    def _squares(self, W: Array) -> Array:
        return self._place.widen(self._ops.gram(W))

    def _noise(self) -> Array:
        size = self._operator.size
        values = self._random.random((size, self._block), np.float32) - np.float32(0.5)
        return self._place.put(values / np.float32(size**0.5), self._dtype)

    def _restart(self) -> None:
        """Keep the better half of a full basis, which bounds the memory."""
        xp, kept = self._xp, (self._k + self._count) // 2 - self._block // 2
        ritz = self._ritz(kept)
        coordinates = xp.astype(ritz.coordinates, self._dtype)
        self._basis[:kept, :] = self._ops.product(self._basis[: self._count, :].T, coordinates).T
        self._upper[...] = 0.0
        self._upper[:kept, :kept] = self._place.put(np.diag(ritz.values))
        self._count, self._coupled_from = kept, 0

    def _ritz(self, most: int) -> _Ritz:
        xp, count = self._xp, self._count
        upper = self._upper[:count, :count]
        order = xp.arange(count, device=self._place.device)
        matrix = xp.where(order[:, None] <= order, upper, upper.T)
        for solve in [self._ops.eigh_float32] * (self._dtype == xp.float32) + [xp.linalg.eigh]:
            coordinates = xp.astype(
                xp.flip(solve(matrix)[1][:, count - most :], axis=1), xp.float64
            )
            coordinates /= xp.linalg.vector_norm(coordinates, axis=0)
            # Rayleigh quotients are right to twice the digits of their vectors.
            values = xp.sum(coordinates * (moved := self._ops.product(matrix, coordinates)), axis=0)
            if solve is xp.linalg.eigh or not mixed_up(values, coordinates.T, moved.T):
                break
        last = coordinates[count - self._block :, :]
        squares = xp.sum(last * (self._squares(self._residual) @ last), axis=0)
        values, squares = to_host(xp.stack([values, squares]))
        return _Ritz(values, np.sqrt(np.abs(squares)), coordinates)


def mixed_up(values: Array, vectors: Array, products: Array) -> bool:
    """Whether float32 took a cluster of values, far under the largest, for copies of one.

    The `vectors` are rows, in the order of their `values`, and so are their `products`.
    """
    xp = Place.of(vectors).xp
    couplings = xp.abs(xp.vecdot(vectors[1:, :], products[:-1, :]))
    couplings, gaps = xp.astype(couplings, values.dtype), xp.abs(values[1:] - values[:-1])
    return bool(xp.any(couplings**2 > _MIXING * xp.abs(values[1:]) * xp.maximum(gaps, couplings)))


def _shortfall_bound(found: HostArray, residuals: HostArray, k: int, block: int) -> float:
    """A Ritz value with residual r is within r of the truth, and within r^2 over its gap.

    A block tells apart as many neighbours as it has columns, so the gap is to the last of those.
    """
    values, residuals = found[:k], residuals[:k]
    if (kept := values.sum()) <= 0:
        return 0.0
    gaps = np.maximum(values - found[block - 1 : k + block - 1], residuals) + 1e-300
    errors = residuals**2 / gaps
    # One large eigenvalue would hide the others' errors from the total.
    worst = np.max(errors / np.maximum(values, _FLOAT64_RANGE * values[0]))
    return float(max(errors.sum() / kept, worst / _EACH_VALUE))


def _may_hide_copies(ritz: _Ritz, k: int, block: int, tol: float, eps: float) -> bool:
    """A block finds no more copies of an eigenvalue than it has columns, and no residual tells.

    So a whole block of values that cannot be told apart, above the k-th, calls for a wider one.
    """
    if block >= k:
        return False
    runs = np.arange(k - block + 1)[:, None] + np.arange(block)
    values, residuals = ritz.values[runs], ritz.residuals[runs]
    rounding = 32 * eps * ritz.values[0]
    blur = 4 * residuals.max(axis=1) + _NEAR_FOR_A_PAIR * values[:, 0] * (block <= 2)
    alike = values[:, 0] - values[:, -1] <= blur + rounding
    above = values[:, -1] - ritz.values[k - 1] > tol * ritz.values[:k].mean() + rounding
    return bool(np.any(alike & above))
