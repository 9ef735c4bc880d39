"""What one block of rows adds to the loss, the gradient and the curvature, in one reading."""

from pcabench.data.arrays import Array
from pcabench.data.source import Block
from pcabench.engine.frame import Frame
from pcabench.engine.logistic import along_logits
from pcabench.engine.ops.blas.scatter import unbuffered


@unbuffered()
def block_sums(
    frame: Frame, coef: Array, intercept: Array, stride: int, exactly: bool, block: Block
) -> tuple[Array, ...]:
    """The loss, and its slopes by column and by intercept, for all classes but the first.

    With a `stride`, the curvature of every so many rows follows.
    """
    xp, ops = frame.place.xp, frame.ops
    X = frame.enter(block.X)
    weights = None if block.weights is None else xp.astype(block.weights, frame.dtype)
    table = xp.empty((coef.shape[0] + 1, X.shape[0]), dtype=frame.dtype, device=frame.place.device)
    ops.scores_into(table[1:, :], coef, X)
    some = slice(None, None, stride or 1)
    logits = table[1:, some] + intercept if stride and exactly else None
    losses = ops.residuals_in_place(table, intercept, block.labels)

    bend: tuple[Array, ...] = ()
    if stride:
        chosen = X[some, :] if stride > 1 else X
        shares = None if weights is None else weights[some]
        bend = _curvature(frame, table[:, some], shares, chosen, logits)
    residuals = table[1:, :]
    if weights is not None:
        losses *= weights
        residuals *= weights
    return ops.total(losses), ops.combine_rows(residuals, X), ops.row_totals(residuals), *bend


def _curvature(
    frame: Frame, residuals: Array, weights: Array | None, X: Array, logits: Array | None
) -> tuple[Array, ...]:
    xp, ops = frame.place.xp, frame.ops
    p = xp.astype(residuals < 0, frame.dtype)  # only a row's own class has a negative residual
    p += residuals
    p += 1e-15  # products of two probabilities must not be subnormal
    weighted = p if weights is None else p * weights
    bend = 1.0 - p
    bend *= weighted
    parts = (weighted @ p.T, ops.row_totals(bend), ops.combine_rows(bend, X))
    if logits is None:
        return parts
    return *parts, along_logits.hessian_part(p, logits, weights, frame.place)
