"""Loss, gradient and curvature of the softmax model, in one fused pass over the rows.

Parameters are classes x (columns + 1), the intercept last. Only differences between classes
matter, so the first class is the reference and costs no product. Two classes thus take one
matrix-vector product, and need no code of their own.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial

from pcabench.data.arrays import Array, HostArray, Place, to_host
from pcabench.data.source import Block, Source
from pcabench.engine.logistic import along_logits
from pcabench.engine.logistic.kernels import OwnClass, class_totals, exp_in_place
from pcabench.engine.moments import Frame
from pcabench.engine.project import Mapped
from pcabench.engine.thin import combine_rows, scores_into


@dataclass(frozen=True)
class Curvature:
    """Where the loss bends: between which classes, and around which point for each."""

    overlap: Array
    """Classes x classes: the mean of p_a p_b."""
    centres: Array
    """Classes x columns: the mean row, weighted by p (1 - p)."""
    along: Array | None = None
    """Classes x (columns + 1): the map from a row to a constant 1 and its free logits."""
    exact: Array | None = None
    """The loss's true Hessian for steps that each class takes `along` those."""


@dataclass(frozen=True)
class Evaluation:
    value: float
    gradient: Array
    curvature: Curvature | None


class Objective:
    """Mean log loss plus `penalty` / 2 times the squared coefficients."""

    def __init__(
        self,
        source: Source,
        frame: Frame,
        classes: int,
        total_weight: float,
        penalty: float,
        rarest_share: float = 0.0,
    ) -> None:
        self.source, self.frame, self.penalty = source, frame, penalty
        self.total_weight, self.rarest_share = total_weight, rarest_share
        # Curvature only guides the steps, so where rows abound every few of them will do.
        # An odd stride keeps those rows from competing for the same cache lines.
        plenty = source.shape[0] * rarest_share * classes / (16 * source.shape[1] + 1024)
        self._bend_stride = 1 if source.sparse else min(int(plenty), 5) | 1
        self._exactly = along_logits.affordable(classes, source.shape[1])

    def in_float64(self) -> "Objective":
        float64 = self.frame.place.xp.float64
        if self.frame.dtype == float64:
            return self
        precise = copy(self)
        precise.frame = replace(self.frame, dtype=float64)
        return precise

    def bends(self, parameters: Array) -> tuple[Array, Array]:
        """All rows, and classes x rows of what each adds to the curvature: p (1 - p)."""
        xp, dtype = self.frame.place.xp, self.frame.dtype
        whole = self.source.whole()
        X, own = self.frame.enter(whole.X), xp.astype(parameters, dtype)
        p = own[:, :-1] @ X.T
        p += own[:, -1:]
        p -= xp.max(p, axis=0)
        exp_in_place(p, xp)
        p /= xp.sum(p, axis=0)
        p += 1e-12
        p *= xp.abs(1.0 - p)
        p *= (1.0 if whole.weights is None else xp.astype(whole.weights, dtype)) / self.total_weight
        return X, p

    def __call__(self, parameters: Array, with_curvature: bool) -> Evaluation:
        xp = self.frame.place.xp
        relative = parameters[1:, :] - parameters[:1, :]
        stride = self._bend_stride if with_curvature else 0
        if isinstance(self.source, Mapped) and self.frame.shift is None:
            loss, by_column, by_intercept, *bend = self._sums_through(self.source, relative, stride)
        else:
            loss, by_column, by_intercept, *bend = self._sums(
                self.source, self.frame, relative, stride
            )

        coef = parameters[:, :-1]
        gradient = xp.empty_like(parameters)
        gradient[1:, :-1] = by_column
        gradient[1:, -1] = by_intercept
        gradient[0, :] = -xp.sum(gradient[1:, :], axis=0)
        gradient /= self.total_weight
        gradient[:, :-1] += self.penalty * coef
        value = float(loss / self.total_weight + self.penalty / 2 * xp.sum(coef * coef))
        if not with_curvature:
            return Evaluation(value, gradient, None)
        overlap, mass, moment, *exact = bend
        weight = xp.sum(overlap)
        curvature = Curvature(overlap / weight, moment / (mass[:, None] + 1e-300))
        if exact:
            along = xp.zeros_like(parameters)
            along[0, -1] = 1.0
            along[1:, :] = parameters[1:, :] - parameters[:1, :]
            curvature = replace(curvature, along=along, exact=exact[0] / weight)
        return Evaluation(value, gradient, curvature)

    def _sums(self, source: Source, frame: Frame, relative: Array, stride: int) -> list[Array]:
        own = frame.place.xp.astype(relative, frame.dtype)
        part = partial(_block_part, frame, own[:, :-1], own[:, -1:], stride, self._exactly)
        # A block and its logits should still be cached when the gradient reads them again.
        rows = max(256, 3_200_000 // (source.shape[1] + 8 * (own.shape[0] + 1)))
        if source.sparse:  # each block returns a dense gradient, so have few
            rows = max(4096, 2**22 // (own.shape[0] + 1))
        return source.sum(part, rows)

    def _sums_through(self, source: Mapped, relative: Array, stride: int) -> list[Array]:
        """Map the few coefficients to the rows, which is far cheaper than the rows to them."""
        xp = self.frame.place.xp
        matrix, offset = (xp.astype(x, xp.float64) for x in (source.transposed, source.offset))
        coef = relative[:, :-1]
        raw = xp.concat([coef @ matrix.T, relative[:, -1:] + coef @ offset[:, None]], axis=1)
        sums = self._sums(source.rows, replace(source.frame, dtype=self.frame.dtype), raw, stride)
        for by_column, by_row in [(1, 2), (5, 4)][: 1 + bool(stride)]:
            sums[by_column] = sums[by_column] @ matrix + sums[by_row][:, None] * offset
        return sums


def class_weights(source: Source, classes: int) -> HostArray:
    """The total weight of each class."""
    part = partial(_class_part, classes, source.place)
    return to_host(source.labels_only().sum(part, source.shape[0])[0])


def _class_part(classes: int, place: Place, block: Block) -> tuple[Array]:
    return (class_totals(block.labels, block.weights, classes, place),)


def _block_part(
    frame: Frame, coef: Array, intercept: Array, bend_stride: int, exactly: bool, block: Block
) -> tuple[Array, ...]:
    place, xp = frame.place, frame.place.xp
    X = frame.enter(block.X)
    classes, rows = coef.shape[0] + 1, X.shape[0]
    own = OwnClass(block.labels, classes, place)

    table = xp.empty((classes, rows), dtype=frame.dtype, device=place.device)
    table[0, :] = 0.0
    scores_into(table[1:, :], coef, X)
    table[1:, :] += intercept
    some = slice(None, None, bend_stride or 1)
    logits = xp.asarray(table[:, some], copy=True) if bend_stride and exactly else None
    table -= xp.max(table, axis=0)
    margin = own.get(table)
    exp_in_place(table, xp)

    # Summing the other classes apart keeps the tiny loss of a well-fitted row, which 1 - p loses.
    mine = own.get(table)
    own.set(table, 0.0)
    others = xp.sum(table, axis=0)
    losses = xp.log1p(others + (mine - 1.0)) - margin
    scale = 1.0 / (others + mine)

    weights = None if block.weights is None else xp.astype(block.weights, frame.dtype)
    bend: tuple[Array, ...] = ()
    if bend_stride:
        own.set(table, mine)
        p, chosen = table[:, some] * scale[some], X[some, :] if bend_stride > 1 else X
        bend = _curvature_part(frame, p, None if weights is None else weights[some], chosen, logits)
    if weights is not None:
        losses *= weights
        scale *= weights
    own.set(table, -others)
    residuals = table[1:, :]
    residuals *= scale
    return (
        xp.sum(losses, dtype=xp.float64),
        combine_rows(residuals, X),
        xp.sum(residuals, axis=1),
        *bend,
    )


def _curvature_part(
    frame: Frame, p: Array, weights: Array | None, X: Array, logits: Array | None
) -> tuple[Array, ...]:
    xp = frame.place.xp
    p += 1e-15  # products of two probabilities must not be subnormal
    weighted = p if weights is None else p * weights
    bend = xp.abs(1.0 - p)
    bend *= weighted
    parts = (weighted @ p.T, xp.sum(bend, axis=1), combine_rows(bend, X))
    if logits is None:
        return parts
    return *parts, along_logits.hessian_part(p, logits, weights, frame.place)
