"""The errors that pcabench raises on purpose, and how messages show the user's values."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or use. The message names the cause and, where there is one, the cure."""


class UnsupportedError(InputError):
    """The backend's library does not do this, and nothing else will be run in its name."""


class UnavailableError(InputError):
    """A backend or an optional library cannot be used on this machine."""


class OverBudgetError(InputError, MemoryError):
    """The work would need more memory than there is to spare, and was not begun."""


class WriteError(OSError):
    """An output could not be written, and is as it was before."""

    def __str__(self) -> str:
        return f"{self.filename} could not be written: {self.strerror}."


class NotFiniteError(InputError):
    """The vectors hold NaN or infinity."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or "X contains NaN, infinity or a value too large to square.")


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text[:60]}{"..." * (len(text) > 60)}"'


def listed(values: Iterable[object], most: int = 6) -> str:
    shown = [quoted(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" * (len(shown) > most))
