"""A run in the terminal: the answer, then the cells of the main size."""

from rich.console import Console

from pcabench.measure.records import Run
from pcabench.report import words
from pcabench.report.run import text
from pcabench.report.terminal import say, table
from pcabench.studies.run.summary import Comparison, comparisons


def print_runs(out: Console, runs: list[Run]) -> None:
    groups = comparisons(runs)
    if len(groups) > 1:
        say(out, text.separation(groups), "yellow")
    for group in groups:
        out.print()
        first, *rest = text.answer(group)
        say(out, first, "bold")
        for line in rest:
            say(out, line)
        out.print()
        say(out, text.problem(group))
        _print_cells(out, group)
        for line in text.troubles(group) + text.notes(group):
            say(out, line)


def _print_cells(out: Console, group: Comparison) -> None:
    rows = group.main_size
    if rows is None:
        return
    others = " The report has every size." if len(group.sizes) > 1 else ""
    say(out, f"At {rows:,} training rows; * marks the Pareto front.{others}")
    front = group.pareto_front(rows)
    points = [p for p in group.points if p.cell.rows == rows and p.cell.samples]
    points.sort(key=lambda p: (p.problem, p.cell.status != "ok", p.cell.seconds or 0))
    header = ["k", "backend", "total", "fit"]
    header += ["train", "accuracy", "F1"] if group.labelled else ["transform", "variance"]
    # Devices' names are too long for a column, so they are numbered.
    devices = list(dict.fromkeys(p.hardware for p in points if p.hardware in p.series))
    lines = []
    for point in points:
        cell = point.cell
        name = text.name(point)
        if point.hardware in devices:
            name = name.replace(f" on {point.hardware}", f"[{devices.index(point.hardware) + 1}]")
        line = ["all" if cell.reducer == "none" else str(cell.components), name]
        line += [words.duration(cell.seconds), words.duration(cell.stage_seconds("fit"))]
        if group.labelled:
            line.append(words.duration(cell.stage_seconds("train")))
            line += [words.score(cell.accuracy), words.score(cell.macro_f1)]
        else:
            line += [
                words.duration(cell.stage_seconds("transform")),
                words.share(cell.variance_kept),
            ]
        lines.append([*line, cell.status.removesuffix("_target") + " *" * (point in front)])
    table(out, [*header, "status"], lines, left=(1, len(header)))
    for number, device in enumerate(devices, 1):
        say(out, f"[{number}] {device}")
