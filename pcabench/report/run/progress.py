"""A line for each cell as it ends, with the time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from pcabench.report import words
from pcabench.report.run import text
from pcabench.report.terminal import say
from pcabench.studies.run.study import Progress


@contextmanager
def showing_progress(out: Console) -> Iterator[Callable[[Progress], None]]:
    def show(progress: Progress) -> None:
        cell, (minutes, seconds) = progress.cell, divmod(round(progress.seconds_left), 60)
        what = "all configurations timed in a further process"
        if cell is not None:
            outcome = words.duration(cell.seconds) if cell.status == "ok" else cell.status
            what = f"{cell.backend}, {text.settings(cell)}, {cell.rows:,} rows, "
            what += f"{text.width(cell)}: {outcome}"
        left = f"; about {minutes}:{seconds:02} left" if progress.seconds_left else ""
        say(out, f"[{progress.done}/{progress.total}] {what}{left}", "dim")
        status.update("Measuring")

    # The spinner redraws rarely, so that it takes nothing from the cells being timed.
    with out.status("Preparing the data and the backends", refresh_per_second=1) as status:
        yield show
