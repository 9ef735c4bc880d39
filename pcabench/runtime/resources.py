"""What a fit may use: memory, threads and a Dask scheduler.

This is the only module that reads PCABENCH_MEMORY and PCABENCH_SCHEDULER. An estimator or a backend
calls `Resources.current` where a fit begins, and passes the result down.
"""

import os
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

from pcabench.errors import InputError
from pcabench.runtime.interrupts import Undo
from pcabench.runtime.threads import allowed_threads

MEMORY_VARIABLE, SCHEDULER_VARIABLE = "PCABENCH_MEMORY", "PCABENCH_SCHEDULER"
LEAST_BYTES = 500e6
_SIZE = re.compile(r"(\d{1,30}\.?\d*(?:e\+?\d\d?)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)

# Shared by all threads, since the budget limits the memory of the whole process.
_overrides: dict[object, dict[str, str]] = {}


@dataclass(frozen=True, kw_only=True)
class Resources:
    memory: int | None
    """Bytes for this process and its children together. None allows a share of what is free."""
    threads: int
    """How many to plan for. The pool itself follows BLAS's limit, which is process-wide."""
    scheduler: str | None
    """The address of a Dask scheduler. None means the user's client, or a local cluster."""

    @classmethod
    def current(cls) -> Self:
        """From the latest `memory_budget` and `use_scheduler`, or else from the environment."""
        settings = ChainMap(*reversed(_overrides.copy().values()), os.environ)
        size = settings.get(MEMORY_VARIABLE)
        return cls(
            memory=parse_budget(size) if size else None,
            threads=allowed_threads(),
            scheduler=settings.get(SCHEDULER_VARIABLE) or None,
        )

    def variables(self) -> dict[str, str]:
        """The environment variables that give a child process this budget and scheduler."""
        values = {MEMORY_VARIABLE: self.memory, SCHEDULER_VARIABLE: self.scheduler}
        return {name: str(value) for name, value in values.items() if value is not None}


@contextmanager
def overridden(variable: str, value: object) -> Iterator[None]:
    """Use `value` in place of this environment variable. None changes nothing."""
    with Undo(partial(_overrides.pop, key := object(), None)):
        if value is not None:
            _overrides[key] = {variable: str(value)}
        yield


def parse_budget(size: str | float) -> int:
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise InputError(f"A memory budget is a size such as 2GB or 800MB, not {size!r}.")
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    if (count := float(match[1]) * (1024 if match[3] else 1000) ** power) < LEAST_BYTES:
        raise InputError(f"A memory budget of {size} is too small: the least is 500MB.")
    return int(count)
