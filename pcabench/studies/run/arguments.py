"""Check the arguments that `run`, `compare` and `pick` share."""

import math
from collections.abc import Iterable
from numbers import Integral

from pcabench.errors import InputError

_LEAST = {"seed": 0, "threads": 1, "device": 0, "repeats": 1, "processes": 0}


def check_numbers(*, timeout: float | None = None, **counts: int | None) -> None:
    for name, value in counts.items():
        least = _LEAST[name]
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value}.")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout}.")


def chosen_backends(backends: Iterable[str] | str | None, known: list[str]) -> list[str]:
    if backends is None:
        return []
    given = backends.split(",") if isinstance(backends, str) else backends
    names = list(dict.fromkeys(name.strip() for name in given))
    for name in names or [""]:
        if name not in known:
            raise InputError(f"There is no backend {name!r}. Choose from {', '.join(known)}.")
    return names
