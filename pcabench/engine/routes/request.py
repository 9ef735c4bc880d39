"""What every route is given, and what it returns."""

from dataclasses import dataclass
from typing import Any

from pcabench.data.arrays import Array
from pcabench.data.source import Source
from pcabench.engine.lanczos import Eigenpairs
from pcabench.engine.moments import Frame, choose_frame


@dataclass(frozen=True)
class Request:
    source: Source
    k: int
    centre: bool
    tol: float
    dtype: Any
    """The precision in which rows are multiplied."""

    def frame(self) -> Frame:
        """Remote blocks share a shift, so that their parts can be added where they are made."""
        place = self.source.place
        shift = choose_frame(self.source).shift if self.source.remote else None
        return Frame(place, self.dtype, None if shift is None else place.cast(shift, self.dtype))


@dataclass(frozen=True)
class Solved:
    """Eigenpairs of the (centred or raw) second moment, with each column's mean and variance."""

    pairs: Eigenpairs
    mean: Array
    spread: Array
    route: str
