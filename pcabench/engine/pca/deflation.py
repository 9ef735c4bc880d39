"""Components that are too weak to show beside the first, as beside a column of timestamps.

Every route works with squares, so float64 resolves variances down to about 1e-16 of the largest.
Hotelling's deflation takes the strong components out of the rows, before those are squared.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pcabench.data.sources.base import Source
from pcabench.engine.records import Decomposition, with_standard_signs
from pcabench.runtime.arrays import Array, HostArray, Place, epsilon, is_sparse

# As shares of the first variance: what is surely right, what may be wrong, and a small column.
_STRONG, _WEAK, _SMALL_COLUMN = 1e-6, 1e-10, 1e-8
_MOST_DEAD = 0.02
# Deflated rows are dense.
_MAX_SPARSE_ENTRIES = 2**27
_MARK = "+deflation"


def hides_components(source: Source, fitted: Decomposition, column_variances: HostArray) -> bool:
    """A few variances near zero are usual, unless the columns' own variances are as small."""
    rows, width = source.shape
    varying = column_variances[column_variances > 0]
    # Centring takes a direction, and a constant column has none.
    values = fitted.singular_values[: min(rows - 1, len(varying) + (fitted.mean is None))] ** 2
    if not (len(varying) and len(values)) or not (
        weak := np.count_nonzero(values < _WEAK * values[0])
    ):
        return False
    # Some encoders leave a few dead columns, which are lost in the rounding of a row's length.
    rounding = epsilon(source.place.xp, source.dtype) ** 2 * len(varying) * np.median(varying)
    alive = varying[varying >= rounding]
    alive = alive if len(alive) >= (1 - _MOST_DEAD) * len(varying) else varying
    graded = bool(np.any(alive * rows < _SMALL_COLUMN * values[0]))
    if source.sparse:
        return graded and rows * width <= _MAX_SPARSE_ENTRIES
    return graded or bool(weak > len(values) / 10)


def with_weak_components(
    source: Source,
    fitted: Decomposition,
    stored_noise: HostArray,
    solve: Callable[[Source, int, HostArray], Decomposition],
) -> Decomposition:
    """`fitted`, which is in float64, with its weak components found again.

    `stored_noise` is the variance that rounding has left in each column. `solve` takes rows, a
    number of components and the same for those rows.
    """
    values, wide = fitted.singular_values**2, source.widened()
    strong = fitted.head(int(np.count_nonzero(values >= _STRONG * values[0])))
    axes, width = strong.axes.astype(np.float64), source.shape[1]
    mean = np.zeros(width) if fitted.mean is None else fitted.mean
    rest = wide.derive(partial(_deflated, mean, axes), width, wide.place.xp.float64)
    left_over = 64 * width * np.finfo(np.float64).eps ** 2 * values[0] / source.shape[0]
    weak = solve(rest, len(values) - len(axes), stored_noise + left_over)
    # Axes of mere rounding error may point anywhere.
    basis = np.linalg.qr(np.concatenate([axes, weak.axes]).T)[0].T
    return replace(
        fitted,
        axes=with_standard_signs(basis),
        variances=np.concatenate([strong.variances, weak.variances]),
        singular_values=np.concatenate([strong.singular_values, weak.singular_values]),
        noise=np.concatenate([strong.floor, weak.floor]),
        solver=f"{fitted.solver.removesuffix(_MARK)}{_MARK}",
    )


def _deflated(mean: HostArray, axes: HostArray, X: Array) -> Array:
    X = X.toarray() if is_sparse(X) else X
    place = Place.of(X)
    moved, basis = place.widen(X) - place.put(mean), place.put(axes)
    return moved - (moved @ basis.T) @ basis
