"""Our engine on an NVIDIA GPU."""

import numpy as np

from pcabench.backends.cuda import CudaBackend
from pcabench.backends.engine import NumpyBackend
from pcabench.backends.pinned import pinned_uploads
from pcabench.data.arrays import Array
from pcabench.data.lazy_rows import source_of
from pcabench.data.source import Source
from pcabench.data.staged import StagedSource

_SMALL_BYTES = 2**26


class CupyBackend(CudaBackend, NumpyBackend):
    name = "cupy"
    summary = "pcabench's engine on the GPU"
    modules = ("cupy",)
    extra = "cuda13"

    def upload(self, X: Array) -> Array:
        """Rows that the card has no room for become a source that uploads them on each pass."""
        if isinstance(X, Source) and not X.place.is_host:
            return X
        if not (isinstance(X, Source) or (isinstance(X, np.ndarray) and X.nbytes > _SMALL_BYTES)):
            return self.send(X)
        staged = StagedSource(source_of(X), self.place, pinned_uploads)
        return staged.gather() if self.has_room(staged) else staged
