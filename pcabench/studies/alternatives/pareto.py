"""From validation scores to the Pareto fronts, the significant differences, and the picks."""

from collections.abc import Callable
from dataclasses import replace

from pcabench.selection.significance import PairedTest, Score
from pcabench.studies.alternatives.records import MethodResult, Picks

# With few rows even a large loss is not significant, so a pick must also be this near the best.
_MOST_LOST = 0.01 + 1e-12


def ranked(
    points: list[MethodResult], scores: dict[str, Score], paired_test: PairedTest
) -> tuple[list[MethodResult], Picks | None]:
    """`scores` holds the finished points by name."""
    done = [point for point in points if point.name in scores]
    if all(point.is_baseline for point in done):
        return points, None

    def value(point: MethodResult) -> float:
        return scores[point.name].value

    def compared(point: MethodResult) -> MethodResult:
        own = scores[point.name]
        rival = (
            _neural_baseline(point, done, value) if point.is_neural else _rival(point, classical)
        )
        losses = {other.name: paired_test.loss(own, scores[other.name]) for other in done}
        tied = (
            name
            for name, loss in losses.items()
            if not loss.is_significant() and name != point.name
        )
        return replace(
            point,
            time_front=point.name in by_time,
            bytes_front=point.name in by_bytes,
            loss=losses[best.name].value,
            loss_bound=losses[best.name].bound,
            within_noise_of=tuple(tied),
            rival=rival.name if rival else None,
            gain=value(point) - value(rival) if rival else None,
        )

    classical = [point for point in done if not point.is_neural]
    best = max(done, key=lambda point: (value(point), -(point.bytes or 0)))
    by_time = pareto_front(done, lambda point: point.seconds, value)
    by_bytes = pareto_front(done, lambda point: point.bytes, value)
    points = [compared(point) if point.name in scores else point for point in points]
    near = [p for p in points if p.ties_with(best.name) and (p.loss or 0) <= _MOST_LOST]
    sized = [point for point in near if point.bytes is not None]
    smallest = min(sized, key=lambda point: (point.bytes, -value(point)), default=None)
    fastest = min(near, key=lambda point: point.seconds or 0)
    return points, Picks(best.name, smallest.name if smallest else None, fastest.name)


def pareto_front(
    points: list[MethodResult],
    cost: Callable[[MethodResult], float | None],
    value: Callable[[MethodResult], float],
) -> set[str]:
    """The points that no other matches on both counts while beating them on one."""
    places = {p.name: (spent, -value(p)) for p in points if (spent := cost(p)) is not None}
    return {
        name
        for name, own in places.items()
        if not any(a <= own[0] and b <= own[1] and (a, b) != own for a, b in places.values())
    }


def _neural_baseline(
    point: MethodResult, done: list[MethodResult], value: Callable[[MethodResult], float]
) -> MethodResult | None:
    """What a fine-tuned, distilled or augmented method has to beat."""
    if point.augmentation:
        return next((other for other in done if other.name == point.plain_name), None)
    if point.classifier == "distilled":
        return next(p for p in done if p.is_network and not p.augmentation)
    return max((p for p in done if not p.is_neural and not p.is_baseline), key=value, default=None)


def _rival(point: MethodResult, done: list[MethodResult]) -> MethodResult | None:
    if point.bytes is None or point.is_baseline:
        return None
    wanted: tuple[object, ...] = (point.reducer, point.components, "logistic")
    if point.reducer not in ("none", "pca"):
        wanted = ("pca", int(point.bytes) // 4, point.classifier)
    alike = (other for other in done if other.features == point.features and other is not point)
    return next((p for p in alike if (p.reducer, p.components, p.classifier) == wanted), None)
