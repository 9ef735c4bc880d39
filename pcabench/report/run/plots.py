"""The figures of a run. A colour is a series; solid is tuned and dashed is default settings."""

import math
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from pcabench.measure.clock import STAGES, TRANSFERS
from pcabench.measure.records import Cell
from pcabench.report import words
from pcabench.report.page import COLOURS, label_log_axis
from pcabench.report.run import text as run_text
from pcabench.studies.run.summary import Comparison, Point, SpeedUp, quality

_WIDTH = 9.6
_STAGE_COLOURS = dict(
    zip(STAGES, ("#d55e00", "#264653", "#8ab4c2", "#e9c46a", "#9c8430", "#f4a582"), strict=True)
)


def _colours(group: Comparison) -> dict[str, str]:
    names = dict.fromkeys(point.series for point in group.points if point.cell.samples)
    return {name: COLOURS[number % len(COLOURS)] for number, name in enumerate(names)}


def _look(colour: str, settings: str) -> dict[str, Any]:
    tuned = settings == "tuned"
    face = colour if tuned else "white"
    return {
        "color": colour,
        "linestyle": "-" if tuned else "--",
        "markerfacecolor": face,
        "linewidth": 1.3,
    }


def _lines(group: Comparison, points: list[Point]) -> Iterator[tuple[list[Cell], dict[str, Any]]]:
    colours = _colours(group)
    for series, settings in dict.fromkeys((p.series, p.cell.settings) for p in points):
        cells = [p.cell for p in points if (p.series, p.cell.settings) == (series, settings)]
        cells.sort(key=lambda cell: (cell.rows, cell.components, cell.reducer == "none"))
        yield cells, _look(colours[series], settings)


def _draw(
    axes: Axes,
    group: Comparison,
    points: list[Point],
    x: Callable[[Cell], Any],
    y: Callable[[Cell], Any],
) -> None:
    for cells, look in _lines(group, points):
        axes.plot([x(cell) for cell in cells], [y(cell) for cell in cells], **look)
        for cell in cells:
            shape = (
                "X" if cell.status == "missed_target" else "s" if cell.reducer == "none" else "o"
            )
            axes.plot(x(cell), y(cell), marker=shape, markersize=8 if shape == "X" else 5.5, **look)


def _legend(
    figure: Figure, group: Comparison, points: list[Point], *more: Line2D, shapes: bool = True
) -> None:
    shown = {point.series for point in points}
    handles: list[Any] = [
        Patch(color=c, label=name) for name, c in _colours(group).items() if name in shown
    ]
    for settings in sorted({point.cell.settings for point in points}):
        label = run_text.SETTINGS_NAMES[settings]
        handles.append(Line2D([], [], marker="o", label=label, **_look("#555555", settings)))
    marks = {
        "no reduction": ("s", any(point.cell.reducer == "none" for point in points)),
        "missed the quality target": ("X", any(p.cell.status == "missed_target" for p in points)),
    }
    for label, (shape, present) in marks.items():
        if present and shapes:
            handles.append(Line2D([], [], marker=shape, color="#555555", linestyle="", label=label))
    columns = 2 if max(map(len, shown), default=0) > 24 else 6
    handles += more
    figure.legend(handles=handles, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(handles) / columns))


def _count_axis(axes: Axes, values: list[int], label: str) -> None:
    axes.set_xscale("log")
    axes.set_xticks(values, [f"{value:,}" for value in values])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)


def quality_against_time(group: Comparison, rows: int) -> Figure:
    figure = Figure((_WIDTH, 5.0))
    axes = figure.subplots()
    scored = [point for point in group.finished if point.cell.accuracy or not group.labelled]
    points = [point for point in scored if point.cell.rows == rows]
    _draw(axes, group, points, lambda cell: cell.seconds, quality)
    axes.set_xscale("log")
    axes.margins(0.12, 0.1)
    fastest = [
        min((p.cell for p in points if p.problem == problem), key=lambda c: c.seconds or 0)
        for problem in dict.fromkeys(point.problem for point in points)
    ]
    for cell in fastest:
        if score := cell.accuracy:
            axes.vlines(cell.seconds or 0, score.low, score.high, color="#999999", linewidth=1)
        # A single time would leave the axis without a width.
        axes.update_datalim([((cell.seconds or 0) * by, quality(cell)) for by in (0.99, 1.01)])
    _name_widths(axes, fastest)
    front = [point.cell for point in group.pareto_front(rows)]
    band: dict[str, Any] = {
        "color": "#000000",
        "alpha": 0.13,
        "linewidth": 7,
        "label": "Pareto front",
    }
    if front:
        right = axes.get_xlim()[1]
        xs, ys = [cell.seconds or 0 for cell in front], [quality(cell) for cell in front]
        axes.step([*xs, right], [*ys, ys[-1]], where="post", zorder=1, **band)
        axes.set_xlim(right=right)
    label_log_axis(axes.xaxis)
    data = group.runs[0].data
    axes.set_title(f"{data.name}, {rows:,} x {data.dims:,} {data.dtype}", loc="left")
    axes.set_xlabel("wall-clock time, host to host (log scale)")
    axes.set_ylabel(
        "test accuracy (bars: 95% interval)" if group.labelled else "share of variance kept"
    )
    _legend(figure, group, points, Line2D([], [], **band))
    return figure


def _name_widths(axes: Axes, cells: list[Cell]) -> None:
    """Label each cell on its left, where no line runs, moving up to clear the labels before it."""
    axes.autoscale_view()
    placed: list[tuple[float, float]] = []
    for cell in sorted(cells, key=quality):
        at = cell.seconds or 0, quality(cell)
        x, level = axes.transData.transform(at) * 72 / axes.figure.dpi
        y = max([level + 5, *(other + 13 for near, other in placed if abs(near - x) < 65)])
        placed.append((x, y))
        axes.annotate(
            run_text.width(cell),
            at,
            (-7, y - level),
            textcoords="offset points",
            ha="right",
            arrowprops={"arrowstyle": "-", "color": "#999999"} if y > level + 9 else None,
        )


def _time_panels(
    group: Comparison, points: list[Point], x: Callable[[Cell], int], label: str
) -> Figure:
    figure = Figure((_WIDTH, 3.5))
    parts = [None, "fit", "train"] if group.labelled else [None, "fit"]
    for axes, stage in zip(figure.subplots(1, len(parts)), parts, strict=True):

        def seconds(cell: Cell, stage: str | None = stage) -> float | None:
            return cell.seconds if stage is None else cell.stage_seconds(stage)

        timed = [point for point in points if seconds(point.cell)]
        if not timed:
            axes.set_axis_off()
            continue
        _draw(axes, group, timed, x, seconds)
        _count_axis(axes, sorted({x(point.cell) for point in timed}), label)
        axes.set_yscale("log")
        label_log_axis(axes.yaxis)
        axes.set_title(run_text.PART_NAMES[stage or "pipeline"], loc="left")
    _legend(figure, group, points)
    return figure


def time_against_components(group: Comparison, rows: int) -> Figure:
    points = [point for point in group.points if point.cell.rows == rows and point.cell.samples]
    return _time_panels(group, points, lambda cell: cell.components, "components")


def time_against_rows(group: Comparison, like: Cell) -> Figure:
    wanted = like.components, like.reducer
    points = [point for point in group.points if point.problem[1:] == wanted and point.cell.samples]
    return _time_panels(group, points, lambda cell: cell.rows, "training rows")


def stage_breakdown(group: Comparison, like: Cell) -> Figure:
    """Shares, since on one scale of seconds the stages of the fastest cells could not be seen."""
    points = [p for p in group.finished if p.problem == (like.rows, like.components, like.reducer)]
    points.sort(key=lambda point: -(point.cell.seconds or 0))
    figure = Figure((_WIDTH, 1.2 + 0.36 * len(points)))
    axes, places = figure.subplots(), range(len(points))
    seconds = np.array([[p.cell.stage_seconds(stage) or 0 for p in points] for stage in STAGES])
    shares = seconds / seconds.sum(axis=0)
    for stage, widths, ends in zip(STAGES, shares, shares.cumsum(axis=0), strict=True):
        if widths.any():
            hatch, colour = "////" if stage in TRANSFERS else None, _STAGE_COLOURS[stage]
            axes.barh(
                places, widths, 0.7, ends - widths, color=colour, hatch=hatch, label=stage, lw=0
            )
    transfers = seconds[np.isin(STAGES, TRANSFERS)].sum(axis=0)
    for place, point, moved in zip(places, points, transfers, strict=True):
        total = point.cell.seconds or 0
        text = words.duration(total) + " (missed the target)" * (point.cell.status != "ok")
        text += f", of which transfer {words.duration(moved)}" * int(moved > 0.01 * total)
        axes.annotate(text, (1, place), (5, 0), textcoords="offset points", va="center")
    axes.set_yticks(places, [textwrap.fill(run_text.name(point), 42) for point in points])
    axes.set(xlim=(0, 1), ylim=(-0.6, len(points) - 0.4), xlabel="share of the total time")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(visible=False)
    figure.legend(loc="outside lower center", ncols=len(STAGES))
    return figure


def speed_ups(group: Comparison, panels: dict[str, list[SpeedUp]]) -> Figure:
    """One row a problem, one panel a title; bars are 95% intervals."""
    pairs = [pair for found in panels.values() for pair in found]
    problems = {
        pair.point.problem: pair.point.cell for pair in sorted(pairs, key=lambda p: p.point.problem)
    }
    place = {problem: -number for number, problem in enumerate(problems)}
    lanes = list(dict.fromkeys(run_text.name(pair.point) for pair in pairs))
    height = 1.1 + (0.2 + 0.07 * len(lanes)) * len(problems)
    figure, colours = Figure((_WIDTH, height)), _colours(group)
    grid = figure.subplots(1, len(panels), sharey=True, sharex=True, squeeze=False)[0]
    for axes, (title, found) in zip(grid, panels.items(), strict=True):
        for pair in found:
            look = _look(colours[pair.point.series], pair.point.cell.settings)
            lane = (lanes.index(run_text.name(pair.point)) + 0.5) / len(lanes) - 0.5
            y = place[pair.point.problem] - 0.7 * lane
            axes.hlines(y, pair.low or pair.ratio, pair.high or pair.ratio, color=look["color"])
            axes.plot(pair.ratio, y, marker="o", markersize=5, **look)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log")
        axes.set_title(textwrap.fill(title, 90 // len(panels)), loc="left")
    label_log_axis(grid[0].xaxis, "{:g}x".format)
    low, high = grid[0].get_xlim()
    if len(panels) > 1 and high > 50 * low:  # a narrow panel has room for powers of ten only
        grid[0].xaxis.set_major_locator(LogLocator())
    labels = [f"{cell.rows:,} rows, {run_text.width(cell)}" for cell in problems.values()]
    grid[0].set_yticks(list(place.values()), labels)
    grid[0].set_ylim(0.5 - len(problems), 0.5)
    _legend(figure, group, [pair.point for pair in pairs], shapes=False)
    return figure
