"""What every route is given, and what it returns."""

from dataclasses import dataclass

from pcabench.data.sources.base import Source
from pcabench.engine.frame import Frame
from pcabench.engine.pca.lanczos import Eigenpairs
from pcabench.runtime.arrays import Array, Place
from pcabench.runtime.resources import Resources


@dataclass(frozen=True)
class Request:
    source: Source
    k: int
    centre: bool
    tol: float
    frame: Frame
    """Without a shift, so that no rows are read to find one."""
    resources: Resources

    @property
    def wide(self) -> Place:
        """Where the small matrices are."""
        return self.frame.place.wide


@dataclass(frozen=True)
class Solved:
    """Eigenpairs of the (centred or raw) second moment, with each column's mean and variance."""

    pairs: Eigenpairs
    mean: Array
    spread: Array
    route: str
