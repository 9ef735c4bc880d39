"""What `embed` shows while it works, and when it is done."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from pcabench.report.terminal import say, status_line
from pcabench.studies.embed.study import Embedded, Progress

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress(out: Console) -> Iterator[Callable[[Progress], None]]:
    """One line that changes on a terminal, and a line now and then in a log."""
    last = -math.inf

    def show(progress: Progress) -> None:
        nonlocal last
        line = f"{progress.done:,} of {progress.total:,} distinct texts done"
        if progress.seconds_left:
            minutes, seconds = divmod(math.ceil(progress.seconds_left), 60)
            line += f"; about {minutes}:{seconds:02} left"
        update(line)
        due = progress.done == progress.total or time.monotonic() > last + _SECONDS_BETWEEN_LINES
        if due and not out.is_terminal:
            say(out, line)
            last = time.monotonic()

    with status_line(out, "Reading the texts and preparing the features") as update:
        yield show


def print_embedded(out: Console, done: Embedded) -> None:
    for note in done.notes:
        say(out, note)
    say(out, f"Features: {done.using}; {done.about}.")
    if done.resumed:
        say(out, f"{done.resumed:,} distinct texts were done before an interrupt.")
    if done.split and done.fitted_rows:
        held = " and ".join(f"{done.split.get(n, 0):,} {n}" for n in ("validation", "test"))
        say(out, f"Fitted on {done.fitted_rows:,} training rows; the file marks {held} rows.")
    kind = "sparse " * done.sparse
    say(out, f"Wrote {done.rows:,} x {done.dims:,} {kind}float32 to {done.out}.")
