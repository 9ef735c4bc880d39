"""What the solver's tools cost, to choose between them by. The choice never moves the optimum."""

import math

from pcabench.data.source import Source
from pcabench.engine.logistic.class_blocks import LEAST_CLASSES

_DEVICE_SPEED = 30
_MOST_UNKNOWNS = 4096


def unknowns(source: Source, classes: int) -> int:
    return (classes - 1) * (source.shape[1] + 1)


def _speed(source: Source) -> int:
    return 1 if source.place.is_host else _DEVICE_SPEED


def evaluation_cost(source: Source, classes: int) -> float:
    """In a CPU's operations, counting the waits for memory, disk and the interpreter."""
    rows, width = source.unfolded()[0].shape
    work = rows * (width * (40 + 4 * classes) + 400 * classes) / _speed(source)
    waiting = 4e9 if source.remote else 4e7 if source.place.is_host else 1e8
    return work + waiting + 200 * rows * width * source.streamed


def newton_cost(source: Source, classes: int) -> float:
    """The operations in one step of Newton's method, on dense rows."""
    size = unknowns(source, classes)
    if size > _MOST_UNKNOWNS:
        return math.inf
    return 2 * source.shape[0] * size * (size + 100) / _speed(source) + 3 * size**3


def covariance_rows(source: Source, classes: int) -> int:
    """What two evaluations would pay for: rows beyond that save fewer than they cost."""
    rows, width = source.shape
    paid = 2 * rows * (40 + 4 * classes) // width
    return min(rows, min(max(paid, 12 * width), 64 * width) + 2048)


def correlation_cost(source: Source, classes: int) -> float:
    """The evaluations that it takes to measure and factor the whole covariance."""
    width, factoring = source.shape[1], 2 if classes < LEAST_CLASSES else 30
    measuring = covariance_rows(source, classes) / _speed(source) + 2000
    return (measuring + factoring * width) * width**2 / evaluation_cost(source, classes)
