"""The figures of a run. A colour is a series; solid is tuned and dashed is as shipped."""

from collections.abc import Callable, Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from pcabench.measure.clock import STAGES, TRANSFERS
from pcabench.measure.records import Cell
from pcabench.report import run_text, words
from pcabench.report.page import COLOURS, label_log_axis
from pcabench.studies.summary import Comparison, Point, SpeedUp, quality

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


def _legend(figure: Figure, group: Comparison, points: list[Point], *more: Line2D) -> None:
    shown = {point.series for point in points}
    handles: list[Any] = [
        Patch(color=c, label=name) for name, c in _colours(group).items() if name in shown
    ]
    for settings in sorted({point.cell.settings for point in points}):
        handles.append(Line2D([], [], marker="o", label=settings, **_look("#555555", settings)))
    marks = {
        "no reduction": ("s", any(point.cell.reducer == "none" for point in points)),
        "missed the quality target": ("X", any(p.cell.status == "missed_target" for p in points)),
    }
    for label, (shape, present) in marks.items():
        if present:
            handles.append(Line2D([], [], marker=shape, color="#555555", linestyle="", label=label))
    columns = 2 if max(map(len, shown)) > 24 else 5
    figure.legend(handles=[*handles, *more], loc="outside lower center", ncols=columns)


def _count_axis(axes: Axes, values: list[int], label: str) -> None:
    axes.set_xscale("log")
    axes.set_xticks(values, [f"{value:,}" for value in values])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)


def quality_against_time(group: Comparison, rows: int) -> Figure:
    figure = Figure((_WIDTH, 5.4))
    axes = figure.subplots()
    points = [point for point in group.finished if point.cell.rows == rows]
    _draw(axes, group, points, lambda cell: cell.seconds, quality)
    axes.set_xscale("log")
    axes.margins(0.09, 0.08)
    for problem in dict.fromkeys(point.problem for point in points):
        cell = min((p.cell for p in points if p.problem == problem), key=lambda c: c.seconds or 0)
        at = cell.seconds or 0, quality(cell)
        if cell.accuracy:
            axes.vlines(at[0], cell.accuracy.low, cell.accuracy.high, color="#999999", linewidth=1)
        # The unreduced cell is often level with the widest reduced one, so its label goes above.
        above = cell.reducer == "none"
        offset = (5, 11) if above else (-8, 5)
        axes.annotate(
            run_text.width(cell),
            at,
            offset,
            textcoords="offset points",
            ha="left" if above else "right",
        )
    front = [point.cell for point in group.front(rows)]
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


def _time_panels(
    group: Comparison, points: list[Point], x: Callable[[Cell], int], label: str
) -> Figure:
    figure = Figure((_WIDTH, 3.9))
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
    points = [p for p in group.finished if p.problem == (like.rows, like.components, like.reducer)]
    points.sort(key=lambda point: -(point.cell.seconds or 0))
    figure = Figure((_WIDTH, 1.2 + 0.34 * len(points)))
    axes = figure.subplots()
    ends = [0.0] * len(points)
    for stage in STAGES:
        widths = [point.cell.stage_seconds(stage) or 0.0 for point in points]
        if any(widths):
            hatch = "////" if stage in TRANSFERS else None
            colour = _STAGE_COLOURS[stage]
            axes.barh(
                range(len(points)),
                widths,
                0.7,
                ends,
                color=colour,
                hatch=hatch,
                label=stage,
                linewidth=0,
            )
            ends = [end + width for end, width in zip(ends, widths, strict=True)]
    for row, (point, end) in enumerate(zip(points, ends, strict=True)):
        moved = sum(point.cell.stage_seconds(stage) or 0 for stage in TRANSFERS)
        text = words.duration(point.cell.seconds) + " (missed the target)" * (
            point.cell.status != "ok"
        )
        text += f", of which transfer {words.duration(moved)}" * (moved > 0.01 * end)
        axes.annotate(text, (end, row), (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(points)), [run_text.name(point) for point in points])
    axes.set_xlim(0, 1.3 * max(ends))
    axes.set_xlabel("seconds")
    axes.grid(axis="y", visible=False)
    figure.legend(loc="outside lower center", ncols=len(STAGES))
    return figure


def speed_ups(group: Comparison, panels: dict[str, list[SpeedUp]]) -> Figure:
    """One row a problem, one panel a title; bars are 95% intervals."""
    pairs = [pair for found in panels.values() for pair in found]
    problems = {
        pair.point.problem: pair.point.cell for pair in sorted(pairs, key=lambda p: p.point.problem)
    }
    place = {problem: -number for number, problem in enumerate(problems)}
    figure, colours = Figure((_WIDTH, 1.5 + 0.26 * len(problems))), _colours(group)
    grid = figure.subplots(1, len(panels), sharey=True, sharex=True, squeeze=False)[0]
    for axes, (title, found) in zip(grid, panels.items(), strict=True):
        for pair in found:
            look, y = (
                _look(colours[pair.point.series], pair.point.cell.settings),
                place[pair.point.problem],
            )
            axes.hlines(y, pair.low or pair.ratio, pair.high or pair.ratio, color=look["color"])
            axes.plot(pair.ratio, y, marker="o", **look)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log")
        axes.set_title(title, loc="left")
    label_log_axis(grid[0].xaxis, "{:g}x".format)
    labels = [f"{cell.rows:,} rows, {run_text.width(cell)}" for cell in problems.values()]
    grid[0].set_yticks(list(place.values()), labels)
    shown = dict.fromkeys(pair.point.series for pair in pairs)
    handles = [Patch(color=colours[series], label=series) for series in shown]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure
