"""A Hessian block for each class, from the rows that the class is least sure about.

With many classes and few rows, each class's curvature comes from a few hundred rows near its
boundary, and no covariance shared by all classes describes it.
"""

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.logistic.covariance_models import Spectral
from pcabench.engine.logistic.objective import Curvature
from pcabench.engine.ops.blas.fortran import factor_in_place, invert_lower_in_place
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.threads import ordered_map, shares, spans

_MIN_WIDTH = 12
# The other rows are always given this share of the curvature, which float32 can resolve.
_MIN_REST = 3e-3
# And this share of the variance, should the classes' centres seem to account for more.
_MIN_WITHIN = 0.15
# The values that one thread takes at a time.
_PIECE = 2**18


def _rows_a_class(rows: int, width: int) -> int:
    return min(rows, tuned.BLOCK_ROWS if width > tuned.BLOCK_ROWS else tuned.NARROW_BLOCK_ROWS)


def would_fit(rows: int, width: int, classes: int) -> bool:
    size = classes * max(rows, _rows_a_class(rows, width) * width)
    return classes >= tuned.MANY_CLASSES and width >= _MIN_WIDTH and size <= tuned.MOST_HELD


def would_help(rows: int, width: int, curvature: Curvature) -> bool:
    """Whether so few rows hold most of a class's curvature."""
    return bool(
        rows * curvature.mass.mean() < tuned.MASS_PER_BLOCK_ROW * _rows_a_class(rows, width)
    )


class ClassBlocks:
    """Applies each block's inverse to that class's gradient."""

    def __init__(
        self,
        rotated: HostArray,
        weight: float,
        curvature: Curvature,
        axes: Spectral,
        penalty: float,
    ) -> None:
        """`rotated` is the rows along the `axes`, and `weight` their total weight."""
        by_row, mass, (rows, width) = curvature.by_row, curvature.mass[:, None], rotated.shape
        assert by_row is not None
        centres, count = axes.rotate(curvature.centres), _rows_a_class(rows, width)
        shares_of_mass = curvature.mass / (mass.sum() + 1e-30)
        between = shares_of_mass @ np.square(centres - shares_of_mass @ centres)
        within = np.fmax(axes.variances - between, _MIN_WITHIN * axes.variances)

        def build(span: slice) -> _Blocks:
            chosen = by_row[span].argpartition(rows - count, axis=1)[:, -count:]
            weights = np.take_along_axis(by_row[span], chosen, axis=1).clip(1e-12) / weight
            rest = np.fmax(mass[span] - weights.sum(axis=1, keepdims=True), _MIN_REST * mass[span])
            return _Blocks(rotated[chosen], centres[span], weights, rest * within + penalty)

        work = len(mass) * max(rows, count * width // 4)
        self._axes, self._spans = axes, spans(len(mass), shares(work, _PIECE))
        self._groups = list(ordered_map(build, self._spans))

    def __call__(self, columns: HostArray) -> HostArray:
        rotated = self._axes.rotate(columns)
        parts = zip(self._groups, self._spans, strict=True)
        return self._axes.unrotate(np.concatenate([group(rotated[span]) for group, span in parts]))


class _Blocks:
    """For each of some classes, a `diagonal` plus the weighted scatter of its rows in `A`."""

    def __init__(
        self, A: HostArray, centres: HostArray, weights: HostArray, diagonal: HostArray
    ) -> None:
        self._scale = (1 / np.sqrt(diagonal + 1e-30)).astype(A.dtype)
        # In these units a block is I + A'A.
        A -= centres[:, None, :]
        A *= np.sqrt(weights).astype(A.dtype)[:, :, None]
        A *= self._scale[:, None, :]
        self._rows = A if A.shape[2] > A.shape[1] else None
        gram = A.mT @ A if self._rows is None else A @ A.mT
        gram += np.eye(gram.shape[1], dtype=gram.dtype)
        self._inverses = _inverses(gram)

    def __call__(self, columns: HostArray) -> HostArray:
        A, g = self._rows, (columns * self._scale).astype(self._scale.dtype, copy=False)[:, :, None]
        solved = self._inverses @ g if A is None else g - A.mT @ (self._inverses @ (A @ g))
        return solved[:, :, 0] * self._scale


def _inverses(stack: HostArray) -> HostArray:
    """Of positive definite matrices, which are overwritten."""
    for matrix in stack:  # NumPy's own takes four times as long
        if not (factor_in_place(matrix) and invert_lower_in_place(matrix)):
            matrix[...] = np.eye(len(matrix))
    stack *= np.tri(stack.shape[1], dtype=stack.dtype)
    return stack.mT @ stack
