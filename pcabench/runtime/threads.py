"""Spread blocks of rows over the CPU's cores, with one BLAS thread for each.

Threads that own their rows overlap casting, centring and softmax with the matrix products,
which a threaded BLAS cannot. The thread count is whatever BLAS was allowed, up to `cpu_count`, so
`threadpoolctl` and `OMP_NUM_THREADS` govern pcabench as they govern NumPy.

`concurrent.futures` cannot serve: Ctrl-C can leave one of its locks held, and a later fit hangs.
"""

import os
import sys
import threading
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from pcabench.runtime.interrupts import Undo

_thread = threading.local()
_running: "ContextVar[_Job[Any] | None]" = ContextVar("job", default=None)


class _Claim:
    """BLAS's thread count is process-wide, so concurrent fits share one claim on it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holders: set[object] = set()
        self.saved: list[int] | None = None

    def hold(self, holder: object, held: bool) -> None:
        """Either way, it can be repeated after an interrupt."""
        try:  # Python 3.14 can be interrupted between taking a lock and entering its `with`
            self.lock.acquire()
            (self.holders.add if held else self.holders.discard)(holder)
            if self.holders and self.saved is None:
                self.saved = [library.get_num_threads() for library in _blas()]
                _limit_blas()
            elif not self.holders and self.saved is not None:
                for library, saved in zip(_blas(), self.saved, strict=True):
                    library.set_num_threads(saved)
                self.saved = None
        finally:
            try:  # noqa: SIM105 - a call to `suppress` could itself be interrupted
                self.lock.release()
            except RuntimeError:  # it was interrupted while it waited
                pass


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


class _Withdrawn(BaseException):
    """Ends a job whose result is no longer wanted."""


class _Job[R]:
    """Done by the first thread that gets to it. It is lighter than a future."""

    def __init__(self, work: Callable[[], R], *, mapped: bool = True) -> None:
        """A job that is `mapped` has one core, and whoever gave it out holds BLAS's threads."""
        self._work, self._outcome, self.mapped = [work], list[R](), mapped
        self._claims: dict[str, int] = {}
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        self.finished = self.withdrawn = False

    def _is_mine(self) -> bool:
        """One atomic step that names its thread, so that an interrupt cannot lose a claim."""
        return self._claims.setdefault("first", me := threading.get_ident()) == me

    def attempt(self, kept: type[BaseException] = BaseException) -> None:
        """Do it, unless it has been begun. Errors of the `kept` kind wait for `result`."""
        if not (self._is_mine() and self._work):
            return
        try:
            copy_context().run(self._run)
        except kept as error:
            self._error = error
        finally:
            self.finished = True
            self._unfinished.release()

    def _run(self) -> None:
        _running.set(self)
        if getattr(_thread, "unlimited", False):  # MKL keeps a count for each thread
            _limit_blas()
            _thread.unlimited = False
        self._outcome.append(self._work.pop()())

    def wait(self) -> None:
        if not (self.finished or sys.is_finalizing()):  # by then no other thread runs
            self._unfinished.acquire()

    def result(self) -> R:
        if self._error is not None:
            raise self._error
        return self._outcome.pop()

    def withdraw(self) -> None:
        """If another thread has it, that stops at its next block."""
        self.withdrawn = True
        if self._is_mine():
            self._work.clear()
            self.finished = True


def _stop_if_withdrawn() -> None:
    if (job := _running.get()) and job.withdrawn:
        raise _Withdrawn


def _in_mapped_job() -> bool:
    _stop_if_withdrawn()
    return bool((job := _running.get()) and job.mapped)


def _abandon(jobs: deque[_Job[Any]]) -> None:
    for job in jobs:
        job.withdraw()
    for job in jobs:
        job.wait()


_queues: dict[int, SimpleQueue[_Job[Any]]] = {}


def _helpers(count: int) -> SimpleQueue[_Job[Any]]:
    """The queue that so many threads serve."""
    if count not in _queues:
        # Only the main thread is interrupted, so another one starts them: all, or none.
        start_new_thread(_start_helpers, (count, queue := SimpleQueue[_Job[Any]]()))
        _queues.setdefault(count, queue)
    return _queues[count]


def _start_helpers(count: int, queue: SimpleQueue[_Job[Any]]) -> None:
    def serve() -> None:
        _thread.unlimited = True
        while True:
            queue.get().attempt()

    if _queues.setdefault(count, queue) is queue:
        for _ in range(count):
            threading.Thread(target=serve, name="pcabench-block", daemon=True).start()


def _after_fork() -> None:
    _queues.clear()
    _claim.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache  # it reads files, and every pass asks
def cpu_count() -> int:
    """The cores that this process may use, by its CPU affinity and its container's quota."""
    return joblib.cpu_count()


def allowed_threads() -> int:
    """BLAS's thread limit, as the user left it. BLAS itself ignores a container's quota."""
    limits = _claim.saved or [library.get_num_threads() for library in _blas()]
    return min([cpu_count(), *limits])


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and yield `allowed_threads`."""
    if _in_mapped_job():
        yield allowed_threads()
        return
    with Undo(partial(_claim.hold, holder := object(), False)):
        _claim.hold(holder, True)
        yield allowed_threads()


def ordered_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on threads, with only a few results held at a time. Nested calls run in line.

    The caller is one of the threads, so none is woken merely to collect a result.
    """
    if _in_mapped_job() or len(items) < 2:
        for item in items:
            _stop_if_withdrawn()
            yield function(item)
        return
    with own_threads() as count:
        if count == 1:
            yield from map(function, items)
            return
        pending: deque[_Job[R]] = deque()
        with Undo(partial(_abandon, pending)):
            for item in items:
                pending.append(_Job(partial(function, item)))
                _helpers(count - 1).put(pending[-1])
                if len(pending) > 2 * count:
                    yield _first_result(pending)
            while pending:
                yield _first_result(pending)


def _first_result[R](pending: deque[_Job[R]]) -> R:
    for job in pending:
        if pending[0].finished:
            break
        job.attempt(Exception)  # an interrupt does not wait its turn
    pending[0].wait()
    return pending.popleft().result()


@contextmanager
def in_background(
    works: Sequence[Callable[[], object]], stop: Callable[[], object]
) -> Iterator[None]:
    """A thread for each of the `works`. On exit, call `stop` and wait for them."""
    jobs = deque(_Job(work, mapped=False) for work in works)
    with Undo(partial(_abandon, jobs)), Undo(stop):
        for job in jobs:
            start_new_thread(job.attempt, ())
        yield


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
