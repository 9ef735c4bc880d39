"""k-means and DBSCAN: fitted and tuned on training rows without labels, scored on held-out rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.cluster import DBSCAN, KMeans

from pcabench.runtime.arrays import HostArray
from pcabench.studies.inspect.maps import shown_rows
from pcabench.studies.inspect.records import Cluster, Clustering, Clusters
from pcabench.studies.inspect.space import Space, top_indices

LEAST_FOR_CLUSTERS = 6
_MOST_ROWS = 3_000
_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 96)
_MOST_CLUSTERS = 300
_DESCRIBED = 8
# The radii that DBSCAN tries make these shares of the rows core rows.
_CORE_SHARES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.995)
_ROUNDING = 1e-6

Assign = Callable[[HostArray], HostArray]
"""Each point's cluster, or -1."""


def clusters(space: Space) -> Clusters:
    fitting, scoring = (space.some(rows, _MOST_ROWS) for rows in (space.training, space.held_out))
    points, held = space.points[fitting], space.points[scoring]
    distances = metrics.pairwise_distances(points)
    most = min(max(len(fitting) // 3, 2), len(np.unique(points, axis=0)), _MOST_CLUSTERS)
    classes = 0 if space.data.codes is None else len(np.unique(space.data.codes[fitting]))
    counts = [count for count in _COUNTS if count <= max(most, 2)]
    fitted = {count: _kmeans(points, count, space.seed) for count in counts}
    silhouettes = {n: _silhouette(distances, model.labels_) or 0.0 for n, model in fitted.items()}
    best = max(counts, key=silhouettes.__getitem__)

    as_classes = as_classes_original = None
    if 2 <= classes <= most:
        as_classes, as_classes_original = (
            _scored(space, scoring, new, _kmeans(old, classes, space.seed).predict(new), classes)
            for old, new in ((points, held), (space.original(fitting), space.original(scoring)))
        )
    least = int(np.clip(len(fitting) // 20, 3, 10))
    radius, count, assign = _dbscan(points, distances, least)
    return Clusters(
        fitted_rows=len(fitting),
        scored_rows=len(scoring),
        silhouettes={str(count): value for count, value in silhouettes.items()},
        kmeans=_described(space, scoring, fitted[best].predict, best),
        dbscan=_described(space, scoring, assign, count),
        radius=radius * space.unit,
        least_neighbours=least,
        as_classes=as_classes,
        as_classes_original=as_classes_original,
    )


def _kmeans(points: HostArray, count: int, seed: int) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        return KMeans(count, n_init=3, random_state=seed).fit(points)


def _dbscan(points: HostArray, distances: HostArray, least: int) -> tuple[float, int, Assign]:
    """The radius whose clusters have the best silhouette, times the share of rows that they hold.

    A new row joins the nearest core row within the radius, as DBSCAN's own border rows do.
    """
    reach = np.partition(distances, least - 1, axis=1)[:, least - 1]
    radii = np.unique(np.quantile(reach, _CORE_SHARES)) + _ROUNDING

    def merit(model: Any) -> tuple[float, float]:
        silhouette, share = _silhouette(distances, model.labels_), np.mean(model.labels_ >= 0)
        return -1 if silhouette is None else silhouette * share, share

    tried = (DBSCAN(r, min_samples=least, metric="precomputed").fit(distances) for r in radii)
    model = max(tried, key=merit)
    cores = model.core_sample_indices_

    def assign(new: HostArray) -> HostArray:
        nearest, distance = metrics.pairwise_distances_argmin_min(new, points[cores])
        return np.where(distance <= model.eps, model.labels_[cores[nearest]], -1)

    return float(model.eps), int(model.labels_.max()) + 1, assign


def _silhouette(distances: HostArray, found: HostArray) -> float | None:
    inside = np.flatnonzero(found >= 0)
    if not 2 <= len(np.unique(found[inside])) < len(inside):
        return None
    among = distances if len(inside) == len(found) else distances[np.ix_(inside, inside)]
    return float(metrics.silhouette_score(among, found[inside], metric="precomputed"))


def _scored(
    space: Space, rows: HostArray, points: HostArray, found: HostArray, count: int
) -> Clustering:
    """For the agreement with the labels, the rows in no cluster count as one more."""
    rand = information = None
    if space.data.codes is not None and len(np.unique(y_true := space.data.codes[rows])) > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            rand = float(metrics.adjusted_rand_score(y_true, found))
            information = float(metrics.adjusted_mutual_info_score(y_true, found))
    silhouette = _silhouette(metrics.pairwise_distances(points), found)
    return Clustering(count, silhouette, float(np.mean(found < 0)), rand, information)


def _described(space: Space, rows: HostArray, assign: Assign, count: int) -> Clustering:
    found = assign(space.points[rows])
    sizes = np.bincount(found[found >= 0], minlength=count)
    order = top_indices(sizes, count)
    numbers = np.append(np.argsort(order) + 1, 0)  # the last is for -1
    largest = []
    for cluster in order[: min(_DESCRIBED, np.count_nonzero(sizes))]:
        members, label, purity = rows[found == cluster], None, None
        if space.data.codes is not None:
            votes = np.bincount(space.data.codes[members])
            label, purity = space.class_name(int(votes.argmax())), float(votes.max() / len(members))
        own = space.points[members]
        central = space.example(members[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()])
        share = len(members) / len(rows)
        largest.append(Cluster(int(numbers[cluster]), share, label, purity, central))
    return replace(
        _scored(space, rows, space.points[rows], found, count),
        on_map=tuple(numbers[assign(space.points[shown_rows(space)[0]])].tolist()),
        largest=tuple(largest),
    )
