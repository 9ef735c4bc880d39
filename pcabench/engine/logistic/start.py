"""A start near the optimum, for one pass over the rows.

The first Newton step is the least-squares fit to the labels. For roughly normal features it
spans the optimum but is far too short, which L-BFGS takes several passes to find out. Solving
the problem within that span, on a sample, finds out at once.
"""

from functools import partial

from pcabench.data.arrays import Array
from pcabench.data.source import ArraySource
from pcabench.engine.logistic.newton import minimise_exactly
from pcabench.engine.logistic.objective import Objective, class_weights
from pcabench.engine.logistic.preconditioner import Geometry, Preconditioner
from pcabench.engine.moments import Frame

_MOST_CLASSES = 10
# The sample should hold this many rows of the rarest class.
_ROWS_A_CLASS = 400
_LEAST_VALUES = 2**22


def informed_start(objective: Objective, geometry: Geometry, start: Array) -> Array:
    """Improve on a `start` that has intercepts only, where that costs less than it saves."""
    source, frame = objective.source, objective.frame
    place, xp, classes = frame.place, frame.place.xp, start.shape[0]
    rows, width = source.shape
    count = int(_ROWS_A_CLASS / max(objective.rarest_share, 1e-9))
    worthwhile = rows * width >= _LEAST_VALUES and count * classes**2 <= rows * width / 64
    if classes > min(_MOST_CLASSES, width // 4) or source.sparse or not worthwhile:
        return start

    here = objective(start, True)
    assert here.curvature is not None
    step = Preconditioner(geometry, here.curvature, objective.penalty, place)(here.gradient)
    # On orthonormal directions the penalty keeps its form.
    span = xp.linalg.qr(step[1:, :-1].T)[0]
    sample = source.sample(count).derive(partial(_onto, frame, span), classes - 1, xp.float64)
    held = sample.whole()
    sample = ArraySource(held.X, held.labels, held.weights)
    weight = float(class_weights(sample, classes).sum())
    if not weight:
        return start
    inner = Objective(sample, Frame(place, xp.float64, None), classes, weight, objective.penalty)
    nothing = xp.concat([place.zeros((classes, classes - 1)), start[:, -1:]], axis=1)
    found = minimise_exactly(inner, nothing, 3e-2, 10).parameters
    return xp.concat([found[:, :-1] @ span.T, found[:, -1:]], axis=1)


def _onto(frame: Frame, span: Array, X: Array) -> Array:
    xp = frame.place.xp
    return xp.astype(frame.enter(X) @ xp.astype(span, frame.dtype), xp.float64)
