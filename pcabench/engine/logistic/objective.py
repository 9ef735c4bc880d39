"""Loss, gradient and curvature of the softmax model, from one pass over the rows.

Parameters are classes x (columns + 1), the intercept last. Only differences between classes
matter, so the first class is the reference and costs no product. Two classes thus take one
matrix-vector product, and need no code of their own.

The rows stay on their device and the parameters on the host, which does their small algebra
sooner than a GPU could be told to. An evaluation is one upload and one download.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pcabench.data.sources.base import Block, Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.logistic import along_logits
from pcabench.engine.logistic.sums import (
    Measuring,
    Sums,
    block_sums,
    dual_sums,
    hessian_diagonal,
    hessian_product,
    squared_lengths,
)
from pcabench.engine.ops import ops_for
from pcabench.engine.project import Mapped
from pcabench.runtime.arrays import Array, HostArray, Place, to_host
from pcabench.runtime.threads import block_size_for_cores


@dataclass(frozen=True)
class Curvature:
    """Where the loss has curvature: between which classes, and around which point for each."""

    mass: HostArray
    """For each class, the mean of p (1 - p)."""
    overlap: HostArray | None
    """Classes x classes: the mean of p_a p_b, unless there are too many classes."""
    centres: HostArray
    """Classes x columns: the mean row, weighted by p (1 - p)."""
    by_row: HostArray | None = None
    """Classes x rows: p (1 - p) times the weight. The next measurement overwrites it."""
    along: HostArray | None = None
    """Classes x (columns + 1): the map from a row to a constant 1 and its free logits."""
    exact: HostArray | None = None
    """The loss's true Hessian for steps that each class takes `along` those."""

    def damped(self, added: HostArray) -> "Curvature":
        """With so much `added` to each class's mass, as in Levenberg and Marquardt's method."""
        overlap = self.overlap
        if overlap is not None:
            overlap = overlap + np.outer(added, added / (added.sum() + 1e-30))
        return replace(self, mass=self.mass + added, overlap=overlap)


@dataclass(frozen=True)
class Iterate:
    """Parameters, with the objective and its derivatives there."""

    parameters: HostArray
    value: float
    gradient: HostArray
    curvature: Curvature | None = None


class Objective:
    """Mean log loss plus `penalty` / 2 times the squared coefficients."""

    def __init__(
        self,
        source: Source,
        policy: DtypePolicy,
        totals: HostArray,
        penalty: float,
        *,
        by_row: bool = False,
    ) -> None:
        """`totals` holds the weight of each class. `by_row` keeps each row's curvature."""
        self.source, self.policy, self.totals, self.penalty = source, policy, totals, penalty
        self.weight, self.classes = float(totals.sum()), len(totals)
        self.dtype = np.dtype(np.float32 if policy.single else np.float64)
        balance = self.classes * float(totals[totals > 0].min()) / self.weight
        rows, width = source.shape
        # Curvature only guides the steps, so where rows abound every few of them will do.
        # An odd stride keeps those rows from competing for the same cache lines.
        plenty = rows * balance / (24 * width + 2048)
        self.stride = 1 if by_row or source.sparse else min(int(plenty), 31) | 1
        self._measuring = Measuring(
            self.stride,
            is_coupled(self.classes, width),
            not source.sparse and along_logits.worthwhile(rows, width, self.classes),
            np.empty((self.classes, rows), self.dtype) if by_row else None,
        )
        # A block and its logits should still be cached when the gradient reads them again, yet
        # outweigh the handing of it to a thread.
        a_row = source.unfolded()[0].shape[1] + 8 * self.classes
        cores = rows * a_row / tuned.VALUES_PER_CORE
        self._block_rows = block_size_for_cores(rows, max(256, 2**22 // a_row), cores)
        if source.sparse:  # slices are copies, and each block returns a dense gradient
            self._block_rows = max(16384, 2**22 // self.classes)
        self._rms_norm: float | None = None
        self._map = None
        if isinstance(source, Mapped) and policy.shift is None:
            self._map = [to_host(x).astype(np.float64) for x in (source.transposed, source.offset)]
            self._rows = source.rows, replace(source.frame, dtype=policy.dtype)
        else:
            self._rows = source, policy

    def __call__(self, parameters: HostArray, with_curvature: bool = False) -> Iterate:
        parameters = parameters.astype(self.dtype, copy=False)
        coef = parameters[:, :-1]
        part = partial(block_sums, self._measuring if with_curvature else None)
        loss, by_column, by_intercept, *second_order = self._sums(part, parameters)
        if second_order:
            second_order[2] = self._mapped_back(second_order[2], second_order[1])
        gradient = self._add_gradient(parameters * self.penalty, by_column, by_intercept)
        squares = float(np.vecdot(coef, coef).sum(dtype=np.float64))
        value = float(loss) / self.weight + self.penalty / 2 * squares
        curvature = self._curvature(parameters, *second_order) if second_order else None
        return Iterate(parameters, value, gradient, curvature)

    @property
    def rms_norm(self) -> float:
        """The root mean squared length of the rows as multiplied, which the first pass measures."""
        assert self._rms_norm is not None
        return self._rms_norm

    def hessian_times(self, parameters: HostArray, step: HostArray) -> HostArray:
        """Of the loss alone."""
        return self._add_gradient(
            np.zeros_like(step), *self._sums(hessian_product, parameters, step)
        )

    def hessian_diagonal(self, parameters: HostArray) -> list[HostArray]:
        """For each class, the means of p (1 - p) times 1, the rows, and their squares."""
        source, policy = self.source, self.policy  # squares cannot be mapped afterwards
        model = parameters[1:] - parameters[0]
        placed = [policy.place.put(x) for x in (model[:, :-1], model[:, -1:])]
        part = partial(_with_policy, hessian_diagonal, policy, placed, False)
        return [x / self.weight for x in source.totals(part, self._block_rows)]

    def dual_overlap(self, parameters: HostArray, step: HostArray | None) -> list[HostArray]:
        """The means of q - p and of q q', for the probabilities q after a linearised `step`."""
        sums = self._dual_sums(parameters, step, None)
        return [x.astype(np.float64) / self.weight for x in sums]

    def dual_change(
        self, parameters: HostArray, step: HostArray | None, balancing: HostArray
    ) -> tuple[float, HostArray]:
        """After `balancing` too: a bound on the mean KL(q, p), and the change of the gradient."""
        divergence, *gradients = self._dual_sums(parameters, step, balancing)
        return float(divergence) / self.weight, self._add_gradient(
            np.zeros_like(parameters), *gradients
        )

    def _dual_sums(
        self, parameters: HostArray, step: HostArray | None, balancing: HostArray | None
    ) -> list[HostArray]:
        policy, kept = self._rows[1], None if self.totals.all() else self.totals > 0
        mask, shifts = (
            x if x is None else policy.place.put(x[:, None].astype(self.dtype))
            for x in (kept, balancing)
        )
        models = [parameters] if step is None else [parameters, step]
        return self._sums(partial(dual_sums, mask, shifts), *models)

    def _add_gradient(
        self, gradient: HostArray, by_column: HostArray, by_intercept: HostArray
    ) -> HostArray:
        by_column = self._mapped_back(by_column, by_intercept)
        by_column *= 1 / self.weight
        gradient[1:, :-1] += by_column
        gradient[0, :-1] -= by_column.sum(axis=0)
        gradient[1:, -1] = by_intercept / self.weight
        gradient[0, -1] = -by_intercept.sum() / self.weight
        return gradient

    def _curvature(
        self,
        parameters: HostArray,
        overlap: HostArray,
        mass: HostArray,
        moment: HostArray,
        exact: HostArray | None = None,
    ) -> Curvature:
        weight = overlap.sum(dtype=np.float64) + 1e-300
        moment /= mass[:, None] + np.finfo(mass.dtype).tiny
        centres = moment.astype(self.dtype, copy=False)
        overlap = overlap / weight
        found = Curvature(
            mass / weight, overlap if overlap.ndim == 2 else None, centres, self._measuring.by_row
        )
        if exact is None:
            return found
        along = parameters - parameters[0].astype(np.float64)
        along[0, -1] = 1.0
        return replace(found, along=along, exact=exact / weight)

    def _sums(self, part: Callable[..., Sums], *models: HostArray) -> list[HostArray]:
        """One pass of `part`, given each model's coefficients and intercepts less the first's."""
        (source, policy), flat = self._rows, []
        for model in models:
            coef, intercept = model[1:, :-1] - model[0, :-1], model[1:, -1] - model[0, -1]
            if self._map is not None:  # far cheaper than mapping the rows
                coef, intercept = coef @ self._map[0].T, intercept + coef @ self._map[1]
            flat += [coef.ravel(), intercept]
        packed = policy.place.put(np.concatenate(flat, dtype=self.dtype))  # one upload
        placed, first = [], 0
        for x in flat:
            placed.append(policy.place.xp.reshape(packed[first : first + x.size], (len(coef), -1)))
            first += x.size
        measuring = self._rms_norm is None
        sums = source.totals(
            partial(_with_policy, part, policy, placed, measuring), self._block_rows
        )
        if measuring:
            self._rms_norm = math.sqrt(float(sums.pop()) / self.weight)
            if self._map is not None:  # onto orthogonal axes
                stretch = np.linalg.norm(self._map[0], axis=0).max()
                self._rms_norm = float(self._rms_norm * stretch + np.linalg.norm(self._map[1]))
        return sums

    def _mapped_back(self, by_column: HostArray, by_row: HostArray) -> HostArray:
        if self._map is None:
            return by_column
        return by_column @ self._map[0] + by_row[:, None] * self._map[1]


def is_coupled(classes: int, width: int) -> bool:
    """Whether the curvature between each two classes is worth measuring."""
    return classes <= tuned.COUPLED_CLASSES + width


def _with_policy(
    part: Callable[..., Sums],
    policy: DtypePolicy,
    model: list[Array],
    measuring: bool,
    block: Block,
) -> Sums:
    block = Block(policy.enter(block.X), block.start, block.labels, block.weights)
    sums = part(block, policy, *model)
    return (*sums, squared_lengths(block, policy)) if measuring else sums


def class_weights(source: Source, classes: int) -> HostArray:
    """The total weight of each class."""
    part = partial(_class_part, classes, source.place)
    return source.labels_only().totals(part, max(2**12, 2**22 // classes))[0].astype(np.float64)


def _class_part(classes: int, place: Place, block: Block) -> tuple[Array]:
    return (ops_for(place).class_totals(block.labels, block.weights, classes),)
