"""A comparison in the terminal: the picks, then their evidence."""

from rich.console import Console

from pcabench.report.alternatives import neural, text
from pcabench.report.terminal import say, table
from pcabench.studies.alternatives.records import Comparison


def print_comparison(out: Console, found: Comparison, shown: tuple[str, ...] = ()) -> None:
    """`shown` holds the notes that the reader has already seen."""
    out.print()
    say(out, text.headline(found), "bold")
    for line in text.reasons(found):
        say(out, line)
    if found.picks is not None:
        for lines in (text.against_baselines(found), text.pareto_fronts(found)):
            if lines:
                out.print()
            for line in lines:
                say(out, line)
        out.print()
        say(out, text.problem(found))
        say(out, text.legend(found))
        header, rows = text.table(found, wide=False)
        table(out, header, [cells for _, cells in rows], left=(0, 1))
        if any(point.is_neural for point in found.finished):
            say(out, neural.legend(found))
            table(out, *neural.table(found, wide=False), left=(0,))
            for line in neural.verdicts(found) + neural.saved(found):
                say(out, line)
            out.print()
    for line in text.remarks(found) + [note for note in found.notes if note not in shown]:
        say(out, line)
