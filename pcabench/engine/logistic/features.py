"""What is learnt about the rows before the first step, all of it from one bounded sample."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pcabench.data.sources.base import ArraySource, Source
from pcabench.engine.dtype_policy import DtypePolicy, choose_policy
from pcabench.engine.logistic.plan import Plan
from pcabench.engine.moments import moments
from pcabench.runtime.arrays import HostArray, fetch, to_host

_DIAGONAL_ROWS = 2048
_FLOAT32_GAP = 1e-6
# Columns further than this many deviations from zero are centred on each pass.
_FAR_MEAN = 100
# In float32, directions with under this share of a column's size are lost. That is harmless
# while the penalty outweighs them.
_FLOAT32_RANGE = 1e-7


class Features:
    """The precision and origin in which the rows are read, and their columns' statistics."""

    def __init__(
        self, source: Source, plan: Plan, penalty: float, tol: float, variances: HostArray | None
    ) -> None:
        """`variances` are those of PCA scores."""
        self.plan, self.uncorrelated = plan, variances is not None
        self._raw: Source | None = None
        shift, narrow = None, source.fits_float32
        if variances is None:
            raw = self._raw = _draw_sample(source, plan)
            # Centring would fill sparse rows in.
            measuring = (
                choose_policy(raw) if plan.dense else DtypePolicy.of(raw.place, single=False)
            )
            some = strided_sample(raw, _DIAGONAL_ROWS) if plan.dense and plan.local else raw
            found = moments(some, measuring, diagonal=True)
            self.mean, self.variances = fetch([found.mean, found.covariance])
            shift, narrow = measuring.shift, measuring.single
        else:
            self.mean, self.variances = np.zeros(source.shape[1]), variances.astype(np.float64)
        self.complete = plan.sample_rows == source.shape[0] and plan.local
        """The sample is all rows, in the precision of the fit."""

        far = bool(np.any(np.square(self.mean) > _FAR_MEAN**2 * self.variances))
        shift = to_host(shift) if far and shift is not None else None
        self.origin = np.zeros_like(self.mean) if shift is None else shift
        self.mean = self.mean - self.origin
        size = float(np.max(np.square(self.mean) + self.variances))
        self._moving = DtypePolicy.of(source.place, narrow, shift)
        # One rounded copy halves the cost of every pass.
        if self.complete and not narrow and self._moving.place == source.place:
            narrow = 1e-20 < size < min(1e24, penalty / _FLOAT32_RANGE)
        ordinary = tol >= _FLOAT32_GAP and penalty < 1e20
        single = narrow and ordinary and (plan.dense or not far)
        self.policy = DtypePolicy.of(source.place, single, shift)
        self._moving = self._moving if single else self.policy
        self.source = self.policy.rows(source)
        self.plain = replace(self.policy, shift=None)
        """The policy of the sample, whose rows have been shifted and cast already."""

    @cached_property
    def sample(self) -> Source:
        """Rows from all over the source. They are in memory, unless the source is remote."""
        raw, self._raw = self.policy.rows(self._raw or _draw_sample(self.source, self.plan)), None
        if not self.plan.local:
            return raw.derive(self.policy.enter, raw.shape[1], self.policy.dtype)
        held = raw.whole()
        X = held.X if self.policy.shift is None else self._moving.enter(held.X)
        return ArraySource(raw.place.cast(X, self.policy.dtype), held.labels, held.weights)

    def drop_sample(self) -> None:
        self.__dict__.pop("sample", None)


def _draw_sample(source: Source, plan: Plan) -> Source:
    sample = source.sample(plan.sample_rows)
    if not plan.local:
        return sample
    if sample is source and plan.costly:  # as a selection, which a source may keep for the next fit
        sample = source.select(np.arange(source.shape[0]))
    held = sample.whole()
    return ArraySource(held.X, held.labels, held.weights)


def strided_sample(held: Source, count: int) -> Source:
    """About `count` evenly spaced rows, not copied, to take statistics from."""
    some = held.whole().take(slice(None, None, held.shape[0] // count | 1), 0)
    weightless = some.weights is None or not bool(held.place.xp.any(some.weights > 0))
    return ArraySource(some.X, some.labels, None if weightless else some.weights)
