"""A run's findings as sentences, for both the terminal and the page."""

import math
from collections import Counter
from itertools import combinations

from pcabench.measure.records import Cell, Solve
from pcabench.measure.tuning import OUT_OF_TIME
from pcabench.report import words
from pcabench.studies.run.summary import (
    LEAST_SAMPLES,
    TIMED_PARTS,
    Comparison,
    Point,
    SpeedUp,
    differences,
)

PART_NAMES = {"pipeline": "whole pipeline", "fit": "decomposition", "train": "logistic regression"}
SETTINGS_NAMES = {"shipped": "default", "tuned": "tuned"}
# A machine whose own speed moved by more than this factor was not fit to time on.
_UNSTEADY = 1.25


def width(cell: Cell) -> str:
    return "no reduction" if cell.reducer == "none" else f"k={cell.components}"


def settings(cell: Cell) -> str:
    return SETTINGS_NAMES[cell.settings]


def name(point: Point) -> str:
    return f"{point.series}, {settings(point.cell)}"


def speed_up(found: SpeedUp) -> str:
    if found.low is None or found.high is None:
        return words.times(found.ratio)
    return f"{words.times(found.ratio)} ({words.times(found.low)} to {words.times(found.high)})"


def options(solve: Solve | None) -> str:
    return words.MISSING if solve is None else solve.description


def problem(comparison: Comparison) -> str:
    data, asked = comparison.runs[0].data, comparison.runs[0].settings
    source = f"Synthetic data (seed {data.recipe.get('seed')})" if data.synthetic else data.name
    text = f"{source}: {data.dims:,} dimensions, {data.dtype}, reduced by {asked.reducer.upper()}"
    if asked.C is None:
        return f"{text}. There are no labels, so only the decomposition is timed."
    how = "chosen on validation rows" if asked.C_chosen else "as given"
    test = f"{data.classes} classes, {asked.test_rows:,} test rows"
    return f"{text}; {test}, C={asked.C:.3g} {how}."


def answer(comparison: Comparison) -> list[str]:
    """The findings, the most useful first."""
    rows = comparison.main_size
    best = None if rows is None else comparison.recommended(rows)
    if rows is None or best is None:
        return ["No configuration finished at the quality target, so there is no winner."]
    cell, top = best.cell, comparison.pareto_front(rows)[-1]
    found = f"{name(best)}, {width(cell)}: {words.duration(cell.seconds)}"
    if not comparison.labelled:
        lines = [
            f"Fastest within a point of the most variance kept at {rows:,} rows: {found}, "
            f"keeping {words.share(cell.variance_kept)} of the variance."
        ]
    else:
        lines = [
            f"Fastest within a point of the best accuracy at {rows:,} rows: {found}, "
            f"accuracy {words.score(cell.accuracy)}."
        ]
        if top.problem != best.problem:
            lines.append(
                f"Most accurate: {words.score(top.cell.accuracy)} with {width(top.cell)}, "
                f"in {words.duration(top.cell.seconds)} ({name(top)})."
            )
    return lines + _gpu_lines(comparison, best) + _engine_lines(comparison, best)


def _gpu_lines(comparison: Comparison, best: Point) -> list[str]:
    """One for each pair of devices. Defaults are compared only where nothing was tuned."""
    found = [pair for pair in comparison.gpu_speed_ups() if pair.point.problem == best.problem]
    found = [pair for pair in found if pair.point.cell.settings == "tuned"] or found
    devices: dict[str, list[str]] = {}
    for pair in found:
        heading = (
            f"{pair.point.hardware} against {pair.against.hardware} "
            f"({width(best.cell)}, {settings(pair.point.cell)})"
        )
        devices.setdefault(heading, []).append(
            f"{pair.point.cell.backend} runs at {speed_up(pair)} "
            f"the speed of {pair.against.cell.backend}"
        )
    return [f"{heading}: {'; '.join(clauses)}." for heading, clauses in devices.items()]


def _engine_lines(comparison: Comparison, best: Point) -> list[str]:
    found = [pair for part in TIMED_PARTS for pair in comparison.engine_speed_ups(part)]
    lines = [
        f"With {width(best.cell)}, pcabench's engine ({pair.point.series}, default) runs at "
        f"{speed_up(pair)} the speed of the fastest other library "
        f"({pair.against.cell.backend}, {settings(pair.against.cell)})."
        for pair in found
        if pair.part == "pipeline" and pair.point.problem == best.problem
    ]
    behind = [pair for pair in found if pair.behind]
    if behind:
        worst = min(behind, key=lambda pair: pair.ratio)
        lines.append(
            f"The engine is slower than another library in {len(behind)} of {len(found)} "
            "comparisons. "
            f"At worst, the {PART_NAMES[worst.part]} at {worst.point.cell.rows:,} rows and "
            f"{width(worst.point.cell)} runs at {speed_up(worst)} "
            f"the speed of {name(worst.against)}."
        )
    if close := [pair for pair in found if pair.within_noise]:
        parts = ", ".join(dict.fromkeys(PART_NAMES[pair.part] for pair in close))
        lines.append(
            f"In {len(close)} of {len(found)} comparisons ({parts}), the engine is within noise "
            "of another library."
        )
    return lines


def troubles(comparison: Comparison) -> list[str]:
    """One line for each way in which cells did not end well."""
    counts = Counter(
        (name(point) if cell.status == "missed_target" else point.series, cell.status, detail)
        for point in comparison.points
        if (cell := point.cell).status != "ok"
        for detail in ["" if cell.status == "missed_target" else cell.detail]
    )
    return [
        f"{series}: {count} configuration{'s' * (count != 1)} {status}"
        + (f" ({detail.rstrip('.')})." if detail else " (shown, but cannot win).")
        for (series, status, detail), count in counts.items()
    ]


def notes(comparison: Comparison) -> list[str]:
    found = [note for run in comparison.runs for note in run.notes]
    if any(not run.complete for run in comparison.runs):
        found.append("A run was interrupted, so it is incomplete. Its command resumes it.")
    if any(not run.settings.tune for run in comparison.runs):
        found.append(
            "Tuning was off. Default settings can be several times slower than a library's best."
        )
    if any(run.settings.repeats < LEAST_SAMPLES for run in comparison.runs):
        found.append(f"A speed-up has no interval with fewer than {LEAST_SAMPLES} repeats.")
    cells = [point.cell for point in comparison.points]
    if hurried := sum(map(_tuned_in_haste, cells)):
        found.append(
            f"The time limit cut tuning short in {hurried} of the configurations, so those may be "
            "slower than their backend's best. Raise --timeout."
        )
    drift = math.exp(max((point.drift for point in comparison.points), default=0))
    if drift > _UNSTEADY:
        found.append(
            f"The machine's own speed varied by up to {words.times(drift)} during the run, as "
            "when other work is running. Intervals on speed-ups allow for that."
        )
    return list(dict.fromkeys(found))


def _tuned_in_haste(cell: Cell) -> bool:
    solves = (solve for solve in (cell.decomposition, cell.classifier) if solve)
    return any(trial.outcome == OUT_OF_TIME for solve in solves for trial in solve.trials)


def separation(groups: list[Comparison]) -> str:
    causes = (differences(a.runs[0], b.runs[0]) for a, b in combinations(groups, 2))
    what = " and ".join(dict.fromkeys(cause for found in causes for cause in found))
    return (
        f"These results hold {len(groups)} problems, with different {what}. "
        "They cannot share a curve."
    )
