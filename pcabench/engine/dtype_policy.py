"""The dtype that rows are cast to, and the shift that is subtracted, before any product."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from pcabench.data.sources.base import Block, Source
from pcabench.engine.ops import Ops, ops_for
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import Array, HostArray, Place

FLOAT32_SAFE = (1e-10, 1e12)
"""Values in this range can be squared and summed in float32, with room for smaller columns."""
SMALL_MEAN = 16
"""A mean within this many deviations costs under two digits when subtracted after a product."""
_PILOT_ROWS, _PILOT_VALUES = (64, 256), 2**15


@dataclass(frozen=True)
class DtypePolicy:
    place: Place
    dtype: Any
    shift: Array | None = None
    tensor_cores: bool = False
    """A GPU may multiply a scatter in fewer bits."""
    steps: HostArray | None = None
    """A CPU may round each column to its step, and multiply a scatter in 8-bit integers."""

    @classmethod
    def of(cls, place: Place, single: bool, shift: Array | None = None) -> "DtypePolicy":
        """float32 at `place`, or float64 at `place.wide`."""
        place = place if single else place.wide
        dtype = place.xp.float32 if single else place.xp.float64
        return cls(place, dtype, None if shift is None else place.put(shift, dtype))

    @property
    def ops(self) -> Ops:
        return ops_for(self.place)

    @property
    def single(self) -> bool:
        return bool(self.dtype == self.place.xp.float32)

    def rows(self, source: Source) -> Source:
        """`source` at `place`, which is the host if its own device lacks float64."""
        return source if self.single else source.widened()

    def enter(self, X: Array) -> Array:
        """`X` cast and shifted. It is not written to."""
        cast = self.place.cast(X, self.dtype)
        if self.shift is None:
            return cast
        if cast is X:
            return X - self.shift
        cast -= self.shift
        return cast


def choose_policy(source: Source) -> DtypePolicy:
    """A provisional mean, and float32 if the type and the size of the values allow it."""
    place, width = source.place, source.shape[1]
    pilot = source.sample(min(max(_PILOT_VALUES // width, _PILOT_ROWS[0]), _PILOT_ROWS[1]))
    total, size = pilot.sum(partial(_pilot_part, place))
    typical = float(size) / (pilot.shape[0] * width)
    if not math.isfinite(typical):
        raise NotFiniteError
    single = source.fits_float32 and FLOAT32_SAFE[0] < typical < FLOAT32_SAFE[1]
    return DtypePolicy.of(place, single, total / pilot.shape[0])


def _pilot_part(place: Place, block: Block) -> tuple[Array, Array]:
    xp, X = place.wide.xp, place.widen(block.X)
    return xp.sum(X, axis=0), xp.sum(xp.abs(X))
