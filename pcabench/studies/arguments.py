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


def check_width(components: int, dims: int) -> None:
    if components > dims:
        asked = f"{components:,} components were asked for"
        raise InputError(f"{asked}, but vectors have {dims:,} values.")
