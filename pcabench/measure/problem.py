"""The rows, labels and C that all cells of a run share."""

import math
from dataclasses import dataclass

import numpy as np

from pcabench.runtime.arrays import Array, HostArray


@dataclass(frozen=True, eq=False)
class RunProblem:
    """The problem that every cell of a run solves."""

    X: Array
    codes: HostArray | None
    order: HostArray
    """Training rows; each size takes a prefix."""
    test: HostArray
    C: float | None
    held_rows: float = math.inf
    """More rows than this are left on disk, and read there on the clock."""

    def training(self, rows: int) -> HostArray:
        """The first `rows` training rows, in the order that a worker has them in."""
        return np.sort(self.order[:rows]) if rows > self.held_rows else self.order[:rows]

    def labels(self, rows: int) -> tuple[HostArray, HostArray] | tuple[None, None]:
        """The classes among the first `rows` training rows, and each row's place in them."""
        if self.codes is None:
            return None, None
        present, labels = np.unique(self.codes[self.training(rows)], return_inverse=True)
        return present, labels.astype(np.int32)
