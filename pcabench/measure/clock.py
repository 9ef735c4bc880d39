"""The clock, which waits for the device on both sides of whatever it times."""

import hashlib
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

STAGES = ("upload", "fit", "transform", "train", "predict", "download")
TRANSFERS = ("upload", "download")


class Clock:
    def __init__(self, wait: Callable[[], None]) -> None:
        self._wait = wait
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._wait()
        began = time.perf_counter()
        yield
        self._wait()
        self.seconds[name] = time.perf_counter() - began


def settle() -> None:
    """Let this process's thread pools stop spinning, so that they slow nothing that follows."""
    for _ in range(60):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def pace(threads: int) -> float:
    """Seconds for a fixed task on each thread, which depend on the machine's state alone."""
    block = bytes(2**23)  # hashing uses no library under test, and releases the interpreter
    hashlib.sha256(block)
    with ThreadPoolExecutor(threads) as pool:
        began = time.perf_counter()
        list(pool.map(hashlib.sha256, [block] * 2 * threads))
        return time.perf_counter() - began


class Overtaken(BaseException):
    """Not an Exception, so that no library mistakes it for an error of its own."""


@contextmanager
def give_up_after(seconds: float) -> Iterator[None]:
    """Raise Overtaken in the main thread as soon as it runs Python code past the limit."""

    def overtaken(*_: object) -> None:
        raise Overtaken

    previous = signal.signal(signal.SIGALRM, overtaken)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
