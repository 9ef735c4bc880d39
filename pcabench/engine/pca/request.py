"""What every route is given, and what it returns."""

from dataclasses import dataclass

from pcabench.data.sources.base import Source
from pcabench.engine.dtype_policy import DtypePolicy
from pcabench.engine.pca.lanczos import Eigenpairs
from pcabench.runtime.arrays import Array, Place
from pcabench.runtime.resources import Resources


@dataclass(frozen=True)
class Request:
    source: Source
    k: int
    centre: bool
    tol: float
    policy: DtypePolicy
    """Without a shift, so that no rows are read to find one."""
    resources: Resources

    @property
    def wide(self) -> Place:
        """Where the small matrices are."""
        return self.policy.place.wide


@dataclass(frozen=True)
class Solved:
    """Eigenpairs of the (centred or raw) second moment, with each column's mean and variance."""

    pairs: Eigenpairs
    mean: Array
    column_variances: Array
    route: str
