"""A comparison's findings as sentences and table rows, for both the terminal and the page."""

from collections.abc import Callable
from itertools import groupby

from pcabench.report import words
from pcabench.report.sweep.text import METRICS, in_points
from pcabench.studies.alternatives.records import Comparison, MethodResult

_BATCH = 1000


def headline(found: Comparison) -> str:
    if found.picks is None:
        return "No alternative finished."
    if found.learnable is False:
        return "Undecided: no classifier does clearly better than chance."
    if found.classes is None:
        leaders = (f"{p.name} ({size(p)}, {p.recall:.3f})" for p in pareto_front(found, "bytes"))
        return f"The best recall@10 for their size: {'; '.join(leaders)}."
    pick = found.point(found.picks.smallest or found.picks.best)
    if pick.name == found.picks.best:
        return f"Best on validation rows: {_described(found, pick)}."
    return f"Smallest that is not significantly worse than the best: {_described(found, pick)}."


def size(point: MethodResult) -> str:
    return words.MISSING if point.bytes is None else f"{point.bytes:,.0f} B"


def _described(found: Comparison, point: MethodResult) -> str:
    facts = [f"{METRICS[found.metric]} {found.score(point):.3f}"]
    facts += [f"{size(point)} a vector"] * bool(point.bytes)
    return f"{point.name} ({', '.join(facts)}, {words.duration(point.seconds)})"


def reasons(found: Comparison) -> list[str]:
    """The picks, how far they could be behind, and the test rows' word on them."""
    lines = []
    if found.interrupted:
        done, known = len(found.finished), len(found.points)
        lines.append(
            f"The comparison was interrupted: this covers {done} of {known} known methods."
        )
    if found.picks is None or found.classes is None:
        return lines
    if found.learnable is False:
        return [*lines, "Check that the labels are in the order of the rows, or bring more rows."]
    best, fastest = found.point(found.picks.best), found.point(found.picks.fastest)
    pick = found.point(found.picks.smallest or best.name)
    if pick is not best:
        lines.append(
            f"It could be up to {in_points(pick.loss_bound or 0)} behind the best, which is "
            f"{_described(found, best)}."
        )
    tied = [p for p in ordered(found) if p.ties_with(best.name) and not p.is_baseline]
    if (least := next(iter(tied), pick)).bytes != pick.bytes:
        lines.append(
            "Smaller and not significantly worse, but over a point behind: "
            f"{_described(found, least)}. It could lose up to {in_points(least.loss_bound or 0)}."
        )
    elif pick is best and best.bytes:
        lines.append("Every smaller method is significantly worse.")
    quickest = "the same" if fastest is pick else _described(found, fastest)
    lines.append(f"Fastest that is not significantly worse: {quickest}.")
    majority = [point for point in found.finished if point.is_baseline]
    scores = [
        f"{words.score(p.test_accuracy)} and {words.score(p.test_macro_f1)} ({p.name})"
        for p in {p.name: p for p in (pick, best, fastest, *majority)}.values()
    ]
    if found.test_rows:
        lines.append(
            f"Accuracy and macro-F1 on {found.test_rows:,} test rows: {'; '.join(scores)}."
        )
    else:
        lines.append("There are no test rows, so nothing checks these choices.")
    return lines


def pareto_front(found: Comparison, cost: str) -> list[MethodResult]:
    """The points on the Pareto front of "bytes" or of "seconds", cheapest first."""
    on = [p for p in found.finished if (p.bytes_front if cost == "bytes" else p.time_front)]
    return sorted((p for p in on if p.classifier != "majority"), key=lambda p: getattr(p, cost))


def pareto_fronts(found: Comparison) -> list[str]:
    """A step that is not significant is marked, since it may buy nothing."""
    lines = []
    for cost, title in (("seconds", "time"), ("bytes", "bytes")):
        steps, before = [], None
        for point in pareto_front(found, cost):
            spent = size(point) if cost == "bytes" else words.duration(point.seconds)
            steps.append(f"{point.name} ({spent}{', ~' * point.ties_with(before)})")
            before = point.name
        lines += [f"Pareto front by {title}: {'; '.join(steps)}."] * bool(steps)
    if any(", ~)" in line for line in lines):
        lines.append("~ marks a step whose gain over the one before is not significant.")
    return lines


def against_baselines(found: Comparison) -> list[str]:
    """For each baseline, the methods that are better, not significantly different, and worse."""
    lines = []
    for usual in ordered(found):
        verdicts: dict[str, list[str]] = {"better": [], "not significant": [], "worse": []}
        others = [point for point in found.finished if point.rival == usual.name]
        others = [point for point in others if not point.is_neural]
        for point in sorted(others, key=found.score, reverse=True):
            name = point.classifier if point.reducer == usual.reducer else point.reducer
            side = "better" if (point.gain or 0) > 0 else "worse"
            verdicts["not significant" if point.ties_with(usual.name) else side].append(
                f"{name} {gain_points(point)}"
            )
        if others:
            parts = (f"{side}: {', '.join(names)}" for side, names in verdicts.items() if names)
            lines.append(f"Against {usual.name} ({size(usual)}), {'; '.join(parts)}.")
    return lines


def gain_points(point: MethodResult) -> str:
    return words.MISSING if point.gain is None else f"{100 * point.gain:+z.1f}"


def problem(found: Comparison) -> str:
    shape = f"{found.rows:,} x {found.dims:,}" if found.dims else f"{found.rows:,} texts"
    shape += f", of which {found.sampled_rows:,} rows are sampled" * (
        found.sampled_rows < found.rows
    )
    labels = "no labels" if found.classes is None else f"{found.classes} classes"
    folds = f"{found.folds} folds" if found.folds > 1 else "one fold"
    return (
        f"{'Synthetic data' if found.synthetic else found.data}: {shape}, {labels}; "
        f"{found.validation_rows:,} validation rows in {folds}; times are for "
        f"{found.training_rows:,} training rows on {found.hardware}."
    )


def ordered(found: Comparison) -> list[MethodResult]:
    """The finished points by size, the best of each size first."""
    return sorted(found.finished, key=lambda p: (p.bytes is None, p.bytes, -found.score(p)))


def table(
    found: Comparison, *, wide: bool
) -> tuple[list[str], list[tuple[MethodResult, list[str]]]]:
    """The header, and each point with its figures as text. A terminal has room for fewer."""
    best = found.picks.best if found.picks else None
    columns: dict[str, Callable[[MethodResult], str]] = {
        "method": lambda p: p.name,
        "Pareto": lambda p: "T" * p.time_front + "B" * p.bytes_front,
        "bytes": lambda p: size(p).removesuffix(" B"),
    }
    shown = words.interval if wide else words.score
    if found.classes is None:
        columns["recall@10"] = lambda p: f"{p.recall:.3f}"
        tests = {"test": lambda p: shown(p.test_recall)}
    else:
        columns |= {"valid": lambda p: f"{p.accuracy:.3f}", "F1": lambda p: f"{p.macro_f1:.3f}"}
        tests = {"test": lambda p: shown(p.test_accuracy)}
        tests |= {"test F1": lambda p: words.score(p.test_macro_f1)} if wide else {}
    columns["loss"] = lambda p: "~" * p.ties_with(best) + f"{100 * (p.loss or 0):.1f}"
    columns |= tests
    if not wide:
        columns["time"] = lambda p: words.duration(p.seconds)
    else:
        columns |= {
            "training": lambda p: words.duration(p.train_seconds),
            f"inference, {_BATCH:,} rows": lambda p: words.duration(
                p.inference_seconds and _BATCH * p.inference_seconds
            ),
            "model": lambda p: words.size(p.model_bytes),
            "settings": lambda p: p.written_settings,
        }
    rows = [(point, [write(point) for write in columns.values()]) for point in ordered(found)]
    return list(columns), rows


def legend(found: Comparison) -> str:
    which = "Valid and test are accuracies, and F1 is macro-F1 on validation rows. "
    return (
        f"{which * (found.classes is not None)}Loss is in points of {METRICS[found.metric]} "
        "against the best on validation rows, with ~ where a paired test finds it not "
        "significant. T and B mark the Pareto fronts by time and by bytes. The smallest and the "
        "fastest pick must also be at most a point behind the best."
    )


def remarks(found: Comparison) -> list[str]:
    """Whatever did not finish, or finished with something to say."""

    def remark(point: MethodResult) -> str:
        status = "" if point.status == "ok" else f" ({point.status.replace('_', ' ')})"
        return status + (f": {point.detail}" if point.detail else ".")

    odd = sorted((p for p in found.points if p.detail or p.status != "ok"), key=remark)
    return ["; ".join(p.name for p in alike) + text for text, alike in groupby(odd, remark)]
