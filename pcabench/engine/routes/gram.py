"""Wide data in memory: solve the rows x rows problem, and map its vectors back."""

from dataclasses import replace
from functools import partial

from pcabench.data.arrays import Array, Place
from pcabench.data.source import ArraySource, Block
from pcabench.data.threads import own_threads
from pcabench.engine.eigen import leading_eigenpairs
from pcabench.engine.fortran import add_lower_product
from pcabench.engine.kernels import CACHED_VALUES, product, symmetric, unbuffered
from pcabench.engine.moments import SMALL_MEAN, Frame
from pcabench.engine.orthonormal import orthonormal
from pcabench.engine.routes.request import Request, Solved
from pcabench.errors import NotFiniteError


def by_gram(request: Request, X: Array) -> Solved:
    place, xp, (rows, width) = request.source.place, request.source.place.xp, X.shape
    frame = request.frame()
    # Each block of the transpose holds whole columns, so it can be centred by itself.
    columns, mean, spread = ArraySource(X.T), place.zeros(width), place.zeros(width)
    step = max(8192, 4 * rows) if place.is_host else 512
    step = min(step, -(-width // 2)) if place.is_host and rows * X.size > 1.5e8 else step
    with own_threads():
        gram, cross = columns.sum(partial(_gram_part, frame, mean, spread), step)
        if not bool(xp.isfinite(xp.linalg.trace(gram) + xp.sum(spread))):
            raise NotFiniteError
        update = None
        if not request.centre:  # the mean goes back in float64, where it costs no digits
            cross, ones = cross + (mean @ mean) / 2, xp.ones_like(cross)
            update = xp.stack([cross, ones]), xp.stack([ones, cross])
        gram = symmetric(gram, 1 / rows, update)
    pairs = leading_eigenpairs(gram, request.k, request.tol, place, request.dtype)

    # So scaled, no mapped vector is longer than 1.
    length = xp.sqrt(xp.abs(xp.linalg.trace(gram)) * rows + 1e-300)
    far = not place.is_host or mean @ mean > SMALL_MEAN * xp.sum(spread)
    mapped = partial(_mapped_part, frame, mean, far, request.centre, pairs.vectors, length)
    step = max(448, 4 * CACHED_VALUES // rows)
    with own_threads():
        axes, squares = orthonormal(xp.concat(list(columns.map(mapped, step))), place)
    # The length of a mapped vector is its singular value, to twice the digits of the Gram matrix.
    values = xp.minimum(xp.abs(pairs.values), squares * (length**2 / rows))
    return Solved(replace(pairs, values=values, vectors=axes), mean, spread, "gram")


@unbuffered()
def _gram_part(frame: Frame, mean: Array, spread: Array, block: Block) -> tuple[Array, Array]:
    """Also fills in these columns' `mean` and `spread`."""
    place, xp, (count, rows) = frame.place, frame.place.xp, block.X.shape
    gram, cross = place.zeros((rows, rows), frame.dtype), place.zeros(rows)
    share = place.zeros(rows, frame.dtype) + 1 / rows
    step = max(448, CACHED_VALUES // rows) if place.is_host else count
    for start in range(0, count, step):
        end = min(start + step, count)
        columns = frame.enter(block.X[start:end, :])
        rough = columns @ share
        moved = columns - rough[:, None]
        rest = moved @ share  # what rounding left of a large mean
        moved -= rest[:, None]
        own = slice(block.start + start, block.start + end)
        mean[own] = xp.astype(rough, xp.float64) + rest
        cross += xp.astype(mean[own], frame.dtype) @ moved
        _add_product(gram, moved, place)
        moved *= moved
        spread[own] = xp.astype(moved @ share, xp.float64)
    return gram, cross


def _add_product(gram: Array, moved: Array, place: Place) -> None:
    if place.is_host:
        add_lower_product(gram, moved)
    else:
        gram += moved.T @ moved


@unbuffered()
def _mapped_part(
    frame: Frame, mean: Array, far: bool, centre: bool, left: Array, length: Array, block: Block
) -> Array:
    """Only columns that are `far` from zero are moved before the product."""
    xp, own = frame.place.xp, mean[block.start : block.start + block.X.shape[0]]
    shift, left = xp.astype(own * float(far), frame.dtype), xp.astype(left, frame.dtype)
    columns = frame.enter(block.X) - shift[:, None] if far else frame.enter(block.X)
    axes = xp.astype(product(columns, left), xp.float64)
    axes += (shift - own if centre else shift)[:, None] * xp.sum(left, axis=0, dtype=xp.float64)
    axes /= length
    return axes
