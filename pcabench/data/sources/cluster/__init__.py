"""Rows spread over a Dask cluster. Importing this file does not import Dask."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pcabench.errors import InputError
from pcabench.runtime.resources import SCHEDULER_VARIABLE, overridden


def is_dask(X: Any) -> bool:
    """Whether `X` is a Dask array, data frame or series."""
    return hasattr(X, "__dask_graph__") and type(X).__module__.startswith("dask.")


def users_client() -> Any:
    """The `distributed.Client` that the user's own Dask work would go to, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.Client.current()
    return None


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Send the dask backend's work to the scheduler at this address. None changes nothing."""
    if address is not None and not address.strip():
        raise InputError("The scheduler's address is empty. It looks like tcp://host:8786.")
    with overridden(SCHEDULER_VARIABLE, address):
        yield
