"""Leave the process as it was, wherever Ctrl-C lands.

`with` and `finally` alone cannot: an interrupt may land in `__enter__` or `__exit__`, or beside
a suspended generator that the traceback then keeps alive. So a change is noted before it is made,
and an `interruptible` function undoes what is still noted when an error leaves it.
"""

import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import wraps
from typing import Any, cast


class _Owed(threading.local):
    def __init__(self) -> None:
        self.steps: dict[Undo, None] = {}


_owed = _Owed()


class Undo:
    """Calls `step` on exit. Enter it before making the change.

    `step` must be harmless if the change was not made, and if it was itself cut short before.
    """

    __slots__ = ("_step", "_steps")

    def __init__(self, step: Callable[[], object]) -> None:
        self._step, self._steps = step, _owed.steps

    def __enter__(self) -> None:
        self._steps[self] = None

    def __exit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        if self in self._steps:
            if kind is KeyboardInterrupt:  # it may have cut short the exits within this one
                _undo_from(self._steps, list(self._steps).index(self) + 1)
            self._step()
            del self._steps[self]


def _undo_from(steps: dict[Undo, None], first: int) -> None:
    for undo in reversed(list(steps)[first:]):
        undo.__exit__()


def interruptible[F: Callable[..., Any]](function: F) -> F:
    """For the functions that users call. NumPy's error state is kept in the copied context."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        context, earlier, filters = copy_context(), len(_owed.steps), warnings.filters
        try:
            return context.run(function, *arguments, **options)
        except BaseException as error:
            _undo_from(_owed.steps, earlier)
            if not isinstance(error, Exception):
                # Dropping the frames' variables ends the context managers that are suspended.
                context.run(traceback.clear_frames, error.__traceback__)
                warnings.filters = filters  # scikit-learn's checks swap them for a moment
                # From Python 3.14 on that takes a lock, for which any thread that warns would wait.
                with suppress(AttributeError, RuntimeError):  # there is none, or we do not hold it
                    warnings._release_lock()  # type: ignore[attr-defined]
            raise

    return cast(F, call)
