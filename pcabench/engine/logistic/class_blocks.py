"""A Hessian block for each class, from the rows that the class is least sure about.

With many classes and few rows, each class's curvature comes from a few hundred rows near its
boundary, and no covariance shared by all classes describes it.
"""

from functools import partial

import numpy as np

from pcabench.data.sources.base import Block
from pcabench.engine import heuristics as tuned
from pcabench.engine.logistic.covariance_models import Spectral
from pcabench.engine.logistic.objective import Curvature
from pcabench.engine.ops.blas.fortran import factor_in_place, invert_lower_in_place
from pcabench.engine.ops.blas.scatter import unbuffered
from pcabench.engine.ops.blas.softmax import exp_in_place
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.threads import each, ordered_map, shares, spans

_MIN_WIDTH = 12
# Rows a class. Beyond the second number of columns, the block is inverted through its rows.
_ROWS, _ROWS_IF_WIDE = 320, 96
# The other rows are always given this share of the curvature, which float32 can resolve.
_MIN_REST = 3e-3
# The values that one thread takes at a time.
_PIECE = 2**18


def _rows_a_class(rows: int, width: int) -> int:
    return min(rows, _ROWS if width <= _ROWS_IF_WIDE else _ROWS_IF_WIDE)


def would_help(rows: int, width: int, curvature: Curvature) -> bool:
    """Whether the blocks fit in memory, and so few rows hold most of the curvature."""
    classes, count = len(curvature.overlap), _rows_a_class(rows, width)
    size = max(rows * classes, classes * count * width)
    if classes < tuned.MANY_CLASSES or width < _MIN_WIDTH or size > tuned.MOST_HELD:
        return False
    return bool(rows * (1 - np.trace(curvature.overlap)) / classes < count / 5)


class ClassBlocks:
    """Applies each block's inverse to that class's gradient."""

    def __init__(
        self, held: Block, rotated: HostArray, parameters: HostArray, axes: Spectral, penalty: float
    ) -> None:
        """`rotated` is the rows of `held` along the `axes`."""
        (rows, width), classes = rotated.shape, len(parameters)
        curvatures = np.empty((classes, rows), rotated.dtype)
        fill = partial(_curvatures_into, curvatures, held, parameters.astype(rotated.dtype))
        each(fill, spans(rows, shares(curvatures.size, _PIECE)))
        self._axes = axes
        work = classes * max(rows, _rows_a_class(rows, width) * width // 4)
        self._spans = spans(classes, shares(work, _PIECE))
        build = partial(_Blocks, rotated, axes.variances, penalty)
        self._groups = list(ordered_map(build, [curvatures[span] for span in self._spans]))

    def __call__(self, columns: HostArray) -> HostArray:
        rotated = self._axes.rotate(columns)
        parts = zip(self._groups, self._spans, strict=True)
        return self._axes.unrotate(np.concatenate([group(rotated[span]) for group, span in parts]))


class _Blocks:
    """Those of the classes whose `curvatures` are given."""

    def __init__(
        self, X: HostArray, variances: HostArray, penalty: float, curvatures: HostArray
    ) -> None:
        count = _rows_a_class(*X.shape)
        mass = curvatures.sum(axis=1, keepdims=True)
        centres = (curvatures @ X) / (mass + 1e-30)
        chosen = curvatures.argpartition(len(X) - count, axis=1)[:, -count:]
        weights = np.take_along_axis(curvatures, chosen, axis=1)
        rest = np.maximum(mass - weights.sum(axis=1, keepdims=True), _MIN_REST * mass)
        self._scale = (1 / np.sqrt(rest * variances + penalty + 1e-30)).astype(X.dtype)

        # In these units a block is I + A'A, where A holds the chosen rows.
        A = X[chosen]
        A -= centres[:, None, :]
        A *= np.sqrt(weights)[:, :, None]
        A *= self._scale[:, None, :]
        self._rows = A if A.shape[2] > A.shape[1] else None
        gram = A.mT @ A if self._rows is None else A @ A.mT
        gram += np.eye(gram.shape[1], dtype=gram.dtype)
        self._inverses = _inverses(gram)

    def __call__(self, columns: HostArray) -> HostArray:
        A, g = self._rows, (columns * self._scale).astype(self._scale.dtype, copy=False)[:, :, None]
        solved = self._inverses @ g if A is None else g - A.mT @ (self._inverses @ (A @ g))
        return solved[:, :, 0] * self._scale


@unbuffered
def _curvatures_into(
    curvatures: HostArray, held: Block, parameters: HostArray, span: slice
) -> None:
    """Classes x rows of what each row adds to the mean curvature: p (1 - p)."""
    p = parameters[:, :-1] @ held.X[span].T
    p += parameters[:, -1:]
    p -= p.max(axis=0)
    exp_in_place(p)
    p *= 1 / p.sum(axis=0)
    p += 1e-12
    np.multiply(p, np.abs(1.0 - p), out=p)
    share = 1 / len(held.X) if held.weights is None else held.weights[span] / held.weights.sum()
    np.multiply(p, share, out=curvatures[:, span], dtype=curvatures.dtype)


def _inverses(stack: HostArray) -> HostArray:
    """Of positive definite matrices, which are overwritten."""
    for matrix in stack:  # NumPy's own takes four times as long
        if not (factor_in_place(matrix) and invert_lower_in_place(matrix)):
            matrix[...] = np.eye(len(matrix))
    stack *= np.tri(stack.shape[1], dtype=stack.dtype)
    return stack.mT @ stack
