"""Pictures of the reduced space, each with a measure of how far to trust it."""

from collections.abc import Callable

import numpy as np

from pcabench.errors import UnavailableError
from pcabench.methods import views
from pcabench.runtime.arrays import HostArray
from pcabench.selection.neighbours import NEIGHBOURS, Recall
from pcabench.studies.inspect.records import Map, Maps, Neighbourhood
from pcabench.studies.inspect.space import Space, floats

MOST_SHOWN = 2_000
_FILLED_TO = 400
_LEAST_EMBEDDED = 10


def shown_rows(space: Space) -> tuple[HostArray, int]:
    """The rows of the maps, and how many of them, the first, are held out."""
    held = space.some(space.held_out, MOST_SHOWN)
    filling = space.some(space.training, max(_FILLED_TO - len(held), 0))
    return np.concatenate([held, filling]), len(held)


def _chance(recall: Recall, codes: HostArray | None, held: int) -> Neighbourhood:
    if codes is None:
        return Neighbourhood(recall.by_chance(), None)
    alike = np.bincount(codes)[codes[:held]] - 1
    return Neighbourhood(recall.by_chance(), float(alike.mean() / (len(codes) - 1)))


def maps(space: Space, missing: dict[str, str], say: Callable[[str], None]) -> Maps:
    """The scatter plots show the leading components even if fewer are kept."""
    rows, held = shown_rows(space)
    count, rank = int(np.clip(len(rows) // 6, 1, NEIGHBOURS)), space.fitted.rank
    codes = None if space.data.codes is None else space.data.codes[rows]
    recall = Recall(space.original(rows), held, count, euclidean=True)

    def neighbourhood(found: HostArray) -> Neighbourhood:
        same = None if codes is None else float(np.mean(codes[found] == codes[:held, None]))
        return Neighbourhood(float(recall.of_found(found).mean()), same)

    leading = space.all_scores[rows, : min(3, rank)].astype(np.float64) / space.unit
    drawn = {"2-D": leading[:, :2]}
    if rank >= 3:
        drawn["3-D"] = leading
    else:
        missing["3-D"] = "The 3-D scatter needs three components, and the vectors span fewer."
    for name, embed in (("t-SNE", views.tsne), ("UMAP", views.umap)):
        say(f"Drawing {name}" + ", which compiles itself on its first use" * (name == "UMAP"))
        if len(np.unique(space.points[rows], axis=0)) < _LEAST_EMBEDDED:
            missing[name] = f"{name} needs {_LEAST_EMBEDDED} distinct rows."
            continue
        try:
            drawn[name] = embed(space.points[rows], space.seed)
        except UnavailableError as error:
            missing[name] = str(error)
    return Maps(
        rows=tuple(space.rows[rows].tolist()),
        held_out=held,
        labels=None if codes is None else tuple(codes.tolist()),
        neighbours=count,
        chance=_chance(recall, codes, held),
        original=neighbourhood(recall.neighbours),
        reduced=neighbourhood(recall.search(space.points[rows])),
        drawn={
            name: Map(
                tuple(map(floats, points * (space.unit if name.endswith("-D") else 1))),
                neighbourhood(recall.search(points.astype(np.float64))),
            )
            for name, points in drawn.items()
        },
    )
