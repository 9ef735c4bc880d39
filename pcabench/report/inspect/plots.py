"""The curves and bars of an inspection."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pcabench.report.inspect.phrases import by_number
from pcabench.report.page import COLOURS, label_log_axis
from pcabench.report.sweep import plots
from pcabench.studies.inspect.records import Explained, Floats, Inspection

WIDTH = 9.6
_BLUE, _ORANGE = COLOURS[:2]
_LONGEST_NAME = 32


def short(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def variance(found: Inspection) -> Figure:
    return plots.variance(replace(found.sweep, k_saved=found.k, text_lengths=None))


def reconstruction(found: Inspection) -> Figure:
    figure, errors = Figure((WIDTH, 3.2)), found.reconstruction
    curve, spread = figure.subplots(1, 2)
    counts = range(1, len(errors.curve))
    curve.plot(counts, errors.curve[1:], color=_BLUE, marker="." if len(counts) < 40 else "")
    curve.axhline(errors.curve[0], color="grey", linestyle=":", label="the mean alone")
    curve.axvline(found.k, color="black", linewidth=1, label=f"k = {found.k}")
    curve.set(xscale="log", xlabel="components (log scale)", ylim=(0, 1.1 * errors.curve[0] or 1))
    label_log_axis(curve.xaxis, lambda count: f"{count:,.0f}" if count % 1 == 0 else "")
    curve.set_title("RMSE in the original units", loc="left")
    curve.legend(loc="lower left")
    spread.hist(errors.by_row, bins=50, range=(0, 1.02 * max(errors.by_row) or 1), color=_BLUE)
    spread.set(xlabel="RMSE of a row", ylabel="rows")
    spread.locator_params("y", integer=True)
    spread.set_title(f"Each held-out row at k = {found.k}", loc="left")
    return figure


def kurtosis(found: Inspection) -> Figure:
    shape = found.kurtosis
    assert shape is not None
    figure = Figure((WIDTH, 3))
    panels = {"Principal components": shape.principal, "After ICA, sorted": shape.independent}
    both = figure.subplots(1, 2, sharey=True)
    for axes, (title, values) in zip(both, panels.items(), strict=True):
        axes.axhspan(-shape.noise, shape.noise, color="#e0e0e0", label="Gaussian, 95%")
        axes.bar(range(1, len(values) + 1), values, color=_BLUE)
        axes.set_xlabel("component")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.set_title(title, loc="left")
    both[0].set_ylabel("excess kurtosis")
    both[1].legend()
    return figure


def _bars(
    axes: Axes, values: Floats | Mapping[str, float], count: int, title: str, unit: str
) -> None:
    """The components with the largest values."""
    shown = dict([*by_number(values).items()][:count])
    colours = [_BLUE if value >= 0 else _ORANGE for value in shown.values()]
    axes.barh(range(len(shown)), [*shown.values()], color=colours)
    axes.set_yticks(range(len(shown)), map(str, shown))
    axes.set(ylim=(max(len(shown), 4) - 0.4, -0.6), xlabel=unit, ylabel="component")
    axes.grid(False, axis="y")
    axes.set_title(title, loc="left")


def linear(found: Inspection) -> Figure:
    assert found.linear is not None
    figure, sizes = Figure((WIDTH, 3.2)), found.linear.importance
    bars, along = figure.subplots(1, 2)
    _bars(bars, sizes, 12, "The most used", "mean size of its contribution to the logit")
    along.vlines(range(1, found.k + 1), 0, sizes, color=_BLUE, linewidth=min(250 / found.k, 12))
    along.set(xlabel="component, from the most variance to the least", ylim=(0, None))
    along.locator_params("x", integer=True, min_n_ticks=1)
    along.set_title("Every component", loc="left")
    return figure


def network(found: Inspection) -> Figure:
    assert found.network is not None
    figure = Figure((WIDTH, 3.2))
    panels = figure.subplots(1, 1 + (found.shap is not None), squeeze=False)[0]
    if found.shap is not None:
        _bars(panels[0], found.shap.importance, 12, "SHAP values", "mean size, in log-odds")
    title = "Permutation importance"
    _bars(panels[-1], found.network.reliance, 12, title, "mean change in log-odds")
    return figure


def explained(one: Explained) -> Figure:
    panels: dict[str, tuple[Floats | Mapping[str, float], str]] = {
        "Linear model, exact": (one.exact.values, "added to the logit")
    }
    if one.shap is not None:
        panels["Network, by SHAP"] = one.shap.values, "added to the log-odds"
    if one.lime is not None:
        title = f"Network, by LIME (R² {one.lime.fit:.2f})"
        panels[title] = one.lime.values, "added to the log-odds"
    figure = Figure((WIDTH, 2.4))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, (values, unit)) in zip(row, panels.items(), strict=True):
        _bars(axes, values, 8, title, unit)
        axes.axvline(0, color="black", linewidth=0.8)
    return figure


def dependence(found: Inspection) -> Figure:
    rows = (len(found.dependence) + 1) // 2
    figure = Figure((WIDTH, 2.7 * rows))
    names = dict.fromkeys(name for one in found.dependence for name in one.probabilities)
    known = found.classes or ()
    colours = dict(zip(known if len(known) <= 10 else names, COLOURS, strict=False))
    highest = max(float(np.max([*one.probabilities.values()])) for one in found.dependence)
    for place, one in enumerate(found.dependence, 1):
        axes = figure.add_subplot(rows, min(2, len(found.dependence)), place)
        for name, curve in one.probabilities.items():
            axes.plot(one.grid, curve, color=colours[name], label=f" {short(name)}")
        axes.set(xlabel=f"component {one.component}", ylim=(0, min(1.3 * highest, 1.02)))
        axes.set_ylabel("mean probability")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(fontsize=8)
    return figure
