"""The `pcabench` command, and how it ends. This file imports little, so Ctrl-C is met early."""

import signal
import sys
import threading
from typing import Any

from pcabench.errors import InputError

_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Without `arguments` it reads the process's own, and also takes charge of its Ctrl-C."""
    pressed: list[bool] = []
    own = arguments is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        try:
            if own:
                _note_interrupts(pressed)
            from pcabench.cli.app import app

            app(arguments, prog_name="pcabench")
        finally:
            if own:  # while Python shuts down, nothing could catch the exception
                signal.signal(signal.SIGINT, signal.SIG_DFL)
    except (KeyboardInterrupt, Exception) as error:
        # A library that is interrupted as it loads raises an error of its own.
        if pressed or isinstance(error, KeyboardInterrupt):
            sys.exit(_INTERRUPTED)
        if not isinstance(error, InputError | OSError | MemoryError):
            raise
        from pcabench.report.words import printable

        print(f"pcabench: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        sys.exit(2)


def _note_interrupts(pressed: list[bool]) -> None:
    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    def repeat_if_lost(lost: Any) -> None:
        """Python prints and drops an interrupt that lands in a finaliser."""
        if lost.exc_type is KeyboardInterrupt:
            again = threading.get_ident(), signal.SIGINT
            threading.Timer(0.01, signal.pthread_kill, again).start()
        elif not pressed:
            sys.__unraisablehook__(lost)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = repeat_if_lost
