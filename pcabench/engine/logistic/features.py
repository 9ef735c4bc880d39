"""What is learnt about the rows before the first step, all of it from one bounded sample."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pcabench.data.arrays import HostArray, to_host
from pcabench.data.budget import spare_bytes
from pcabench.data.source import ArraySource, Source
from pcabench.engine.moments import Frame, choose_frame, moments

MOST_HELD = 2**25
"""The most values that are copied into memory."""
_DIAGONAL_ROWS = 2048
_FLOAT32_GAP = 1e-6
# Columns further than this many deviations from zero are centred on each pass.
_FAR_MEAN = 100
# In float32, directions with under this share of a column's size are lost. That is harmless
# while the penalty outweighs them.
_FLOAT32_RANGE = 1e-7
_RUN = 16


class Features:
    """The precision and origin in which the rows are read, and their columns' statistics."""

    def __init__(
        self, source: Source, wanted: int, penalty: float, tol: float, variances: HostArray | None
    ) -> None:
        """The sample has `wanted` rows if they fit. `variances` are those of PCA scores."""
        place, xp = source.place, source.place.xp
        self.source, self._count = source, _sample_rows(source, wanted)
        self.uncorrelated = variances is not None
        self._raw: Source | None = None
        if variances is None:
            raw = self._raw = _drawn(source, self._count)
            self.measuring = choose_frame(raw)
            some = raw if source.sparse or source.remote else thinned(raw, _DIAGONAL_ROWS)
            found = moments(some, self.measuring, diagonal=True)
            self.mean, self.variances = to_host(found.mean), to_host(found.covariance)
        else:
            self.measuring = Frame(place, place.work_dtype(source.dtype), None)
            self.mean, self.variances = np.zeros(source.shape[1]), variances.astype(np.float64)
        self.complete = self._count == source.shape[0] and not source.remote
        """The sample is all rows, in the precision of the fit."""

        far = bool(np.any(np.square(self.mean) > _FAR_MEAN**2 * self.variances))
        shift = self.measuring.shift if far else None
        self.origin = np.zeros_like(self.mean) if shift is None else to_host(shift)
        self.mean = self.mean - self.origin
        size = float(np.max(np.square(self.mean) + self.variances))
        narrow = self.measuring.dtype == xp.float32
        if self.complete and not narrow:  # one rounded copy halves the cost of every pass
            narrow = 1e-20 < size < min(1e24, penalty / _FLOAT32_RANGE)
        ordinary = tol >= _FLOAT32_GAP and penalty < 1e20
        single = narrow and ordinary and not (far and source.sparse)
        self.frame = Frame(place, xp.float32 if single else xp.float64, shift)
        self.plain = replace(self.frame, shift=None)
        """The frame of the sample, whose rows have been moved and rounded already."""

    @cached_property
    def sample(self) -> Source:
        """Rows from all over the source. They are in memory, unless the source is remote."""
        raw, self._raw = self._raw or _drawn(self.source, self._count), None
        if raw.remote:
            return raw.derive(self.frame.enter, raw.shape[1], self.frame.dtype)
        held, place = raw.whole(), raw.place
        X = held.X if self.frame.shift is None else self.measuring.enter(held.X)
        return ArraySource(place.cast(X, self.frame.dtype), held.labels, held.weights)

    def drop_sample(self) -> None:
        self.__dict__.pop("sample", None)


def _sample_rows(source: Source, wanted: int) -> int:
    """All rows where they are few enough, since the passes then read the sample alone."""
    rows, most = source.shape[0], MOST_HELD
    stored = source.unfolded()[0]
    if source.sparse:
        return rows
    if source.streamed:  # as many for every projection of the same rows, so that fits can share
        most = min(most, 2 ** max((spare_bytes() // 128).bit_length(), 20))
        return min(rows, max(most // max(stored.shape[1], source.shape[1], 128), 256))
    # Large float32 arrays gain nothing from being their own sample, and are slower to survey.
    ready = source.dtype == source.place.xp.float32 and rows * source.shape[1] > most // 8
    if stored is source and rows * source.shape[1] <= most and not ready:
        return rows
    return min(rows, wanted, max(most // source.shape[1], 256))


def _drawn(source: Source, count: int) -> Source:
    if source.remote:
        return source.sample(count)
    if not source.streamed:
        source = _in_runs(source, count)
    elif count < source.shape[0]:
        source = source.sample(count)
    else:  # still as a selection, which a source may keep for the next fit
        source = source.select(np.arange(count))
    held = source.whole()
    return ArraySource(held.X, held.labels, held.weights)


def _in_runs(source: Source, count: int) -> Source:
    """Short runs of rows, which share cache lines if the columns are what is contiguous."""
    if count >= source.shape[0]:
        return source
    runs = source.shape[0] // _RUN
    chosen = np.sort(np.random.default_rng(0).choice(runs, min(-(-count // _RUN), runs), False))
    return source.select((chosen[:, None] * _RUN + np.arange(_RUN)).ravel())


def thinned(held: Source, count: int) -> Source:
    """About `count` evenly spaced rows, not copied, to take statistics from."""
    some = held.whole().take(slice(None, None, held.shape[0] // count | 1), 0)
    weightless = some.weights is None or not bool(held.place.xp.any(some.weights > 0))
    return ArraySource(some.X, some.labels, None if weightless else some.weights)
