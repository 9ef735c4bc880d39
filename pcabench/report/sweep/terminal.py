"""A sweep in the terminal: the verdict, then its evidence."""

from rich.console import Console

from pcabench.report.sweep import text
from pcabench.report.terminal import say, table
from pcabench.studies.sweep.records import Sweep, Timings


def print_sweep(out: Console, found: Sweep, timings: Timings, shown: tuple[str, ...] = ()) -> None:
    """`shown` holds the notes that the reader has already seen."""
    out.print()
    say(out, text.headline(found), "bold")
    for line in text.reasons(found) + text.on_test_rows(found) + text.savings(found, timings):
        say(out, line)
    out.print()
    say(out, text.problem(found))
    say(out, f"{text.legend(found)} * marks the saved model.")
    header, rows = text.table(found, timings)
    chosen = found.row(found.k_saved)
    table(out, header, [["*" * (row is chosen) + k, *rest] for row, (k, *rest) in rows])
    for line in text.spectrum(found) + [note for note in found.notes if note not in shown]:
        say(out, line)
