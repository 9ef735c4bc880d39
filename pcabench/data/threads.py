"""Spread blocks of rows over the CPU's cores, with one BLAS thread for each.

Threads that own their rows overlap casting, centring and softmax with the matrix products,
which a threaded BLAS cannot. The thread count is whatever BLAS was allowed, so
`threadpoolctl` and `OMP_NUM_THREADS` govern pcabench as they govern NumPy.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

R = TypeVar("R")

_thread = threading.local()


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


def _limit_blas() -> None:
    for library in _blas():
        library.set_num_threads(1)


@cache
def blas_architecture() -> str:
    """The kernel family that NumPy's OpenBLAS chose, in lower case; empty for another BLAS."""
    # Other packages, such as faiss, bundle an OpenBLAS of their own, which may choose otherwise.
    bundled = [library for library in _blas() if "numpy" in Path(library.filepath).parts[-2]]
    return next((str(getattr(one, "architecture", "")).lower() for one in bundled or _blas()), "")


def reads_in_place() -> bool:
    """Whether BLAS does products of up to a million multiplications without repacking them."""
    return blas_architecture() in ("skylakex", "cooperlake", "sapphirerapids")


class _Job[R]:
    """Done by the first thread that gets to it. It is lighter than a future."""

    def __init__(self, work: Callable[[], R]) -> None:
        self._work, self._outcome = [work], list[R]()
        self._claims: dict[str, int] = {}
        self._error: BaseException | None = None
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def _is_mine(self) -> bool:
        """One atomic step that names its thread, so that an interrupt cannot lose a claim."""
        return self._claims.setdefault("first", me := threading.get_ident()) == me

    def attempt(self, kept: type[BaseException] = BaseException) -> None:
        """Do it, unless it has been begun. Errors of the `kept` kind wait for `result`."""
        if not (self._is_mine() and self._work):
            return
        try:
            _thread.busy = True
            if getattr(_thread, "unlimited", False):  # MKL keeps a count for each thread
                _limit_blas()
                _thread.unlimited = False
            self._outcome.append(self._work.pop()())
        except kept as error:
            self._error = error
        finally:
            _thread.busy = False
            self.unfinished.release()

    def result(self) -> R:
        with self.unfinished:
            if self._error is not None:
                raise self._error
            return self._outcome.pop()

    def withdraw(self) -> bool:
        """False if another thread has it."""
        if mine := self._is_mine():
            self._work.clear()
        return mine


@cache
def _helpers(count: int) -> "SimpleQueue[_Job[Any]]":
    """The queue that so many threads serve."""
    queue: SimpleQueue[_Job[Any]] = SimpleQueue()

    def serve() -> None:
        _thread.unlimited = True
        while True:
            queue.get().attempt()

    for _ in range(count):
        threading.Thread(target=serve, name="pcabench-block", daemon=True).start()
    return queue


def _after_fork() -> None:
    _helpers.cache_clear()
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
            _claim.saved = [library.get_num_threads() for library in _blas()]
            _limit_blas()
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


def ordered_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on threads, with only a few results held at a time. Nested calls run in line.

    The caller is one of the threads, so none is woken merely to collect a result.
    """
    if len(items) < 2 or getattr(_thread, "busy", False):
        yield from map(function, items)
        return
    with own_threads() as count:
        if count == 1:
            yield from map(function, items)
            return
        pending: deque[_Job[R]] = deque()
        try:
            for item in items:
                pending.append(_Job(partial(function, item)))
                _helpers(count - 1).put(pending[-1])
                if len(pending) > 2 * count:
                    yield _first_result(pending)
            while pending:
                yield _first_result(pending)
        finally:
            for job in [job for job in pending if not job.withdraw()]:
                job.unfinished.acquire()


def _first_result(pending: "deque[_Job[R]]") -> R:
    for job in pending:
        if not pending[0].unfinished.locked():
            break
        job.attempt(Exception)  # an interrupt does not wait its turn
    return pending.popleft().result()


def each[T](function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` with each item, on threads."""
    deque(ordered_map(function, items), maxlen=0)


def spans(total: int, count: int) -> list[slice]:
    """At most `count` equal runs that cover `total` items."""
    count = max(1, min(count, total))
    return [slice(total * i // count, total * (i + 1) // count) for i in range(count)]


def shares(work: float, least: float) -> int:
    """How many parts to cut `work` into. The thread count plays no part, so sums repeat."""
    return min(2 ** max(int(work / least).bit_length() - 1, 0), 16)


def block_size_for_cores(total: int, most: int, worth: float) -> int:
    """At most `most` items a block, and fewer if that gives work to more cores, up to `worth`.

    It counts the machine's cores and not the threads allowed, so that sums repeat.
    """
    return min(most, -(-total // min(int(worth), cpu_count()))) if worth >= 2 else most
