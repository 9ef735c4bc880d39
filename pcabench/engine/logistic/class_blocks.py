"""A Hessian block for each class, from the rows that the class is least sure about.

With many classes and few rows, each class's curvature comes from a few hundred rows near its
boundary, and no covariance shared by all classes describes it.
"""

from pcabench.data.arrays import Array
from pcabench.engine.logistic.kernels import inverses, largest
from pcabench.engine.logistic.objective import Curvature, Objective

_LEAST_CLASSES, _LEAST_WIDTH, _MOST_VALUES = 8, 12, 2**25
# Rows a class. Beyond the second number of columns, the block is inverted through its rows.
_ROWS, _ROWS_IF_WIDE = 320, 144
# The other rows are always given this share of the curvature, which float32 can resolve.
_LEAST_REST = 3e-3


def _rows_a_class(objective: Objective) -> int:
    rows, width = objective.source.shape
    return min(rows, _ROWS if width <= _ROWS_IF_WIDE else _ROWS_IF_WIDE)


def would_help(objective: Objective, curvature: Curvature) -> bool:
    """Whether the rows fit in memory, and so few of them hold most of the curvature."""
    source, xp = objective.source, objective.frame.place.xp
    (rows, width), classes = source.shape, curvature.overlap.shape[0]
    size = max(rows * (width + classes), classes * _rows_a_class(objective) * width)
    if source.sparse or classes < _LEAST_CLASSES or width < _LEAST_WIDTH or size > _MOST_VALUES:
        return False
    unsure = rows * (1 - float(xp.linalg.trace(curvature.overlap))) / classes
    return unsure < _rows_a_class(objective) / 5


class ClassBlocks:
    """Applies each block's inverse to that class's gradient, in the basis of the geometry."""

    def __init__(
        self, objective: Objective, parameters: Array, variances: Array, basis: Array | None
    ) -> None:
        place, dtype = objective.frame.place, objective.frame.dtype
        xp = self._xp = place.xp
        X, bends = objective.bends(parameters)
        if basis is not None:
            X = X @ xp.astype(basis, dtype, copy=False)
        mass = xp.sum(bends, axis=1, keepdims=True)
        centres = (bends @ X) / (mass + 1e-30)
        chosen = largest(bends, _rows_a_class(objective), xp)
        weights = xp.take_along_axis(bends, chosen, axis=1)
        rest = xp.maximum(mass - xp.sum(weights, axis=1, keepdims=True), _LEAST_REST * mass)
        self._scale = 1 / xp.sqrt(rest * variances + objective.penalty + 1e-30)

        # In these units a block is I + A'A, where A holds the chosen rows.
        A = xp.reshape(xp.take(X, xp.reshape(chosen, (-1,)), axis=0), (*chosen.shape, -1))
        A -= centres[:, None, :]
        A *= xp.sqrt(weights)[:, :, None]
        A *= xp.astype(self._scale, dtype)[:, None, :]
        self._rows = A if A.shape[2] > A.shape[1] else None
        gram = A.mT @ A if self._rows is None else A @ A.mT
        gram += xp.astype(place.eye(gram.shape[1]), dtype)
        self._inverses = inverses(gram, xp)

    def __call__(self, columns: Array) -> Array:
        xp, A = self._xp, self._rows
        g = xp.astype(columns * self._scale, self._inverses.dtype)[:, :, None]
        solved = self._inverses @ g if A is None else g - A.mT @ (self._inverses @ (A @ g))
        return solved[:, :, 0] * self._scale
