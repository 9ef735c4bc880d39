"""What fine-tuning, augmentation and distillation bought, for both the terminal and the page."""

from pcabench.measure.referee.predictions import Estimate
from pcabench.report import words
from pcabench.report.alternatives.text import gain_points
from pcabench.report.sweep.text import METRICS
from pcabench.studies.alternatives.records import Comparison, MethodResult


def brief_time(seconds: float | None) -> str:
    """One row can take less than `words.duration` resolves."""
    return f"{seconds * 1e6:.3g} µs" if seconds and seconds < 9.995e-4 else words.duration(seconds)


def scored_on(found: Comparison) -> str:
    return "test" if found.test_rows else "validation"


def scores(point: MethodResult) -> tuple[Estimate, Estimate]:
    """Accuracy and macro-F1: on the test rows, or without any on the validation rows."""
    if point.test_accuracy and point.test_macro_f1:
        return point.test_accuracy, point.test_macro_f1
    return Estimate(*[point.accuracy or 0] * 3), Estimate(*[point.macro_f1 or 0] * 3)


def _shown(found: Comparison) -> list[MethodResult]:
    """The networks, and of the rest the best of each kind of features, whole and under PCA."""
    best: dict[tuple[str, ...], MethodResult] = {}
    for point in sorted(found.finished, key=found.score):
        if point.reducer in ("none", "pca") and not (point.is_baseline or point.augmentation):
            best[(point.features, point.reducer) if point.bytes else (point.name,)] = point
    order = [point.features for point in found.finished]
    plain = [point for point in found.finished if point in best.values()]
    plain.sort(key=lambda point: (point.is_network, order.index(point.features)))
    return [point for own in plain for point in found.finished if point.plain_name == own.name]


def legend(found: Comparison) -> str:
    return (
        f"Costs, with scores on the {scored_on(found)} rows. Training counts all that it needs: "
        "embedding, augmentation, a teacher. Inference is one row's time in a batch, end to end."
    )


def table(found: Comparison, *, wide: bool) -> tuple[list[str], list[list[str]]]:
    score = words.interval if wide and found.test_rows else words.score
    rows = [
        [
            f"  + {point.augmentation}" if point.augmentation else point.name,
            words.duration(point.train_seconds),
            brief_time(point.inference_seconds),
            words.size(point.model_bytes),
            *map(score, scores(point)),
        ]
        for point in _shown(found)
    ]
    return ["method", "training", "inference", "model", "accuracy", "macro-F1"], rows


def saved(found: Comparison) -> list[str]:
    return [f"Saved as {point.saved}: {point.name}." for point in found.finished if point.saved]


def verdicts(found: Comparison) -> list[str]:
    """A sentence for each network, and one for each augmentation."""
    rivalled = [point for point in found.finished if point.is_neural and point.rival]
    lines = [_network(found, point) for point in rivalled if not point.augmentation]
    for mix in dict.fromkeys(point.augmentation for point in rivalled if point.augmentation):
        points = [point for point in rivalled if point.augmentation == mix]
        gains = sorted(map(gain_points, points), key=float)
        significant = [
            f"{p.plain_name} ({gain_points(p)})" for p in points if not p.ties_with(p.rival)
        ]
        lines.append(
            f"With {mix}, validation {METRICS[found.metric]} changes by "
            f"{' to '.join(dict.fromkeys((gains[0], gains[-1])))} points, which is "
            + (
                f"significant for {'; '.join(significant)}."
                if significant
                else "not significant for any method."
            )
        )
    return lines


def _network(found: Comparison, point: MethodResult) -> str:
    rival = found.point(point.rival)
    significance = "not significant" if point.ties_with(rival.name) else "significant"
    gain = f"{gain_points(point)} points of validation {METRICS[found.metric]}, {significance}"
    own, other = scores(point)[1].value, scores(rival)[1].value
    if point.classifier == "fine-tuned":
        return (
            f"Fine-tuning against the best classical method ({rival.name}): {gain}; "
            f"{words.duration(point.train_seconds)} of training against "
            f"{words.duration(rival.train_seconds)}."
        )
    assert rival.inference_seconds
    assert point.inference_seconds
    kept = words.share(own / other if other else None)
    return (
        f"The model {point.name} has {kept} of its teacher's macro-F1 on the {scored_on(found)} "
        f"rows ({gain}), at {words.times(rival.inference_seconds / point.inference_seconds)} its "
        "inference speed."
    )
