"""The products of wide rows with each other, about their mean."""

from dataclasses import dataclass
from functools import partial

from pcabench.data.sources.base import ArraySource, Block
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.moments import cores_for_a_square
from pcabench.engine.ops.blas.scatter import unbuffered
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import Array
from pcabench.runtime.threads import block_size_for_cores, own_threads


@dataclass(frozen=True)
class RowProducts:
    """All in float64, at the policy's `place.wide`."""

    lower: Array
    """Rows x rows, of which the lower triangle counts."""
    with_mean: Array
    """Each centred row's product with the mean."""
    mean: Array
    column_variances: Array
    """The variance of each column."""


@own_threads()
def row_products(X: Array, policy: DtypePolicy) -> RowProducts:
    """Raises NotFiniteError, so no separate scan is needed."""
    wide, (rows, width) = policy.place.wide, X.shape
    xp, mean, column_variances = wide.xp, wide.zeros(width), wide.zeros(width)
    step = block_size_for_cores(width, max(8192, 4 * rows), cores_for_a_square(width, rows))
    # Each block of the transpose holds whole columns, so it can be centred by itself.
    lower, with_mean = ArraySource(X.T).sum(partial(_part, policy, mean, column_variances), step)
    if not bool(xp.isfinite(xp.linalg.trace(lower) + xp.sum(column_variances))):
        raise NotFiniteError
    return RowProducts(lower, with_mean, mean, column_variances)


@unbuffered
def _part(
    policy: DtypePolicy, mean: Array, column_variances: Array, block: Block
) -> tuple[Array, Array]:
    """Also fills in these columns' `mean` and `column_variances`."""
    place, ops, (count, rows) = policy.place, policy.ops, block.X.shape
    gram, cross = place.zeros((rows, rows), policy.dtype), place.wide.zeros(rows)
    share = place.zeros(rows, policy.dtype) + 1 / rows
    step = max(448, ops.tuning.cached_values // rows)
    for start in range(0, count, step):
        end = min(start + step, count)
        columns = policy.enter(block.X[start:end, :])
        rough = columns @ share
        moved = columns - rough[:, None]
        rest = moved @ share  # what rounding left of a large mean
        moved -= rest[:, None]
        own = slice(block.start + start, block.start + end)
        mean[own] = place.widen(rough) + place.widen(rest)
        cross += place.widen((rough + rest) @ moved)
        ops.add_lower_product(gram, moved)
        moved *= moved
        column_variances[own] = place.widen(moved @ share)
    return gram, cross
