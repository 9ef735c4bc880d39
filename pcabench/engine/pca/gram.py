"""Wide data in memory: solve the rows x rows problem, and map its vectors back."""

from dataclasses import replace
from functools import partial

from pcabench.data.sources.base import ArraySource, Block
from pcabench.engine.dtype_policy import SMALL_MEAN, DtypePolicy
from pcabench.engine.ops import ops_for
from pcabench.engine.ops.blas.scatter import unbuffered
from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.orthonormal import orthonormal
from pcabench.engine.pca.request import Request, Solved
from pcabench.engine.row_products import row_products
from pcabench.runtime.arrays import Array
from pcabench.runtime.threads import own_threads


def by_gram(request: Request, X: Array) -> Solved:
    place, xp, rows = request.wide, request.wide.xp, X.shape[0]
    policy, update = request.policy, None
    found = row_products(X, policy)
    mean, column_variances = found.mean, found.column_variances
    with own_threads():
        if not request.centre:  # the mean goes back in float64, where it costs no digits
            cross, ones = found.with_mean + (mean @ mean) / 2, xp.ones_like(found.with_mean)
            update = xp.stack([cross, ones]), xp.stack([ones, cross])
        gram = ops_for(place).symmetric(found.lower, 1 / rows, update)
    pairs = leading_eigenpairs(gram, request.k, request.tol, place, policy.single)

    # So scaled, no mapped vector is longer than 1.
    length = xp.sqrt(xp.abs(xp.linalg.trace(gram)) * rows + 1e-300)
    far = bool(xp.sum(mean * mean) > SMALL_MEAN * xp.sum(column_variances))
    mapped = partial(_mapped_part, policy, mean, far, request.centre, pairs.vectors, length)
    step = max(448, 2**19 // rows)
    with own_threads():
        axes, squares = orthonormal(xp.concat(list(ArraySource(X.T).map(mapped, step))), place)
    # The length of a mapped vector is its singular value, to twice the digits of the Gram matrix.
    values = xp.minimum(xp.abs(pairs.values), squares * (length**2 / rows))
    return Solved(replace(pairs, values=values, vectors=axes), mean, column_variances, "gram")


@unbuffered
def _mapped_part(
    policy: DtypePolicy,
    mean: Array,
    far: bool,
    centre: bool,
    left: Array,
    length: Array,
    block: Block,
) -> Array:
    """Only columns that are `far` from zero are moved before the product."""
    place, own = policy.place, mean[block.start : block.start + block.X.shape[0]]
    shift, left = place.put(own * float(far), policy.dtype), place.put(left, policy.dtype)
    columns = policy.enter(block.X) - shift[:, None] if far else policy.enter(block.X)
    axes, back = place.widen(policy.ops.product(columns, left)), place.widen(shift)
    axes += (back - own if centre else back)[:, None] * place.wide.xp.sum(place.widen(left), axis=0)
    axes /= length
    return axes
