"""Leading eigenpairs of a positive semi-definite matrix, by the solver that suits k."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from pcabench.engine import heuristics as tuned
from pcabench.engine.ops import Ops, ops_for
from pcabench.engine.pca.lanczos import (
    FLOAT32_RANGE,
    FLOAT32_SHORTFALL,
    Eigenpairs,
    Operator,
    lanczos,
    mixed_up,
)
from pcabench.runtime.arrays import Array, Place
from pcabench.runtime.threads import own_threads

_REFINED_RANGE, _MAX_CANCELLED = 1e-6, 300


def block_size(k: int, place: Place) -> int:
    return max(block for least, block in ops_for(place).tuning.lanczos_blocks if k >= least)


def leading_eigenpairs(matrix: Array, k: int, tol: float, place: Place, single: bool) -> Eigenpairs:
    """Iterate where `k` is small. A flat spectrum falls back on the complete solver.

    `matrix` is in float64, and `single` says that it was summed from products in float32.
    """
    xp, ops, size = place.xp, ops_for(place), matrix.shape[0]
    if tol > 0 and size >= ops.tuning.least_iterated:
        trace = float(xp.linalg.trace(matrix)) or 1.0
        operator = Operator(place, size, trace, partial(_multiplier, matrix, trace, ops))
        most = int(tuned.LANCZOS_SHARE * size)
        with own_threads():
            if found := lanczos(operator, k, tol, single, block_size(k, place), most):
                return found
    with own_threads() if size <= tuned.ONE_THREAD_SIZE else nullcontext():
        rough = single and tol >= FLOAT32_SHORTFALL and size >= ops.tuning.least_in_float32
        values, vectors = (rough and _mostly_in_float32(matrix, k, ops)) or xp.linalg.eigh(matrix)
    return Eigenpairs(xp.flip(values[-k:]), xp.flip(vectors[:, -k:], axis=1), "eigh")


def _multiplier(matrix: Array, trace: float, ops: Ops, dtype: Any) -> Callable[[Array], Array]:
    if dtype == ops.xp.float64:
        return lambda V: ops.product(matrix, V / trace)
    return partial(ops.product, ops.rounded(matrix, 1 / trace))


def _mostly_in_float32(matrix: Array, k: int, ops: Ops) -> tuple[Array, Array] | None:
    """At least the `k` largest eigenpairs, ascending, in about half the time of float64.

    float32 finds the space of the weakest vectors but not their order within it, so those are
    solved again among themselves. None if over a tenth of the `k` are too weak even for that,
    or if it cannot tell close values apart.
    """
    xp = ops.xp
    scale = xp.max(xp.linalg.diagonal(matrix)) + 1e-300
    rounded = ops.rounded(matrix, 1 / scale)
    values, vectors = ops.eigh_float32(rounded, k)
    if values[k // 10 - k] < _REFINED_RANGE * values[-1]:
        return None
    weak = int(xp.count_nonzero(values <= FLOAT32_RANGE * values[-1]))
    if weak and values.shape[0] < matrix.shape[0]:
        values, vectors = ops.eigh_float32(rounded, matrix.shape[0])
        weak = int(xp.count_nonzero(values <= FLOAT32_RANGE * values[-1]))
    strong = vectors[:, max(weak, values.shape[0] - k) :].T
    # Rayleigh quotients are right to twice the digits of their vectors.
    lengths, products = xp.vecdot(strong, strong), ops.product(strong, rounded)
    values = xp.astype(xp.vecdot(strong, products), xp.float64) / lengths
    if mixed_up(values, strong, products):
        return None
    values *= scale
    # A weak axis that draws on large columns needs the digits that rounding the matrix lost.
    sizes = (strong * strong) @ xp.linalg.diagonal(rounded)
    if bool(xp.any(doubtful := sizes * scale > _MAX_CANCELLED * values)):
        own = xp.astype(strong[doubtful], xp.float64)
        values[doubtful] = xp.vecdot(own, ops.product(own, matrix)) / xp.vecdot(own, own)
    strong = strong / xp.sqrt(lengths)[:, None]
    if strong.shape[0] == k:
        return values, strong.T
    rest = xp.astype(vectors[:, :weak], xp.float64)
    least, rotation = xp.linalg.eigh(rest.T @ ops.product(matrix, rest))
    return xp.concat([least, values]), xp.concat(
        [xp.astype(rest @ rotation, xp.float32).T, strong]
    ).T
