"""Checks of the arguments that several studies take."""

from collections.abc import Iterable
from numbers import Integral

from pcabench.errors import InputError


def counts(values: Iterable[int] | int, what: str, least: int) -> tuple[int, ...]:
    """Distinct whole numbers, ascending."""
    given = list(values) if isinstance(values, Iterable) else [values]
    if not given or not all(isinstance(n, Integral) and n >= least for n in given):
        raise InputError(f"{what} must be whole numbers of at least {least}, not {given}.")
    return tuple(sorted({int(n) for n in given}))


def check_count(value: object, what: str, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{what} must be one whole number of at least {least}, not {value!r}.")


def check_seed(seed: int) -> None:
    """For studies that hand it to scikit-learn."""
    check_count(seed, "seed", 0)
    if seed >= 2**32:
        raise InputError(f"seed must be below {2**32:,}.")


def check_width(components: int, dims: int) -> None:
    if components > dims:
        asked = f"{components:,} components were asked for"
        raise InputError(f"{asked}, but vectors have {dims:,} values.")
