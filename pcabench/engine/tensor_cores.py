"""TF32 products on an NVIDIA GPU, where the tolerance leaves room for them."""

from collections.abc import Iterator
from contextlib import contextmanager

import array_api_compat

from pcabench.data.arrays import Place

LEAST_SHORTFALL = 1e-4
"""TF32 keeps 11 bits of each centred value. That hardly moves the axes, but it can move the
variances in their fourth digit, which the default tolerance does not allow."""


@contextmanager
def tensor_cores(place: Place, tol: float) -> Iterator[None]:
    """CuPy's setting is for the whole process, so it is held for one pass only."""
    wanted = tol >= LEAST_SHORTFALL and array_api_compat.is_cupy_namespace(place.xp)
    if not wanted or int(place.device.compute_capability) < 80:
        yield
        return
    from cupy._core import _routines_linalg as linalg

    before = linalg.get_compute_type(place.xp.float32)
    linalg.set_compute_type(place.xp.float32, linalg.COMPUTE_TYPE_TF32)
    try:
        yield
    finally:
        linalg.set_compute_type(place.xp.float32, before)
