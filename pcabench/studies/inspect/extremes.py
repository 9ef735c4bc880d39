"""What lies at the two ends of a component, which is how a reader learns what it means."""

from collections.abc import Iterable

import numpy as np
from scipy.stats import spearmanr

from pcabench.runtime.arrays import HostArray
from pcabench.studies.inspect.records import Component, End
from pcabench.studies.inspect.space import Space, top_indices

LEADING = 5
_EXAMPLES = 3
_COLUMNS = 6


def components(space: Space, used: Iterable[int]) -> tuple[Component, ...]:
    """The leading components, and those at the positions `used`."""
    held, data, found = space.held_out, space.data, []
    lengths = None
    if data.texts is not None:
        lengths = np.array([len(str(text).split()) for text in data.texts[held]])
    for at in sorted({*range(min(LEADING, space.k)), *map(int, used)}):
        scores = space.points[held, at]
        correlation = None
        if lengths is not None and np.ptp(lengths) and np.ptp(scores) and len(held) > 2:
            correlation = float(spearmanr(scores, lengths).statistic)
        between = None if data.codes is None else _between_classes(scores, data.codes[held])
        share = float(space.fitted.variances[at] / space.fitted.total_variance)
        ends = _end(space, at, -1), _end(space, at, 1)
        found.append(Component(at + 1, share, between, correlation, *ends))
    return tuple(found)


def _between_classes(scores: HostArray, codes: HostArray) -> float | None:
    """The adjusted R² of the class means, which many classes cannot inflate."""
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(scores) or not np.ptp(scores):
        return None
    within = np.sum(np.square(scores - (np.bincount(codes, scores) / sizes)[codes]))
    return max(float(1 - within / (len(scores) - len(sizes)) / scores.var(ddof=1)), 0.0)


def _end(space: Space, at: int, sign: int) -> End:
    scores, weights, label = sign * space.points[:, at], sign * space.fitted.axes[at], None
    if (codes := space.data.codes) is not None:
        label = space.class_name(int(np.argmax(np.bincount(codes, scores) / np.bincount(codes))))
    rows = space.distinct(top_indices(scores, len(scores)), _EXAMPLES)
    floor = 0.1 * np.abs(weights).max()
    heaviest = [column for column in top_indices(weights, _COLUMNS) if weights[column] > floor]
    names = (str(column) if space.terms is None else space.terms[column] for column in heaviest)
    return End(tuple(map(space.example, rows)), label, tuple(names))
