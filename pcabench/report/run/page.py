"""The HTML report of one or more runs."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from pcabench.errors import InputError
from pcabench.io.outputs import check_outputs, write_text
from pcabench.measure.clock import STAGES
from pcabench.measure.records import Run
from pcabench.measure.referee import TARGET
from pcabench.measure.store import Paths, as_paths, read_runs, result_files
from pcabench.report import page
from pcabench.report.run import plots, text
from pcabench.studies.run.summary import TIMED_PARTS, Comparison, SpeedUp, comparisons


def write_report(results: Paths, out: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Merge result files or folders into one self-contained page, and return its path."""
    results = as_paths(results)
    check_outputs(Path(out), inputs=result_files(results), overwrite=overwrite)
    write_text(Path(out), report_html(read_runs(results)))
    return Path(out)


def report_html(runs: list[Run]) -> str:
    groups = comparisons(runs)
    with page.style():
        sections = [_section(group) for group in groups]
    separation = text.separation(groups) if len(groups) > 1 else ""
    return page.render(
        "run.html",
        sections=sections,
        separation=separation,
        text=text,
        target=TARGET,
        stages=STAGES,
    )


def main_chart(runs: list[Run]) -> str:
    """Accuracy against time by itself, as SVG."""
    group, *others = comparisons(runs)
    if others:
        raise InputError(f"{text.separation([group, *others])} Chart them one at a time.")
    if group.main_size is None:
        raise InputError("No configuration finished, so there is nothing to draw.")
    with page.style():
        return page.svg(plots.quality_against_time(group, group.main_size))


def _section(group: Comparison) -> dict[str, Any]:
    rows = group.main_size
    engine = {text.PART_NAMES[part]: group.engine_speed_ups(part) for part in TIMED_PARTS}
    engine = {title: found for title, found in engine.items() if found}
    gpu = group.gpu_speed_ups()
    figures: dict[str, Any] = {}
    focus = None
    if rows is not None:
        # The widest reduction shows every stage at work.
        at_size = [point.cell for point in group.finished if point.cell.rows == rows]
        focus = max(at_size, key=lambda cell: (cell.reducer != "none", cell.components))
        if len({cell.components for cell in at_size}) > 1:
            figures["components"] = plots.time_against_components(group, rows)
        if len(group.sizes) > 1:
            figures["rows"] = plots.time_against_rows(group, focus)
        if focus.samples.keys() & set(STAGES):  # asv times the pipeline as a whole
            figures["stages"] = plots.stage_breakdown(group, focus)
    if engine:
        figures["engine"] = plots.speed_ups(group, engine)
    if gpu:
        panels: dict[str, list[SpeedUp]] = {}
        for pair in gpu:
            panels.setdefault(f"over {pair.against.hardware}", []).append(pair)
        figures["gpu"] = plots.speed_ups(group, panels)
    statuses: dict[str, Counter[str]] = {}
    for point in group.points:
        statuses.setdefault(point.series, Counter())[point.cell.status] += 1
    return {
        "group": group,
        "rows": rows,
        "focus": focus,
        "charts": {n: page.embedded(plots.quality_against_time(group, n)) for n in group.sizes},
        "figures": {key: page.embedded(figure) for key, figure in figures.items()},
        "engine": [pair for found in engine.values() for pair in found],
        "gpu": gpu,
        "statuses": statuses,
        "points": sorted(group.points, key=lambda point: (-point.cell.rows, point.problem)),
    }
