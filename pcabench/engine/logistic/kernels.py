"""The primitives that the array API lacks, or that one kind of array does much faster."""

from typing import Any

import array_api_compat
import numpy as np
import scipy.linalg

from pcabench.data.arrays import Array, Place


def inverses(stack: Array, xp: Any) -> Array:
    """Of a stack of positive definite matrices, which may be overwritten."""
    if not isinstance(stack, np.ndarray):
        return xp.linalg.inv(stack)
    factor, invert = scipy.linalg.get_lapack_funcs(["potrf", "trtri"], [stack])
    for matrix in stack:  # NumPy's own takes four times as long
        if factor(matrix.T, overwrite_a=True)[1] or invert(matrix.T, overwrite_c=True)[1]:
            matrix[...] = np.eye(len(matrix))
    return stack.mT @ stack


def largest(table: Array, count: int, xp: Any) -> Array:
    """The positions of each row's `count` largest values, in any order."""
    if _writes_in_place(table):
        return table.argpartition(table.shape[1] - count, axis=1)[:, -count:]
    return xp.argsort(table, axis=1)[:, -count:]


def _writes_in_place(x: Array) -> bool:
    return isinstance(x, np.ndarray) or array_api_compat.is_cupy_array(x)


def exp_in_place(x: Array, xp: Any) -> None:
    """Exponentiate shifted logits, keeping clear of subnormal numbers, which are very slow."""
    lowest = -50.0 if x.dtype == xp.float32 else -500.0
    if _writes_in_place(x):
        xp.exp(x.clip(lowest, None, out=x), out=x)
    else:
        x[...] = xp.exp(xp.clip(x, min=lowest))


class OwnClass:
    """Each row's own entry in a C-ordered classes x rows array."""

    def __init__(self, labels: Array, classes: int, place: Place) -> None:
        xp, rows = place.xp, labels.shape[0]
        self._xp = xp
        self._flat = xp.astype(labels, xp.int64) * rows + xp.arange(rows, device=place.device)
        # The standard has no scatter, so arrays without one go through a mask.
        self._mask = None
        if not _writes_in_place(labels):
            self._mask = xp.arange(classes, device=place.device)[:, None] == labels[None, :]

    def get(self, table: Array) -> Array:
        return self._xp.take(self._xp.reshape(table, (-1,)), self._flat)

    def set(self, table: Array, values: Array | float) -> None:
        if self._mask is None:
            table.reshape(-1)[self._flat] = values
        else:
            table[...] = self._xp.where(self._mask, values, table)


def class_totals(labels: Array, weights: Array | None, classes: int, place: Place) -> Array:
    """The weight, or the count, of each class."""
    xp = place.xp
    if _writes_in_place(labels):
        return xp.bincount(labels, weights, minlength=classes)
    member = xp.arange(classes, device=place.device)[:, None] == labels[None, :]
    return xp.sum(xp.astype(member, xp.float64) * (1.0 if weights is None else weights), axis=1)
