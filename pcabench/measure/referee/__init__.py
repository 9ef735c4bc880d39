"""The only code that scores. It works in float64, off the clock, with solvers of its own."""

import numpy as np

TARGET = 1e-3
"""The variance shortfall and the objective gap at which times are compared."""


def usable(values: object, shape: tuple[int, ...]) -> bool:
    """Whether a backend returned a host array of this shape, with values that can be squared."""
    return (
        isinstance(values, np.ndarray)
        and values.shape == shape
        and values.dtype.kind in "fiu"
        and -1e100 < float(values.min(initial=0)) <= float(values.max(initial=0)) < 1e100
    )
