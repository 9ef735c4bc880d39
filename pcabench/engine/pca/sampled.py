"""A loose tolerance: the covariance of as many rows as the tolerance needs, and no more.

One quick pass finds the exact mean and total variance, and the length of every row.
Rows that are long enough to matter singly all count in full. The others are drawn at random,
so their order is of no account, until the noise that the drawn rows show is too small to cost
the tolerance.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from pcabench.data.sources.base import Block, Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.ops import HOST_OPS
from pcabench.engine.ops.blas.scatter import buffer_like, move_into, row_sum, symmetric
from pcabench.engine.pca import rounding
from pcabench.engine.pca.eigen import leading_eigenpairs
from pcabench.engine.pca.lanczos import Eigenpairs
from pcabench.engine.pca.request import Request, Solved
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import HOST, Array, HostArray
from pcabench.runtime.threads import own_threads

# A row is heavy if its squared distance from the mean is this many times the average.
_HEAVY = 4
# The reported variances may be off by this share of their sum, or by ten times the tolerance.
_VARIANCE_ERROR = 1e-2
# Each may be off by this many times as much, as a share of itself.
_EACH_VARIANCE = 10
# No component may be so weak that about this many drawn rows could hold all of it.
_FEWEST_HOLDERS = 4
# A row's length says too little of components that have under this share of the variance in all.
_MIN_TAIL = 0.01
# Of the tolerance, this is left for rounding the drawn rows to 8 bits.
_ROUNDING_SHARE = 0.02
_PROBED_SHARE = 4
_BLOCK_ROWS, _PILOT_ROWS = 8192, 256


def by_sample(request: Request) -> Solved | None:
    """For rows in host memory. None if the tolerance needs too many of them for it to pay."""
    source, k, tol = request.source, request.k, request.tol
    rows, width = source.shape
    if tol < tuned.MIN_SAMPLED_SHORTFALL:
        return None
    allowed = max(_VARIANCE_ERROR, 10 * tol)
    # What normal rows with a decaying spectrum need, were there no end of them.
    need = max((3.5 + 16 / k**0.7) / allowed**2, min(0.45 * k, 0.075 * width) / tol, 4 * width)
    skipped = rows - _drawn(need, rows) - tuned.CHECK_ROWS_PER_COLUMN * width
    speed = tuned.INT8_SPEED if rounding.is_in_reach(request, rows, tol) else 1
    if skipped * width < 2 * tuned.SURVEY_COLUMNS * speed * rows:
        return None
    with own_threads():
        steps = rounding.steps_for(request, _drawn(need, rows), _ROUNDING_SHARE * tol)
        solved = None if steps is None else _from_sample(request, need, allowed, steps)
        return solved or _from_sample(request, need, allowed, None)


def _from_sample(
    request: Request, need: float, allowed: float, steps: HostArray | None
) -> Solved | None:
    """None if rounding to `steps` turns out too coarse."""
    source, k, tol = request.source, request.k, request.tol
    rows, width = source.shape
    mean, lengths, total = _survey(request)
    is_heavy = lengths > _HEAVY * lengths.mean()
    light = np.random.default_rng(0).permutation(np.flatnonzero(~is_heavy))
    policy = DtypePolicy.of(HOST, request.policy.single, mean)
    fixed = _scatter(source, np.flatnonzero(is_heavy), policy, mean)[0] / rows
    drawn, count, rounded = np.zeros((width, width)), 0, False
    while True:  # `need` grows by a fifth or more each time, until all rows are drawn
        more = _drawn(need, len(light))
        more = len(light) if more > 0.7 * len(light) else more
        added = _scatter(source, light[count:more], replace(policy, steps=steps), mean)
        drawn += added[0]
        count, rounded = more, rounded or added[1]
        matrix = drawn * (len(light) / (count * rows)) + fixed
        column_variances = np.abs(matrix.diagonal())
        column_variances *= total / (column_variances.sum() or 1)
        if not request.centre:
            matrix += np.outer(mean, mean)
        past = min(k + max(8, min(k // 3, width // 16)), width)
        pairs = leading_eigenpairs(matrix, past, tol, HOST, policy.single)
        if rounded and not rounding.is_harmless(
            matrix, pairs, k, steps, count, _ROUNDING_SHARE * tol
        ):
            return None
        solved = partial(Solved, pairs.head(k), mean, column_variances)
        if count == len(light):
            return solved("covariance" + rounding.MARK * rounded)
        probed = source.select(np.sort(light[: max(count // _PROBED_SHARE, min(count, 2048))]))
        # The variance of a mean of `count` light rows, for each unit of their own variance.
        noise = (len(light) / rows) ** 2 * (1 / count - 1 / len(light))
        shortfall, error = _errors(probed, policy, pairs, drawn / count, noise, k)
        holders = pairs.values[k - 1] / (_HEAVY * total * noise + 1e-300)
        excess = max(
            shortfall / ((1 - _ROUNDING_SHARE * rounded) * tol),
            (error / allowed) ** 2,
            _FEWEST_HOLDERS / max(holders, 1e-9),
        )
        if matrix.trace() - pairs.values[: k - 1].sum() < _MIN_TAIL * total:
            excess = np.inf
        if excess <= 1:
            return solved("sample" + rounding.MARK * rounded)
        need *= 1.2 * excess if np.isfinite(excess) else rows


def _drawn(need: float, rows: int) -> int:
    """Drawing without replacement, so many of `rows` are as good as `need` of an endless supply."""
    return min(int(1 / (1 / need + 1 / rows)) + 1, rows)


def _survey(request: Request) -> tuple[HostArray, HostArray, float]:
    """The mean, each row's squared distance from a point near it, and the total variance."""
    source, (rows, width) = request.source, request.source.shape
    pilot = HOST.cast(source.sample(_PILOT_ROWS).whole().X, np.float64)
    with np.errstate(all="ignore"):
        near = pilot.mean(axis=0).astype(request.policy.dtype)
        # The median, since one long row would make any mean look small.
        far = not np.square(near, dtype=float).sum() < 4 * np.median(np.sum((pilot - near) ** 2, 1))
    lengths = np.empty(rows)
    part = partial(_survey_part, near, far or source.dtype != request.policy.dtype, lengths)
    offset = source.sum(part, max(64, 2**23 // width))[0] / rows
    if not np.isfinite(lengths.sum()):
        raise NotFiniteError
    return near + offset, lengths, max(float(lengths.mean() - offset @ offset), 0.0)


def _survey_part(near: HostArray, move: bool, lengths: HostArray, block: Block) -> tuple[HostArray]:
    """The sum of the rows less `near`. Unless they must `move`, they are used where they lie."""
    rows, width = block.X.shape
    step = max(512, tuned.HOST.cached_values // width)  # NumPy holds the GIL for fewer results
    space, ones = np.empty(step * width, near.dtype), np.ones(step, near.dtype)
    origin = np.zeros_like(near) if move else near
    total, own = -rows * origin.astype(np.float64), lengths[block.start : block.start + rows]
    for start in range(0, rows, step):
        part = block.X[start : start + step]
        if move:
            move_into(moved := buffer_like(part, space), part, near)
            part = moved
        total += row_sum(ones[: len(part)], part)
        by_rows = part.strides[1] == part.itemsize
        squares = np.vecdot(part, part) if by_rows else np.einsum("ij,ij->i", part, part)
        own[start : start + step] = squares - 2 * (part @ origin)
    own += np.square(origin, dtype=np.float64).sum()
    return (total,)


def _scatter(
    source: Source, rows: HostArray, policy: DtypePolicy, mean: HostArray
) -> tuple[HostArray | float, bool]:
    """Of these rows about the mean of all, and whether any were rounded."""
    if not len(rows):
        return 0.0, False
    blocks = -(-len(rows) // (_BLOCK_ROWS if policy.steps is None else 2 * _BLOCK_ROWS))
    part = partial(_scatter_part, policy, np.sort(rows))
    total, lower, rounded = source.sum(part, min(-(-source.shape[0] // blocks), 8 * _BLOCK_ROWS))
    step = policy.shift - mean
    lever = total + len(rows) / 2 * step
    return symmetric(lower, 1.0, (np.stack([lever, step]), np.stack([step, lever]))), bool(rounded)


def _scatter_part(policy: DtypePolicy, rows: HostArray, block: Block) -> tuple[Array, ...]:
    first, last = np.searchsorted(rows, [block.start, block.start + len(block.X)])
    only = rows[first:last] - block.start
    assert policy.shift is not None
    *sums, rounded = HOST_OPS.scatter_in_int8(
        block.X, policy.shift, policy.steps, block.start, only
    )
    return *sums, np.array(rounded)


def _errors(
    probed: Source, policy: DtypePolicy, pairs: Eigenpairs, drawn: HostArray, noise: float, k: int
) -> tuple[float, float]:
    """Cautious estimates of the shortfall and of the variances' error, as shares of what is kept.

    `pairs` goes some way past the k-th. The directions beyond are treated as one, as strong as
    its last. The noise in the covariance of two directions comes from the scores of `probed`.
    """
    kept = pairs.values[:k].sum()
    if kept <= 0:
        return np.inf, np.inf
    values, axes = pairs.values / kept, np.ascontiguousarray(pairs.vectors, policy.dtype)
    part = partial(_fourth_moments, policy, axes, k, float(kept) ** -0.5)
    second, fourth, across = (x / probed.shape[0] for x in probed.sum(part, 1024))

    # Two directions that noise couples by e turn into each other, at a cost of e^2 over their gap.
    e, gaps = np.sqrt(noise * across) + 1e-150, values[:k, None] - np.append(values, values[-1])
    costs = (e**2 / np.maximum(gaps - 2 * e, e))[:, k:]
    shortfall = costs.sum() + 3 * np.sqrt(2) * np.linalg.norm(
        costs[:, :-1]
    )  # three deviations more
    # They also push each other's variance away by as much.
    bias = np.abs(np.sum(e**2 * gaps / (gaps**2 + e**2), axis=1))

    # A direction that few rows hold may have escaped the probe, which then misjudges its variance.
    missed = np.sum(axes * HOST_OPS.product(drawn, axes.astype(np.float64)), axis=0) / kept - second
    deviations = np.sqrt(noise * np.maximum(fourth - second**2, missed**2 * probed.shape[0] / 4))
    # Directions near the k-th may also have changed places with it.
    distances = (values - values[k - 1 : k + 1].mean()) / (deviations + 1e-150)
    shortfall += 0.5 * np.sum(deviations * np.exp(-(distances**2) / 2)) * (len(values) > k)
    error = np.hypot(0.8 * deviations[:k], 2 * bias).sum() + 2 * np.linalg.norm(deviations[:k])
    # One large variance would hide the others' errors from the sum.
    worst = np.max((3 * deviations[:k] + bias) / np.maximum(values[:k], 1e-150))
    return float(shortfall), float(max(error, min(worst, 1e9) / _EACH_VARIANCE))


def _fourth_moments(
    policy: DtypePolicy, axes: HostArray, k: int, scale: float, block: Block
) -> tuple[HostArray, ...]:
    X = policy.enter(block.X)
    squares = np.square(HOST_OPS.product(X, axes) * scale)
    beyond = np.maximum(np.vecdot(X, X) * scale**2 - squares.sum(axis=1), 0)
    across = squares[:, :k].T @ np.column_stack([squares, beyond])
    return squares.sum(axis=0), np.square(squares).sum(axis=0), across
