"""The few primitives that have a version for a device. The algorithms call these."""

from array_api_compat import is_cupy_namespace

from pcabench.engine.ops.cuda import CudaOps
from pcabench.engine.ops.host import HostOps
from pcabench.engine.ops.portable import Ops
from pcabench.runtime.arrays import HOST, Place

__all__ = ["HOST_OPS", "Ops", "ops_for"]

HOST_OPS = HostOps(HOST)


def ops_for(place: Place) -> Ops:
    if place.is_host:
        return HOST_OPS
    return CudaOps(place) if is_cupy_namespace(place.xp) else Ops(place)
