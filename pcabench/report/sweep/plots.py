"""The figures of a sweep. Each marks the saved count."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from pcabench.report.page import COLOURS, label_log_axis
from pcabench.report.sweep.text import METRICS
from pcabench.studies.sweep.records import Row, Sweep, Timings

_WIDTH = 9.6
_ON_WHITE: dict[str, Any] = {"frameon": True, "framealpha": 1, "edgecolor": "none"}
_BLUE, _ORANGE, _GREEN, _GREY = *COLOURS[:3], COLOURS[-1]


def _against_k(axes: Axes, found: Sweep, title: str) -> None:
    widest = found.table[-1].k
    first = axes.dataLim.xmin
    base = 2 if widest <= 100 * first else 4
    crowded = widest * (first / widest) ** 0.11  # from here on, a label would touch the last one
    ticks = [base**n for n in range(20) if first <= base**n < crowded]
    axes.set_xscale("log")
    axes.set_xticks([*ticks, widest], [f"{k:,}" for k in (*ticks, widest)])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("components (log scale)")
    axes.set_title(title, loc="left")
    if (k := found.k_saved) < found.dims:
        axes.axvline(k, color="black", linewidth=1, label=f"k = {k}")


def _curve(
    axes: Axes, rows: tuple[Row, ...], values: list[Any], colour: str, label: str = ""
) -> None:
    axes.plot([row.k for row in rows], values, "o-", color=colour, markersize=4, label=label)


def quality(found: Sweep) -> Figure:
    """The scores, and beside them the loss that decides, close up."""
    figure = Figure((_WIDTH, 4.2))
    left, right = figure.subplots(1, 2)
    curves = {"recall": (_BLUE, "recall@10")}
    if found.classes is not None:
        curves = {
            "train_accuracy": ("#b0b0b0", "training accuracy"),
            "accuracy": (_BLUE, "validation accuracy"),
            "macro_f1": (_ORANGE, "validation macro-F1"),
        }
    for name, look in curves.items():
        _curve(left, found.table, [getattr(row, name) for row in found.table], *look)
    _against_k(left, found, "Score")
    left.legend(loc="best", **_ON_WHITE)

    # The close-up starts where the loss is still several tolerances.
    span = 100 * max(5 * found.tolerance if found.classes else 2 * found.tolerance, 0.03)
    near = next((i for i, row in enumerate(found.table) if 100 * row.loss < span), 0)
    rows = found.table[max(min(near - 1, len(found.table) - 3), 0) :]
    counts, losses = [row.k for row in rows], [100 * row.loss for row in rows]
    colour = curves[found.metric][0]
    _curve(right, rows, losses, colour, "estimate")
    bounds = [100 * row.loss_bound for row in rows]
    right.fill_between(counts, losses, bounds, color=colour, alpha=0.2, label="to the 95% bound")
    _against_k(right, found, f"Loss against full width, in points of {METRICS[found.metric]}")
    for k, (name, dashes) in {found.k: ("likely", ":"), found.k_safe: ("proven", "-.")}.items():
        if k not in (found.k_saved, found.dims):
            right.axvline(k, color="black", linestyle=dashes, label=f"{name}: k = {k}")
    right.axhline(100 * found.tolerance, color=_GREEN, linestyle="--", label="tolerance")
    right.legend(loc="upper right", **_ON_WHITE)
    return figure


def variance(found: Sweep) -> Figure:
    figure, shape = Figure((_WIDTH, 3.8)), found.spectrum
    scree, kept = figure.subplots(1, 2)
    counts = range(1, len(shape.variances) + 1)
    scree.plot(counts, shape.variances, color=_BLUE, marker="." if len(counts) < 40 else "")
    if shape.elbow is not None and shape.elbow <= len(counts):
        at = shape.elbow, shape.variances[shape.elbow - 1]
        scree.plot(*at, "o", color=_ORANGE, label=f"elbow = {shape.elbow}")
    scree.set_ylim(0)
    _against_k(scree, found, "Scree plot: the variance of each component")
    if lengths := found.text_lengths:
        scree.axvline(max(lengths.mean, 1), color=_GREY, linestyle=":", label="mean words a text")

    reached = np.cumsum(shape.variances) / shape.total_variance
    kept.plot(counts, reached, color="#b0b0b0", label="training rows")
    held = shape.held_out_kept
    kept.plot(range(1, len(held) + 1), held, color=_BLUE, label="validation rows")
    kept.set_ylim(0, 1.02)
    kept.yaxis.set_major_formatter(PercentFormatter(1))
    _against_k(kept, found, "Cumulative variance")
    for axes, corner in ((scree, "upper right"), (kept, "upper left")):
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc=corner, **_ON_WHITE)
    return figure


def costs(found: Sweep, timings: Timings) -> Figure:
    figure = Figure((_WIDTH, 3.8))
    error, other = figure.subplots(1, 2)
    _curve(error, found.table, [row.rmse for row in found.table], _BLUE)
    error.set_ylim(0)
    _against_k(error, found, "Reconstruction RMSE on validation rows")
    if timings.train_seconds:
        _curve(other, found.table, list(timings.train_seconds.values()), _BLUE)
        other.set_yscale("log")
        label_log_axis(other.yaxis)
        _against_k(other, found, "Training time of one fit from scratch")
    else:
        _curve(other, found.table, [row.bytes for row in found.table], _BLUE)
        other.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        _against_k(other, found, "Bytes a vector")
    return figure
