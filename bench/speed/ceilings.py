"""The most arithmetic and the most reading that this machine does in a second."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.speed.case import Load
from pcabench.measure.clock import time_calls


@dataclass(frozen=True)
class Ceilings:
    float32_flops: float
    float64_flops: float
    bytes_read: float

    def least_seconds(self, load: Load) -> tuple[float, str]:
        """How long `load` must take, and which ceiling says so."""
        flops = self.float64_flops if load.double else self.float32_flops
        return max((load.flops / flops, "flops"), (load.bytes / self.bytes_read, "memory"))


def measure_ceilings() -> Ceilings:
    """Square products, and a matrix-vector product far larger than any cache."""
    size, rates = 2304, []
    for dtype in (np.float32, np.float64):
        square, out = np.ones((2, size, size), dtype)
        rates.append(2 * size**3 / _best(np.matmul, square, square.copy(), out))
    tall = np.ones((2**17, 1024), np.float32)
    return Ceilings(*rates, tall.nbytes / _best(np.matmul, tall, tall[0]))


def _best(function: Callable[..., object], *arguments: object) -> float:
    return min(time_calls(partial(function, *arguments), 5)[0])
