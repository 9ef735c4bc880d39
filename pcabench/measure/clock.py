"""The one timer: a clock that waits for the device, and the loop that takes its samples."""

import gc
import hashlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

STAGES = ("upload", "fit", "transform", "train", "predict", "download")
TRANSFERS = ("upload", "download")
_LONGEST_SPIN_SECONDS = 0.3
_THREADS = Path("/proc/self/task")

type Samples = dict[str, tuple[float, ...]]
"""For each stage, its seconds in each pass."""


def _no_device() -> None:
    """Work on the CPU is done when its call returns."""


class Clock:
    """Times the stages of one pass, calling `wait` to synchronise the device on both sides."""

    def __init__(self, wait: Callable[[], None] = _no_device) -> None:
        self._wait = wait
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._wait()
        began = time.perf_counter()
        yield
        self._wait()
        self.seconds[name] = time.perf_counter() - began


def sample(
    timed_pass: Callable[[], dict[str, float]], most: float = math.inf, seconds: float = math.inf
) -> Samples:
    """Take at least one pass, and go on until there are `most` or they add up to `seconds`."""
    passes, spent = [], 0.0
    while True:
        passes.append(timed_pass())
        spent += sum(passes[-1].values())
        if len(passes) >= most or spent >= seconds:
            return {stage: tuple(each[stage] for each in passes) for stage in passes[0]}


def time_calls[T](
    work: Callable[[], T],
    most: float = math.inf,
    seconds: float = math.inf,
    wait: Callable[[], None] = _no_device,
) -> tuple[tuple[float, ...], T]:
    """`sample` a function in this process. Returns each call's seconds, and the last result."""
    results: list[T] = []

    def timed_pass() -> dict[str, float]:
        results.clear()  # freeing the last result is no part of this call
        clock = Clock(wait)
        with clock.stage("call"):
            results.append(work())
        return clock.seconds

    with undisturbed():
        return sample(timed_pass, most, seconds)["call"], results[0]


def time_once[T](work: Callable[[], T], wait: Callable[[], None] = _no_device) -> tuple[float, T]:
    (seconds,), result = time_calls(work, 1, wait=wait)
    return seconds, result


@contextmanager
def undisturbed(*, idle: bool = True) -> Iterator[None]:
    """Start from `idle` thread pools and, as `timeit` does, pause the garbage collector."""
    if idle:
        settle()
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
            gc.collect(1)


def settle() -> None:
    """Let this process's thread pools stop spinning, so that they slow nothing that follows."""
    end = time.monotonic() + _LONGEST_SPIN_SECONDS
    while _spinning() and time.monotonic() < end:
        time.sleep(0.001)


def _spinning() -> bool:
    """Whether another thread of this process is at work. Linux can say so without a wait."""
    if not _THREADS.is_dir():
        before = time.process_time()
        time.sleep(0.005)
        return time.process_time() - before >= 0.001
    own = str(threading.get_native_id())
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # it has ended
            if (
                thread.name != own
                and (thread / "stat").read_bytes().rpartition(b") ")[2][:1] == b"R"
            ):
                return True
    return False


def drift_probe(threads: int) -> float:
    """Seconds for a fixed task on each thread, which depend on the machine's state alone."""
    block = bytes(2**23)  # hashing uses no library under test, and releases the interpreter
    clock = Clock()
    hashlib.sha256(block)
    with ThreadPoolExecutor(threads) as pool, clock.stage("probe"):
        list(pool.map(hashlib.sha256, [block] * 2 * threads))
    return clock.seconds["probe"]


class TimeLimitExceeded(BaseException):
    """Not an Exception, so that no library mistakes it for an error of its own."""


@contextmanager
def give_up_after(seconds: float) -> Iterator[None]:
    """Raise TimeLimitExceeded in the main thread as soon as it runs Python code past the limit."""

    def overtaken(*_: object) -> None:
        raise TimeLimitExceeded

    previous = signal.signal(signal.SIGALRM, overtaken)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
