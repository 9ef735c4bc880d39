"""The primitives that the array API lacks, or that one kind of array does much faster."""

from typing import Any

import array_api_compat
import numpy as np

from pcabench.data.arrays import Array, HostArray, Place
from pcabench.engine.logistic import fused

_NARROW_RANGE = 50


def exp_in_place(x: Array, xp: Any) -> None:
    """Exponentiate shifted logits, keeping clear of subnormal numbers, which are very slow."""
    lowest = -50.0 if x.dtype == xp.float32 else -500.0
    if isinstance(x, np.ndarray):  # NumPy clips between two bounds faster than at one
        np.exp(x.clip(lowest, 0.0, out=x), out=x)
    else:
        x[...] = xp.exp(xp.clip(x, min=lowest))


def residuals_in_place(table: Array, intercept: Array, labels: Array, place: Place) -> Array:
    """Turn classes x rows of products into p - y, and return each row's loss.

    The first class is the reference: its logit is zero, and its part of `table` is not read.
    """
    if array_api_compat.is_cupy_array(table):
        return fused.residuals_in_place(table, intercept, labels)
    xp = place.xp
    table[0, :] = 0.0
    table[1:, :] += intercept
    # Logits within a narrow range need no shift, which saves three passes over them.
    narrow = place.is_host and table.max() - table.min() < _NARROW_RANGE
    if narrow and len(table) == 2:
        return _two_classes(table, labels)
    own = _OwnClass(labels, table.shape[0], place)
    if narrow:
        np.exp(table, out=table)
    else:
        table -= xp.max(table, axis=0)
        margin = own.get(table)
        exp_in_place(table, xp)
    # Summing the other classes apart keeps the tiny loss of a well-fitted row, which 1 - p loses.
    mine = own.get(table)
    own.set(table, 0.0)
    others = xp.sum(table, axis=0)
    own.set(table, -others)
    table *= 1.0 / (others + mine)
    return xp.log1p(others / mine) if narrow else xp.log1p(others + (mine - 1.0)) - margin


def _two_classes(table: HostArray, labels: HostArray) -> HostArray:
    """A sign picks the other class, which is quicker than indexing."""
    signs = labels.astype(table.dtype)
    signs *= -2
    signs += 1
    odds = np.exp(np.multiply(table[1], signs, out=table[0]), out=table[0])
    losses = np.log1p(odds)
    np.divide(odds, odds + 1, out=table[1])
    table[1] *= signs
    np.negative(table[1], out=table[0])
    return losses


def row_totals(table: Array, xp: Any) -> Array:
    """`sum(table, axis=1)`, which BLAS does in a quarter of the time."""
    if isinstance(table, np.ndarray):
        return table.dot(np.ones(table.shape[1], table.dtype))
    return xp.sum(table, axis=1)


class _OwnClass:
    """Each row's own entry in a C-ordered classes x rows array."""

    def __init__(self, labels: Array, classes: int, place: Place) -> None:
        xp, rows = place.xp, labels.shape[0]
        self._xp, self._mask = xp, None
        if place.is_host:
            self._flat = np.multiply(labels, rows, dtype=np.intp)
            self._flat += np.arange(rows)
        else:  # the standard has no scatter
            self._mask = _members(labels, classes, place)

    def get(self, table: Array) -> Array:
        if self._mask is None:
            return table.take(self._flat)
        return self._xp.sum(self._xp.where(self._mask, table, 0.0), axis=0)

    def set(self, table: Array, values: Array | float) -> None:
        if self._mask is None:
            table.reshape(-1)[self._flat] = values
        else:
            table[...] = self._xp.where(self._mask, values, table)


def _members(labels: Array, classes: int, place: Place) -> Array:
    return place.xp.arange(classes, device=place.device)[:, None] == labels[None, :]


def class_totals(labels: Array, weights: Array | None, classes: int, place: Place) -> Array:
    """The weight, or the count, of each class."""
    xp = place.xp
    if place.is_host or array_api_compat.is_cupy_array(labels):
        return xp.bincount(labels, weights, minlength=classes)
    members = xp.astype(_members(labels, classes, place), xp.float64)
    return xp.sum(members * (1.0 if weights is None else weights), axis=1)
