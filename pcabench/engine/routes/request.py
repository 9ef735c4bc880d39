"""What every route is given, and what it returns."""

from dataclasses import dataclass
from typing import Any

from pcabench.data.arrays import Array
from pcabench.data.source import Source
from pcabench.engine.lanczos import Eigenpairs
from pcabench.engine.moments import Frame


@dataclass(frozen=True)
class Request:
    source: Source
    k: int
    centre: bool
    tol: float
    dtype: Any
    """The precision in which rows are multiplied."""

    def frame(self) -> Frame:
        """Without a shift, so that no rows are read to find one."""
        return Frame(self.source.place, self.dtype, None)


@dataclass(frozen=True)
class Solved:
    """Eigenpairs of the (centred or raw) second moment, with each column's mean and variance."""

    pairs: Eigenpairs
    mean: Array
    spread: Array
    route: str
