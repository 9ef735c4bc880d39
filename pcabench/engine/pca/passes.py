"""Lanczos on the rows themselves, a pass for each step, with no square matrix at all.

For very few components a handful of thin products costs less than the covariance. It is also
the only way for rows that are both too wide for a covariance and too many to hold.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pcabench.data.sources.base import ArraySource, Block
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import SMALL_MEAN, DtypePolicy
from pcabench.engine.moments import moments
from pcabench.engine.pca.lanczos import Operator, expected_vectors, lanczos, most_held
from pcabench.engine.pca.request import Request, Solved
from pcabench.runtime.arrays import Array
from pcabench.runtime.threads import own_threads

_MAX_PASSES = 200


def by_few_passes(request: Request) -> Solved | None:
    """For rows in host memory. None if the covariance or the Gram matrix would be quicker."""
    source, k, block = request.source, request.k, tuned.THIN_BLOCK
    (rows, width), short, size = source.shape, min(source.shape), 4 if request.policy.single else 8
    values = rows * width * size / 4
    a_value = tuned.PASS_IN_CACHE if 4 * values <= tuned.CACHED_BYTES else tuned.PASS_FROM_MEMORY
    a_pass = (
        values * (a_value + tuned.CASTING * (source.dtype != request.policy.dtype))
        + tuned.EACH_PASS
    )
    at_once = values * (
        short * tuned.MULTIPLYING + tuned.MAPPING * (rows < width) - tuned.FIRST_PASS
    )
    at_once += tuned.EACH_ENTRY * short**2
    affordable = int(at_once / a_pass) * block
    if expected_vectors(k, block) > 0.8 * affordable:
        return None
    # A flat spectrum would use up the passes for nothing, and a sample shows that cheaply.
    if rows >= tuned.PILOT_FROM_ROWS:
        some = ArraySource(
            source.sample(max(tuned.MIN_PILOT_ROWS, rows // tuned.PILOT_SHARE)).whole().X
        )
        if not _by_passes(replace(request, source=some), block, affordable):
            return None
    return _by_passes(request, block, 2 * affordable)


def by_costly_passes(request: Request, spare_bytes: int) -> Solved | None:
    """For rows that must be fetched for each pass, so blocks are wide and passes few."""
    block, width = max(request.k // 2, 32), request.source.shape[1]
    held = most_held(request.k, block)
    if held > width or 8 * held * width > spare_bytes:
        return None
    return _by_passes(request, block, _MAX_PASSES * block)


@own_threads()
def _by_passes(request: Request, block: int, most_vectors: int) -> Solved | None:
    source, place, xp = request.source, request.wide, request.wide.xp
    rows, width = source.shape
    found = moments(source, request.policy, diagonal=True)
    offset, total_variance = float(found.mean @ found.mean), float(xp.sum(found.covariance))
    trace = (total_variance if request.centre else total_variance + offset) or 1.0
    # Handing rows that are in the cache to threads takes longer than a thin product with them.
    step = rows if rows * width <= 2**21 else max(64, 2**20 // width)
    far = request.centre and offset > SMALL_MEAN * total_variance

    def multiplier(dtype: Any) -> Callable[[Array], Array]:
        policy = DtypePolicy.of(source.place, dtype == xp.float32, found.mean if far else None)
        rest = found.mean * float(request.centre)
        rest = xp.astype(rest - policy.place.widen(policy.shift) if far else rest, dtype)

        def times(V: Array) -> Array:
            scaled = xp.empty(V.T.shape, dtype=dtype, device=place.device)
            scaled[...] = V.T / trace**0.5
            part = partial(_part, policy, policy.place.put(scaled), policy.place.put(scaled @ rest))
            combined, sums = policy.rows(source).sum(part, step)
            return xp.astype((combined - sums[:, None] * rest) / (rows * trace**0.5), dtype).T

        return times

    cancelled = offset if request.centre and not far else 0.0
    operator = Operator(place, width, trace, multiplier, cancelled)
    pairs = lanczos(operator, request.k, request.tol, request.policy.single, block, most_vectors)
    return Solved(pairs, found.mean, found.covariance, "passes") if pairs else None


def _part(policy: DtypePolicy, V: Array, offset: Array, block: Block) -> tuple[Array, Array]:
    xp, X = policy.place.xp, policy.enter(block.X)
    scores = xp.empty((V.shape[0], X.shape[0]), dtype=policy.dtype, device=policy.place.device)
    policy.ops.scores_into(scores, V, X)
    scores -= offset[:, None]
    return policy.ops.combine_rows(scores, X), policy.ops.row_totals(scores)
