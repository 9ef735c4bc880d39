"""Softmax, loss and residuals of a classes x rows table, in place and in few passes."""

import numpy as np

from pcabench.engine.ops.portable import LOWEST_LOGIT
from pcabench.runtime.arrays import HostArray


def exp_in_place(x: HostArray) -> None:
    """Of shifted logits. NumPy clips between two bounds faster than at one."""
    np.exp(x.clip(LOWEST_LOGIT[x.dtype.char], 0.0, out=x), out=x)


def residuals_in_place(table: HostArray, intercept: HostArray, labels: HostArray) -> HostArray:
    table[0] = 0.0
    table[1:] += intercept
    # Logits within a narrow range need no shift, which saves three passes over them.
    narrow = table.min() - table.max() > LOWEST_LOGIT["f"]
    if narrow and len(table) == 2:
        return _two_classes(table, labels)
    own = np.multiply(labels, len(labels), dtype=np.intp)
    own += np.arange(len(labels))
    if narrow:
        np.exp(table, out=table)
    else:
        table -= table.max(axis=0)
        margin = table.take(own)
        exp_in_place(table)
    mine, flat = table.take(own), table.reshape(-1)
    flat[own] = 0.0
    others = table.sum(axis=0)
    flat[own] = -others
    table *= 1.0 / (others + mine)
    return np.log1p(others / mine) if narrow else np.log1p(others + (mine - 1.0)) - margin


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
