"""Upload blocks through page-locked memory while the GPU computes on the one before."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.source import Block
from pcabench.data.threads import ordered_map

# One thread copies far more slowly than the bus carries, so each takes this much at a time.
_BYTES_A_THREAD = 2**22


def pinned_uploads(blocks: Iterator[Block]) -> Iterator[Block]:
    import cupy
    import cupyx

    compute, copying = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    under_way: deque[tuple[Block, Any, HostArray]] = deque()

    def arrived() -> Block:
        block, done, _staging = under_way.popleft()
        done.synchronize()  # the staging buffer may now be reused, and the block read
        return block

    try:
        for block in blocks:
            staging = cupyx.empty_pinned(block.X.shape, block.X.dtype)
            copy_in_parallel(staging, block.X)
            target = cupy.empty(staging.shape, staging.dtype)
            # The pool may hand out memory that queued kernels still read.
            copying.wait_event(compute.record())
            target.set(staging, stream=copying)
            under_way.append((replace(block, X=target), copying.record(), staging))
            if len(under_way) > 1:
                yield arrived()
        while under_way:
            yield arrived()
    finally:
        copying.synchronize()


def copy_in_parallel(target: HostArray, rows: HostArray) -> None:
    count = max(1, rows.nbytes // _BYTES_A_THREAD)
    pairs = list(zip(np.array_split(target, count), np.array_split(rows, count), strict=True))
    for _ in ordered_map(lambda pair: np.copyto(*pair), pairs):
        pass
