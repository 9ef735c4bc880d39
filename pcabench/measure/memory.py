"""The peak host memory of one piece of work, apart from all that ran before it."""

import gc
import re
import threading
from collections.abc import Callable
from pathlib import Path

import psutil

from pcabench.runtime.budget import release_freed


def host_peak[T](work: Callable[[], T]) -> tuple[T, int]:
    """Do `work`, and return its result and the most resident bytes that it added."""
    gc.collect()
    release_freed()  # or reusing it would look free
    process, done = psutil.Process(), threading.Event()
    exact = _reset_high_water_mark()
    seen = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(None if exact else 0.001):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        result = work()
    finally:
        done.set()
        watcher.join()
    if exact and (mark := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())):
        seen.append(int(mark[1]) * 1024)
    return result, max(*seen, process.memory_info().rss) - seen[0]


def _reset_high_water_mark() -> bool:
    """Linux keeps an exact peak. Elsewhere there is only polling, which can miss a brief one."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True
