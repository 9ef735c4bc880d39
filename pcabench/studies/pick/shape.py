"""The size of one problem, and the operations and bytes that each of its stages takes.

Each count comes with what one of it costs on a small CPU. Those costs only start the fit off,
and settle the proportions between counts that the measurements cannot tell apart.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pcabench.backends.protocol import Problem, Task
from pcabench.runtime.arrays import HOST

type Method = Literal["covariance", "short side", "leading", "iterative"]
"""How a decomposition's work grows. "short side" solves the smaller of the covariance and the
Gram matrix. So does "leading", our engine, which finds few eigenvectors for less than all."""


@dataclass(frozen=True)
class Shape:
    rows: int
    dims: int
    components: int
    classes: int = 0
    """0 for the decomposition alone."""
    dtype: str = "float32"

    @property
    def bytes(self) -> int:
        return self.rows * self.dims * np.dtype(self.dtype).itemsize

    @property
    def work_size(self) -> int:
        """Bytes a value in the type that libraries compute in."""
        return int(np.dtype(HOST.work_dtype(np.dtype(self.dtype))).itemsize)

    @property
    def score_bytes(self) -> int:
        return self.rows * self.components * self.work_size

    def problem(self, task: Task) -> Problem:
        if task == "logistic":
            return Problem(task, self.rows, self.components, self.classes)
        return Problem(task, self.rows, self.dims, self.components)


class Term(NamedTuple):
    usual: float
    """A count times its usual cost."""
    hardware: float = 1.0
    """How far the cost follows the hardware's speed: fully for products, not at all for calls."""


@dataclass(frozen=True)
class Work:
    """The terms of each stage, for one backend's way of doing things."""

    method: Method = "short side"
    blockwise: bool = False
    """It casts a block at a time in each pass, where others copy the whole input once."""
    single: bool = False
    """It computes in float32, whatever it is given."""
    few_passes: bool = False
    """For few components of wide rows, it passes over them many times and forms no covariance."""

    def _size(self, shape: Shape) -> int:
        return 4 if self.single else shape.work_size

    def _converted(self, shape: Shape) -> int:
        return shape.rows * shape.dims * (shape.dtype != f"float{8 * self._size(shape)}")

    def upload(self, shape: Shape) -> list[Term]:
        return [
            Term(5e-5, 0),
            Term(1e-12 * shape.bytes),
            Term(5e-10 * self._converted(shape) * (not self.blockwise), 0),
        ]

    def fit(self, shape: Shape) -> list[Term]:
        n, d, k, size = shape.rows, shape.dims, shape.components, self._size(shape)
        common = [
            Term(1e-3, 0),
            Term(5e-11 * n * d * size),
            Term(3e-10 * self._converted(shape) * self.blockwise),
        ]
        if self.method == "iterative":
            block = k + 10
            return [
                *common,
                Term(1e-9 * n * d * size),
                Term(3e-11 * n * d * block * size),
                Term(1e-10 * (n + d) * block**2 * size, 0.5),
                Term(1e-8 * (n + d) * block * size, 0.5),
            ]
        side = d if self.method == "covariance" else min(n, d)
        if self.few_passes:  # a few thin products cost what a covariance this wide would
            side = min(side, (500 + 40 * k) * (2 if self._converted(shape) else 1))
        common += [Term(8e-13 * n * d * side * size), Term(1e-11 * d * side * k)]
        if self.method != "leading":
            return [*common, Term(6e-11 * side**3, 0.5), Term(2e-8 * side**2, 0.5)]
        vectors = min(side, 2 * k + 100)
        return [
            *common,
            Term(2e-11 * side**2 * vectors, 0.5),
            Term(8e-11 * side * vectors**2, 0.5),
            Term(2e-9 * side**2),
            Term(2e-5 * vectors, 0),
        ]

    def transform(self, shape: Shape) -> list[Term]:
        n, d, k, size = shape.rows, shape.dims, shape.components, self._size(shape)
        return [
            Term(3e-4, 0),
            Term(1.5e-12 * n * d * k * size),
            Term(4e-11 * n * d * size),
            Term(1e-10 * n * k * size),
            Term(3e-10 * self._converted(shape) * self.blockwise),
        ]

    def train(self, shape: Shape, iterations: float) -> list[Term]:
        n, k, size = shape.rows, shape.components, self._size(shape)
        logits = 1 if shape.classes == 2 else shape.classes
        passes = iterations + 2
        return [
            Term(1e-3, 0),
            Term(2e-8 * n, 0.5),
            Term(1e-4 * passes, 0),
            Term(3e-9 * passes * n),
            Term(3e-9 * passes * n * logits),
            Term(4e-11 * passes * n * k * size),
            Term(4e-11 * passes * n * k * size * (logits > 1)),  # matrices are packed, vectors not
            Term(4e-12 * passes * n * k * logits * size),
        ]

    def iterations(self, shape: Shape) -> list[Term]:
        """They go with the root of the condition number, unless the solver is preconditioned.

        Few rows a coefficient leave the classes nearly separable, which takes longer.
        """
        growth = shape.components**0.4 * (shape.classes - 1) ** 0.3
        usual = 6 if self.method == "leading" else 3 * growth
        return [Term(usual), Term(usual * min(shape.components * shape.classes / shape.rows, 1))]

    def memory(self, shape: Shape) -> list[Term]:
        """Bytes beside the input."""
        n, d, k, size = shape.rows, shape.dims, shape.components, self._size(shape)
        side = d if self.method == "covariance" else k if self.method == "iterative" else min(n, d)
        # Wide data is turned round in one piece, so there is no block to bound it.
        held = min(n, max(8192, d)) if self.blockwise else n
        return [
            Term(1e6),
            Term(n * k * size),
            Term(0.2 * held * d * size),
            Term(size * self._converted(shape) * (not self.blockwise)),
            Term(20.0 * d * side),
            Term(2.0 * n * shape.classes * size),
        ]
