"""What one block of rows adds to the loss, its derivatives and its dual, in one reading."""

from typing import NamedTuple

import numpy as np

from pcabench.data.sources.base import Block
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.logistic import along_logits
from pcabench.engine.ops.blas.scatter import unbuffered
from pcabench.runtime.arrays import Array, HostArray, is_sparse

type Sums = tuple[Array, ...]

# A step leaves at least this share of a probability, so that rounding cannot make it negative.
_MIN_KEPT = 1e-3
# A row that is confidently wrong has no curvature until a step mends it, and then the most. Giving
# it this share of its residual keeps that step short.
_MIN_CURVATURE = 0.25


class Measuring(NamedTuple):
    """What a pass finds of the curvature."""

    stride: int
    """It takes every so many rows."""
    coupled: bool
    """The products of each two classes' probabilities are added up, and not only their totals."""
    along_logits: bool
    by_row: HostArray | None
    """Classes x rows, to be filled with about p (1 - p) times the weight."""


@unbuffered
def block_sums(
    measuring: Measuring | None, block: Block, policy: DtypePolicy, *model: Array
) -> Sums:
    """The loss, and its slopes by column and by intercept, for all classes but the first.

    With `measuring`, the curvature follows.
    """
    xp, ops, X, (coef, intercept) = policy.place.xp, policy.ops, block.X, model
    weights = None if block.weights is None else xp.astype(block.weights, policy.dtype)
    table = _products(policy, coef, X)
    some = slice(None, None, measuring.stride if measuring else 1)
    logits = table[1:, some] + intercept if measuring and measuring.along_logits else None
    losses = ops.residuals_in_place(table, intercept, block.labels)

    curvature: Sums = ()
    if measuring:
        shares = None if weights is None else weights[some]
        chosen = Block(X[some, :] if measuring.stride > 1 else X, block.start, None, shares)
        curvature = _curvature(policy, measuring, table[:, some], chosen, logits)
    residuals = table[1:, :]
    if weights is not None:
        losses *= weights
        residuals *= weights
    return ops.total(losses), ops.combine_rows(residuals, X), ops.row_totals(residuals), *curvature


def squared_lengths(block: Block, policy: DtypePolicy) -> Array:
    """The rows' squared lengths, added up by weight."""
    xp, X = policy.place.xp, block.X
    if is_sparse(X):
        lengths = X.multiply(X) @ (policy.place.zeros(X.shape[1], policy.dtype) + 1)
    else:
        lengths = xp.vecdot(X, X)
    weights = block.weights
    return policy.ops.total(lengths if weights is None else lengths * xp.astype(weights, X.dtype))


@unbuffered
def dual_sums(
    kept: Array | None, balancing: Array | None, block: Block, policy: DtypePolicy, *model: Array
) -> Sums:
    """Move the probabilities p to q = p (1 + u), by the linearised step that may follow the model.

    Only the `kept` classes retain any. Without `balancing`, a further step of the intercepts,
    the sums are those of q - p and q q'. With it, they bound KL(q, p) and give the gradient's
    change for all classes but the first.
    """
    xp, ops, X = policy.place.xp, policy.ops, block.X
    p, weighted, u = _linearised(block, policy, *model)
    if u is not None or kept is not None:
        u = xp.zeros_like(p) if u is None else xp.clip(u, min=_MIN_KEPT - 1)
        if kept is not None:
            u = u * kept + (kept - 1)
        surplus = xp.sum(p * u, axis=0)
        u = (u - surplus) / (1 + surplus)
    q = p if u is None else p + p * u
    if balancing is None:
        if u is None:
            return xp.zeros_like(p[:, 0]), weighted @ p.T
        return ops.row_totals(change := weighted * u), (weighted + change) @ q.T
    further = balancing - balancing.T @ q
    u = further if u is None else u + further * (1 + u)
    change = weighted * u
    # (1 + u) log(1 + u) - u is at most u^2 / (2 + min(u, 0)).
    divergence = ops.total(xp.sum(change * u / xp.clip(2 + u, max=2.0), axis=0))
    return divergence, ops.combine_rows(change[1:, :], X), ops.row_totals(change[1:, :])


@unbuffered
def hessian_product(block: Block, policy: DtypePolicy, *model: Array) -> Sums:
    """With the step that follows the model, for all classes but the first."""
    _, weighted, u = _linearised(block, policy, *model)
    change = (weighted * u)[1:, :]
    return policy.ops.combine_rows(change, block.X), policy.ops.row_totals(change)


@unbuffered
def hessian_diagonal(block: Block, policy: DtypePolicy, *model: Array) -> Sums:
    """The sums of p (1 - p) times 1, the rows, and their squares."""
    ops, X = policy.ops, block.X
    p, weighted, _ = _linearised(block, policy, *model)
    curvature = weighted * complements(policy, p)
    squares = X.multiply(X) if is_sparse(X) else X * X
    return (
        ops.row_totals(curvature),
        ops.combine_rows(curvature, X),
        ops.combine_rows(curvature, squares),
    )


def complements(policy: DtypePolicy, p: Array) -> Array:
    """1 - p, without the cancellation that a row of huge values would magnify."""
    xp, likely = policy.place.xp, p > 0.75
    return xp.where(likely, xp.sum(xp.where(likely, 0.0, p), axis=0), 1 - p)


def _linearised(
    block: Block, policy: DtypePolicy, coef: Array, intercept: Array, *step: Array
) -> tuple[Array, Array, Array | None]:
    """The probabilities, the same by weight, and their relative change along the `step`."""
    xp, p = policy.place.xp, _products(policy, coef, block.X)
    policy.ops.residuals_in_place(p, intercept, block.labels)
    p += (own := xp.astype(p < 0, policy.dtype))
    weighted = p if block.weights is None else p * xp.astype(block.weights, policy.dtype)
    if not step:
        return p, weighted, None
    u = _products(policy, step[0], block.X)
    u[0, :] = 0.0
    u[1:, :] += step[1]
    u -= xp.sum(own * u, axis=0)  # so that nothing cancels in a row that is fitted well
    u -= xp.sum(p * u, axis=0)
    return p, weighted, u


def _products(policy: DtypePolicy, coef: Array, X: Array) -> Array:
    """Classes x rows, with the first class left unset."""
    place = policy.place
    table = place.xp.empty((coef.shape[0] + 1, X.shape[0]), dtype=policy.dtype, device=place.device)
    policy.ops.scores_into(table[1:, :], coef, X)
    return table


def _curvature(
    policy: DtypePolicy, measuring: Measuring, residuals: Array, rows: Block, logits: Array | None
) -> Sums:
    xp, ops = policy.place.xp, policy.ops
    p = xp.astype(residuals < 0, policy.dtype)  # only a row's own class has a negative residual
    p += residuals
    p += 1e-15  # products of two probabilities must not be subnormal
    weighted = p if rows.weights is None else p * rows.weights
    if measuring.by_row is None:
        curvature = 1.0 - p
        curvature *= weighted
    else:
        size = np.abs(residuals, out=measuring.by_row[:, rows.start : rows.start + p.shape[1]])
        size *= (1.0 - size).clip(_MIN_CURVATURE, 1.0)
        curvature = size if rows.weights is None else np.multiply(size, rows.weights, out=size)
    overlap = weighted @ p.T if measuring.coupled else ops.row_totals(weighted)
    parts = (overlap, ops.row_totals(curvature), ops.combine_rows(curvature, rows.X))
    if logits is None:
        return parts
    return *parts, along_logits.hessian_part(p, logits, rows.weights, policy.place)
