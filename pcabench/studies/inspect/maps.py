"""Pictures of the reduced space, each with a measure of how far to trust it."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import pairwise_distances

from pcabench.errors import UnavailableError
from pcabench.methods import views
from pcabench.runtime.arrays import HostArray
from pcabench.selection.neighbours import NEIGHBOURS
from pcabench.studies.inspect.records import Map, Maps, Neighbourhood
from pcabench.studies.inspect.space import Space, floats

MOST_SHOWN = 2_000
_FILLED_TO = 400
_LEAST_UNFOLDED = 10


def shown_rows(space: Space) -> tuple[HostArray, int]:
    """The rows of the maps, and how many of them, the first, are held out."""
    held = space.some(space.held_out, MOST_SHOWN)
    filling = space.some(space.training, max(_FILLED_TO - len(held), 0))
    return np.concatenate([held, filling]), len(held)


class _Neighbours:
    def __init__(self, space: Space, rows: HostArray, held: int) -> None:
        self._held, self.count = held, int(np.clip(len(rows) // 6, 1, NEIGHBOURS))
        self.codes = None if space.data.codes is None else space.data.codes[rows]
        self._distances = self._from_held_out(space.original(rows))
        self.original = self._nearest(self._distances)
        # A row as near as the last neighbour counts too, so that ties cannot lower the share.
        reach = np.take_along_axis(self._distances, self.original, axis=1).max(axis=1)
        self._reach = reach[:, None] + 1e-6

    def _from_held_out(self, points: HostArray) -> HostArray:
        distances = pairwise_distances(points[: self._held].astype(np.float64), points)
        np.fill_diagonal(distances, np.inf)  # no row is its own neighbour
        return distances

    def _nearest(self, distances: HostArray) -> HostArray:
        return np.argpartition(distances, self.count - 1, axis=1)[:, : self.count]

    def among(self, points: HostArray) -> Neighbourhood:
        return self.judge(self._nearest(self._from_held_out(points)))

    def by_chance(self) -> Neighbourhood:
        """Every other row as a neighbour gives the mean of all random choices."""
        others = np.arange(self._distances.shape[1] - 1)
        return self.judge(others + (others >= np.arange(self._held)[:, None]))

    def judge(self, found: HostArray) -> Neighbourhood:
        kept = float(np.mean(np.take_along_axis(self._distances, found, axis=1) <= self._reach))
        if self.codes is None:
            return Neighbourhood(kept, None)
        same = self.codes[found] == self.codes[: self._held, None]
        return Neighbourhood(kept, float(same.mean()))


def maps(space: Space, missing: dict[str, str], say: Callable[[str], None]) -> Maps:
    """The scatter plots show the leading components even if fewer are kept."""
    rows, held = shown_rows(space)
    neighbours, rank = _Neighbours(space, rows, held), space.fitted.rank
    leading = space.all_scores[rows, : min(3, rank)].astype(np.float64) / space.unit
    drawn = {"2-D": leading[:, :2]}
    if rank >= 3:
        drawn["3-D"] = leading
    else:
        missing["3-D"] = "The 3-D scatter needs three components, and the vectors span fewer."
    for name, unfold in (("t-SNE", views.tsne), ("UMAP", views.umap)):
        say(f"Drawing {name}" + ", which compiles itself on its first use" * (name == "UMAP"))
        if len(np.unique(space.points[rows], axis=0)) < _LEAST_UNFOLDED:
            missing[name] = f"{name} needs {_LEAST_UNFOLDED} distinct rows."
            continue
        try:
            drawn[name] = unfold(space.points[rows], space.seed)
        except UnavailableError as error:
            missing[name] = str(error)
    return Maps(
        rows=tuple(space.rows[rows].tolist()),
        held_out=held,
        labels=None if neighbours.codes is None else tuple(neighbours.codes.tolist()),
        neighbours=neighbours.count,
        chance=neighbours.by_chance(),
        original=neighbours.judge(neighbours.original),
        reduced=neighbours.among(space.points[rows]),
        drawn={
            name: Map(
                tuple(map(floats, points * (space.unit if name.endswith("-D") else 1))),
                neighbours.among(points),
            )
            for name, points in drawn.items()
        },
    )
