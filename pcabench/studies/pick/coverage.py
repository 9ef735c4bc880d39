"""What the measurements of a route say of a shape that is not among them."""

import math
from collections.abc import Sequence

from pcabench.backends.protocol import Task
from pcabench.studies.pick.evidence import Observation
from pcabench.studies.pick.shape import Shape


def met_nearby(seen: Sequence[Observation], task: Task, shape: Shape) -> bool:
    """The referee's verdict on the pilot, or else at the nearest shape."""

    def distance(o: Observation) -> tuple[bool, float]:
        sizes = ("rows", "dims", "components")
        logs = (math.log(getattr(o.shape, size) / getattr(shape, size)) for size in sizes)
        return not o.piloted, math.hypot(*logs)

    nearest = min(seen, key=distance)
    half = nearest.train if task == "logistic" else nearest.reduce
    return half is not None and half.met


def beyond(seen: Sequence[Observation], task: Task, shape: Shape) -> list[str]:
    """Each way in which the shape lies outside those that were timed."""
    shapes, found = [o.shape for o in seen if o.seconds], []
    for size in ("classes",) if task == "logistic" else ("rows", "dims", "components"):
        asked, known = getattr(shape, size), [getattr(each, size) for each in shapes]
        if not min(known) <= asked <= max(known):
            side, limit = ("most", max(known)) if asked > max(known) else ("fewest", min(known))
            found.append(f"{asked:,} {size}, where the {side} measured was {limit:,}")
    if task != "logistic":
        values, most = shape.rows * shape.dims, max(each.rows * each.dims for each in shapes)
        if values > most and not found:
            found.append(f"{values:,} values, where the most measured was {most:,}")
        if all(each.dtype != shape.dtype for each in shapes):
            found.append(f"{shape.dtype}, which was not measured")
    return found
