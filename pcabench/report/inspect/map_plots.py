"""Scatter plots of rows, coloured by class or by cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from pcabench.report.inspect.plots import WIDTH, short
from pcabench.report.page import COLOURS
from pcabench.runtime.arrays import HostArray
from pcabench.studies.inspect.records import Clustering, Inspection

# The points are a bitmap within the SVG, which would otherwise take megabytes.
_DPI = 170
_MOST_IN_LEGEND = 10
_MOST_NAMED = 60
# Without their greys, which are for rows in no cluster.
_MANY_COLOURS = [*colormaps["tab10"]([*range(7), 8, 9]), *colormaps["Dark2"](range(7))]


@dataclass(frozen=True)
class _Groups:
    codes: HostArray
    """A position in `names` for each point, or -1 for none."""
    names: tuple[str, ...]

    @property
    def many(self) -> bool:
        return len(self.names) > _MOST_IN_LEGEND

    @property
    def palette(self) -> HostArray:
        colours = to_rgba_array(_MANY_COLOURS if self.many else COLOURS)
        return np.vstack([colours[np.arange(len(self.names)) % len(colours)], [0.8, 0.8, 0.8, 1]])


def _by_cluster(made: Clustering) -> _Groups:
    return _Groups(np.array(made.on_map) - 1, tuple(map(str, range(1, made.clusters + 1))))


def _by_label(found: Inspection) -> _Groups:
    """Without labels, by the clusters of k-means."""
    if found.classes is not None:
        return _Groups(np.array(found.maps.labels), tuple(map(short, found.classes)))
    if found.clusters is None:
        return _Groups(np.zeros(len(found.maps.rows), int), ("row",))
    return _by_cluster(found.clusters.kmeans)


def _points(found: Inspection, name: str) -> HostArray:
    points = np.array(found.maps.drawn[name].points)
    return points if points.shape[1] > 1 else np.pad(points, [(0, 0), (0, 1)])


def _scatter(axes: Any, found: Inspection, name: str, groups: _Groups, title: str = "") -> None:
    points, colours = _points(found, name), groups.palette[groups.codes]
    colours[:, 3] = np.where(np.arange(len(points)) < found.maps.held_out, 0.85, 0.3)
    order = np.random.default_rng(0).permutation(len(points))  # so that no class lies on top
    size = float(np.clip(12_000 / len(points), 8, 28))
    axes.scatter(*points[order].T, c=colours[order], s=size, linewidths=0, rasterized=True)
    axes.set_title(title or name, loc="left")
    if name.endswith("-D"):
        labels = {
            f"{axis}label": f"component {n}" for n, axis in enumerate("xyz"[: int(name[0])], 1)
        }
        axes.set(**labels)
        axes.locator_params(nbins=4)
    else:
        axes.set_axis_off()  # these coordinates mean nothing


def _name_in_place(axes: Any, points: HostArray, groups: _Groups) -> None:
    """Write the largest groups' names where they are densest, while there is room."""
    figure = axes.get_figure()
    taken: list[Bbox] = []
    figure.draw_without_rendering()
    sizes = np.bincount(groups.codes[groups.codes >= 0], minlength=1)
    for code in np.argsort(-sizes, kind="stable")[: min(_MOST_NAMED, np.count_nonzero(sizes))]:
        own = points[groups.codes == code]
        place = own[np.sqrt(np.linalg.norm(own[:, None] - own, axis=2)).sum(axis=1).argmin()]
        colour = 0.75 * groups.palette[code, :3]
        backing = {"facecolor": "white", "alpha": 0.7, "edgecolor": "none", "pad": 0.5}
        text = axes.annotate(
            groups.names[code], place, (0, 6), textcoords="offset points", ha="center", size=7.5
        )
        text.set(color=colour, bbox=backing, in_layout=False)
        box = text.get_window_extent().padded(3)
        if box.count_overlaps(taken) or box.x0 < 0 or box.x1 > figure.bbox.x1:
            text.remove()
        else:
            taken.append(box)


def _legend(figure: Figure, found: Inspection, groups: _Groups) -> None:
    if not groups.many:
        dots = [Line2D([], [], marker="o", linestyle="", color=c) for c in groups.palette[:-1]]
        # matplotlib hides a name that starts with an underscore.
        names = [f" {'cluster ' * (found.classes is None)}{name}" for name in groups.names]
        columns = len(names) if sum(map(len, names)) < 70 else 3
        figure.legend(dots, names, loc="outside lower center", ncols=columns, handletextpad=0)


def scatter(found: Inspection) -> Figure:
    figure, groups = Figure((WIDTH, 4.7), dpi=_DPI), _by_label(found)
    solid = "3-D" in found.maps.drawn
    _scatter(figure.add_subplot(1, 1 + solid, 1), found, "2-D", groups)
    if solid:
        axes: Any = figure.add_subplot(1, 2, 2, projection="3d")
        _scatter(axes, found, "3-D", groups)
        axes.view_init(22, -40)
        axes.set_box_aspect(None, zoom=0.88)
    _legend(figure, found, groups)
    return figure


def nonlinear(found: Inspection, names: list[str]) -> Figure:
    """Many classes need the whole width for their names."""
    groups = _by_label(found)
    grid = (len(names), 1) if groups.many else (1, len(names))
    figure = Figure((WIDTH, 6.2 * len(names) if groups.many else 4.7), dpi=_DPI)
    panels = dict(zip(names, figure.subplots(*grid, squeeze=False).flat, strict=True))
    for name, axes in panels.items():
        _scatter(axes, found, name, groups)
    for name, axes in panels.items() if groups.many else ():
        _name_in_place(axes, _points(found, name), groups)
    _legend(figure, found, groups)
    return figure


def clusters(found: Inspection) -> Figure:
    made = found.clusters
    assert made is not None
    figure = Figure((WIDTH, 3.6), dpi=_DPI)
    curve, *panels = figure.subplots(1, 3, width_ratios=(3, 4, 4))
    counts = [int(count) for count in made.silhouettes]
    curve.plot(counts, [*made.silhouettes.values()], "o-", color=COLOURS[0], markersize=4)
    curve.axvline(made.kmeans.clusters, color="black", linewidth=1)
    curve.set(xlabel="clusters", ylim=(min(0, *made.silhouettes.values()), None))
    curve.locator_params("x", integer=True)
    curve.set_title("Silhouette of k-means", loc="left")
    name = "t-SNE" if "t-SNE" in found.maps.drawn else "2-D"
    methods = {"k-means": _by_cluster(made.kmeans), "DBSCAN": _by_cluster(made.dbscan)}
    for axes, (method, groups) in zip(panels, methods.items(), strict=True):
        _scatter(axes, found, name, groups, f"{method}, on the {name} map")
    for axes, groups in zip(panels, methods.values(), strict=True):
        _name_in_place(axes, _points(found, name), groups)
    return figure
