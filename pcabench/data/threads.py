"""Spread blocks of rows over the CPU's cores, with one BLAS thread for each.

Threads that own their rows overlap casting, centring and softmax with the matrix products,
which a threaded BLAS cannot. The thread count is whatever BLAS was allowed, so
`threadpoolctl` and `OMP_NUM_THREADS` govern pcabench as they govern NumPy.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_PREFIX = "pcabench-block"


class _Claim:
    """BLAS's thread count is process-wide, so concurrent fits share one claim on it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.saved: list[int] = []


_claim = _Claim()


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401 - SciPy has a BLAS of its own, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def blas_architecture() -> str:
    """The kernel family that OpenBLAS chose, in lower case; empty for another BLAS."""
    return next((str(getattr(library, "architecture", "")).lower() for library in _blas()), "")


def reads_in_place() -> bool:
    """Whether BLAS does products of up to a million multiplications without repacking them."""
    return blas_architecture() in ("skylakex", "cooperlake", "sapphirerapids")


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix=_PREFIX)


def _after_fork() -> None:
    _pool.cache_clear()
    _claim.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def cpu_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it had."""
    with _claim.lock:
        if _claim.holders == 0:
            _claim.saved = [library.num_threads for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _claim.holders += 1
        count = min(_claim.saved, default=cpu_count())
    try:
        yield count
    finally:
        with _claim.lock:
            _claim.holders -= 1
            if _claim.holders == 0:
                for library, saved in zip(_blas(), _claim.saved, strict=True):
                    library.set_num_threads(saved)


def ordered_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on threads, with only a few results held at a time. Nested calls run in line."""
    if len(items) < 2 or threading.current_thread().name.startswith(_PREFIX):
        yield from map(function, items)
        return
    with own_threads() as count:
        if count == 1:
            yield from map(function, items)
            return
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(_pool(count).submit(function, item))
                if len(pending) > 2 * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


def each(function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` with each item, on threads."""
    deque(ordered_map(function, items), maxlen=0)


def spans(total: int, count: int) -> list[slice]:
    """At most `count` equal runs that cover `total` items."""
    count = max(1, min(count, total))
    return [slice(total * i // count, total * (i + 1) // count) for i in range(count)]


def shares(work: float, least: float) -> int:
    """How many parts to cut `work` into. The thread count plays no part, so sums repeat."""
    return min(2 ** max(int(work / least).bit_length() - 1, 0), 16)
