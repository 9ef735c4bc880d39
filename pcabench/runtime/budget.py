"""How much memory there really is, and how much of it pcabench may use."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

import psutil

from pcabench.errors import OverBudgetError
from pcabench.runtime.resources import MEMORY_VARIABLE, Resources, overridden, parse_budget

KEPT_SHARE = 0.6
"""Rows are held if they take at most this share of the memory to spare."""
_DEFAULT_SHARE = 0.8
_NEGLIGIBLE_BYTES = 2**23
# For each version of control groups: the limit, the use, and the file cache within that use.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def available_bytes(root: Path = Path("/")) -> int:
    """What can still be allocated without swapping, inside every container limit."""
    return min([psutil.virtual_memory().available, *_room_in_groups(root)])


def _room_in_groups(root: Path) -> Iterator[int]:
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, own = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, use, cache = _GROUP_FILES[controller]
        for group in (PurePosixPath(own), *PurePosixPath(own).parents):
            folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
            if (folder / limit).exists() and (most := (folder / limit).read_text()) != "max\n":
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = sum(int(stat.get(name, 0)) for name in cache)
                yield max(0, int(most) - int((folder / use).read_text()) + cached)


def held_bytes(pid: int | None = None) -> int:
    """A process's anonymous memory: mapped files do not count, since the system can drop them."""
    try:
        info = psutil.Process(pid).memory_info()
    except psutil.NoSuchProcess:
        return 0
    return int(info.rss - getattr(info, "shared", 0))


def release_freed() -> None:
    """glibc keeps memory that was freed, which then counts as held."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def given() -> int | None:
    """The budget that the user set, if any."""
    return Resources.current().memory


def spare_bytes(resources: Resources | None = None) -> int:
    """What may still be allocated within the budget, which child processes draw on too."""
    free = int(_DEFAULT_SHARE * available_bytes())
    if (most := (resources or Resources.current()).memory) is None:
        return free
    release_freed()
    family = [None, *(child.pid for child in psutil.Process().children(recursive=True))]
    return max(0, min(free, most - sum(map(held_bytes, family))))


def fits(count: float, share: float, spare: Callable[[], int] = spare_bytes) -> bool:
    """Whether so many bytes take at most this share of the memory to spare."""
    return count <= _NEGLIGIBLE_BYTES or count <= share * spare()


def need_memory(
    count: float, purpose: str, cure: str = "", resources: Resources | None = None
) -> None:
    """Raise an error unless so many bytes can be spared. `cure` tells the user what to do."""
    if not fits(count, 1, spare := partial(spare_bytes, resources)):
        raise OverBudgetError(
            f"{purpose} needs {readable_size(count)} of memory, and "
            f"{readable_size(spare())} can be spared.{cure and ' '}{cure}"
        )


@contextmanager
def memory_budget(size: str | float | None) -> Iterator[None]:
    """Keep within `size`, such as "2GB", by streaming what does not fit. None changes nothing."""
    with overridden(MEMORY_VARIABLE, None if size is None else parse_budget(size)):
        yield


def readable_size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
