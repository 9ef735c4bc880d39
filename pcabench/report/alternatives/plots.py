"""The figures of a comparison: a score against time and against bytes."""

import re
import textwrap
from collections.abc import Callable
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pcabench.report import words
from pcabench.report.alternatives import neural, text
from pcabench.report.page import COLOURS, label_log_axis
from pcabench.report.sweep.text import METRICS
from pcabench.studies.alternatives.records import Comparison, MethodResult

_WIDTH = 9.6
_MARKERS = "os^DPXv*<>"
_AXES = {"seconds": "time to train and predict (log scale)", "bytes": "bytes a vector (log scale)"}


def _series(point: MethodResult) -> str:
    """Its name without the count and the classifier; a whole pipeline has neither."""
    return re.sub(r" k=\d+$", "", point.plain_name.removesuffix(f", {point.classifier}"))


class _Styles:
    """A colour for each way to make the vectors, and a marker for each classifier."""

    def __init__(self, found: Comparison) -> None:
        self.points = [point for point in found.finished if point.classifier != "majority"]
        series = dict.fromkeys(map(_series, self.points))
        self._colours = dict(zip(series, cycle(COLOURS)))
        kinds = dict.fromkeys(p.classifier for p in self.points if _series(p) != p.plain_name)
        self._markers = dict(zip(kinds, cycle(_MARKERS)))

    def of(self, point: MethodResult) -> dict[str, Any]:
        marker = self._markers.get(point.classifier, "o")
        fill = "none" if point.augmentation else "full"
        return {"color": self._colours[_series(point)], "marker": marker, "fillstyle": fill}

    def add_legend(
        self, figure: Figure, more: list[Any], place: Any = "outside right upper", columns: int = 1
    ) -> None:
        keys = [Line2D([], [], color=c, marker="o", label=n) for n, c in self._colours.items()]
        grey: dict[str, Any] = {"color": "#555555", "linestyle": ""}
        if len(self._markers) > 1:
            keys += [Line2D([], [], marker=m, label=n, **grey) for n, m in self._markers.items()]
        if any(point.augmentation for point in self.points):
            keys.append(Line2D([], [], marker="o", fillstyle="none", label="augmented", **grey))
        keys += more
        labels = [textwrap.fill(str(key.get_label()), 24) for key in keys]
        figure.legend(keys, labels, loc=place, ncols=columns + len(keys) // 27)


def _scatter(
    axes: Axes,
    found: Comparison,
    styles: _Styles,
    cost: str,
    score: Callable[[MethodResult], float],
) -> None:
    """Sizes of one method are joined, and the points of the Pareto front are ringed."""
    lines: dict[tuple[str | None, ...], list[MethodResult]] = {}
    for point in styles.points:
        if getattr(point, cost):
            key = _series(point), point.classifier, point.augmentation
            lines.setdefault(key, []).append(point)
    for line in lines.values():
        line.sort(key=lambda point: point.bytes or 0)
        places = [getattr(point, cost) for point in line], [score(point) for point in line]
        axes.plot(*places, markersize=5.5, linewidth=0.8, alpha=0.9, **styles.of(line[0]))
    on = text.pareto_front(found, cost)
    places = [getattr(point, cost) for point in on], [score(point) for point in on]
    axes.plot(*places, "o", color="black", fillstyle="none", markersize=11, label="Pareto front")
    for point in found.finished:  # it is often so far down that it would flatten the rest
        if point.classifier == "majority" and score(point) > axes.get_ylim()[0]:
            axes.axhline(score(point), color="#888888", linestyle=":", label="majority class")
    axes.set_xlabel(_AXES[cost])
    if lines:
        axes.set_xscale("log")
        label_log_axis(axes.xaxis, words.duration if cost == "seconds" else "{:,g}".format)


def validated(found: Comparison, cost: str) -> Figure:
    """The deciding score on validation rows, with the Pareto front and the ties with the best."""
    figure, styles = Figure((_WIDTH, 5)), _Styles(found)
    axes = figure.subplots()
    _scatter(axes, found, styles, cost, found.score)
    on = text.pareto_front(found, cost)
    places = [getattr(point, cost) for point in on], [found.score(point) for point in on]
    axes.step(*places, where="post", color="black", linewidth=0.8, zorder=1.8)
    assert found.picks is not None
    tied = [found.score(point) for point in found.finished if point.ties_with(found.picks.best)]
    if len(tied) > 1 and found.classes is not None:
        span = min(tied), max(tied)
        axes.axhspan(
            *span, color="#eef5fa", zorder=0, label="not significantly worse than the best"
        )
    axes.set_ylabel(f"{METRICS[found.metric]} on validation rows")
    styles.add_legend(figure, axes.get_legend_handles_labels()[0])
    return figure


def tested(found: Comparison) -> Figure:
    """The same points on the test rows, where the Pareto fronts are still those of validation."""
    figure, styles = Figure((_WIDTH, 4.6)), _Styles(found)
    name = "recall" if found.classes is None else "accuracy"
    panels = figure.subplots(1, 2, sharey=True)
    for axes, cost in zip(panels, _AXES, strict=True):
        _scatter(axes, found, styles, cost, lambda point: getattr(point, f"test_{name}").value)
    panels[0].set_ylabel(f"{METRICS[name]} on test rows")
    styles.add_legend(figure, panels[0].get_legend_handles_labels()[0])
    return figure


def costs(found: Comparison) -> Figure:
    """Macro-F1 against each of the three things that a neural method costs."""
    figure, styles = Figure((_WIDTH, 4.6)), _Styles(found)
    scales = {
        "train_seconds": ("training", words.duration),
        "inference_seconds": ("inference a row", neural.brief_time),
        "model_bytes": ("model size", words.size),
    }
    panels = figure.subplots(1, len(scales), sharey=True)
    for axes, (cost, (title, write)) in zip(panels, scales.items(), strict=True):
        for point in styles.points:
            if spent := getattr(point, cost):
                axes.plot(spent, neural.scores(point)[1].value, alpha=0.9, **styles.of(point))
        axes.set(xlabel=f"{title} (log scale)", xscale="log")
        label_log_axis(axes.xaxis, write)
    panels[0].set_ylabel(f"macro-F1 on {neural.scored_on(found)} rows")
    styles.add_legend(figure, [], "outside lower center", columns=3)
    return figure
