"""What the views of the classifiers show. The first sentence of each is its finding."""

import numpy as np

from pcabench.report.inspect.phrases import by_number, counted, listed, named, percent, points, top
from pcabench.report.sweep.text import METRICS
from pcabench.studies.inspect.records import Explained, HeldOutScores, Inspection

REASONS = {
    "asked": "as asked",
    "surest": "the most confident correct prediction",
    "surest mistake": "the most confident mistake",
    "least sure": "the least confident prediction",
}


def scored(found: Inspection) -> dict[str, HeldOutScores]:
    assert found.network is not None
    assert found.linear is not None
    reduced = counted(found.k, "component")
    return {
        "Network, original vectors": found.network.original,
        f"Network, {reduced}": found.network.reduced,
        f"Logistic regression, {reduced}": found.linear.scores,
        "Majority class": found.network.majority,
    }


def network(found: Inspection) -> list[str]:
    made = found.network
    assert made is not None
    metric, loss = found.sweep.metric, made.loss
    before, after = (getattr(each, metric).value for each in (made.original, made.reduced))
    change = "not significant"
    if loss.low > 0 or loss.high < 0:
        change = f"a significant {'loss' if loss.value > 0 else 'gain'}"
    return [
        f"A small neural network's {METRICS[metric]} goes from {before:.3f} on the original "
        f"vectors to {after:.3f} on the reduced ones, which is {change}.",
        f"The change is {points(-loss.value)}, with a 95% interval from {-100 * loss.high:z.1f} "
        f"to {-100 * loss.low:z.1f}.",
    ]


def linear(found: Inspection) -> list[str]:
    assert found.linear is not None
    sizes = by_number(found.linear.importance)
    if not (total := sum(sizes.values())):
        return ["No component moves the linear model on the held-out rows."]
    half = int(np.searchsorted(np.cumsum([*sizes.values()]), total / 2)) + 1
    first = [*sizes][: min(3, half)]
    lines = [
        f"The linear model relies most on {named(first)}; {half:,} of the "
        f"{counted(found.k, 'component')} give{'s' * (half == 1)} half of all contributions."
    ]
    if first[0] > 3:
        lines.append("The components with the most variance are not the ones that it needs most.")
    return lines


def shap(found: Inspection) -> list[str]:
    assert found.network is not None
    assert found.linear is not None
    by, sizes = "permutation importance", by_number(found.network.reliance)
    if found.shap is not None:
        by, sizes = "SHAP values", by_number(found.shap.importance)
    first = [number for number, size in sizes.items() if size >= max(sizes.values()) / 3][:3]
    lines = [f"By {by}, the network relies most on {named(first)}."]
    if (count := min(10, found.k // 2)) > 1:
        shared = {*[*sizes][:count]} & {*top(found.linear.importance, count)}
        lines.append(f"It shares {len(shared)} of its top {count} with the linear model.")
    return lines


def explained(one: Explained) -> str:
    verdict = "rightly" if one.answer == one.example.label else "wrongly"
    other = "agrees" if one.linear_answer == one.answer else f"says “{one.linear_answer}”"
    text = (
        f"The network {verdict} says “{one.answer}”, with a probability of "
        f"{percent(one.probability)}; the linear model {other}."
    )
    leaders = {
        name: max(by_number(made.values).items(), key=lambda pair: pair[1])
        for name, made in {
            "the linear model": one.exact,
            "SHAP": one.shap,
            "LIME": one.lime,
        }.items()
        if made is not None
    }
    by_component: dict[int, list[str]] = {}
    for name, (number, value) in leaders.items():
        if value > 0:
            by_component.setdefault(number, []).append(name)
    if by_component:
        parts = (f"component {number} by {listed(names)}" for number, names in by_component.items())
        text += f" The largest contribution to that class comes from {', and '.join(parts)}."
    if one.lime is not None and one.lime.fit < 0.5:
        text += " LIME's straight line fits the network poorly here, so trust it less."
    return text + " Both models were trained on this row." * one.trained_on


def dependence(found: Inspection) -> list[str]:
    widest = max(found.dependence, key=lambda one: max(map(np.ptp, one.probabilities.values())))
    name, curve = next(iter(widest.probabilities.items()))
    low, high = min(curve), max(curve)
    if high - low < 0.01:
        return ["None of these components moves a class's mean probability by a point."]
    course = f"goes from {percent(curve[0])} to {percent(curve[-1])}"
    if abs(curve[-1] - curve[0]) < 0.6 * (high - low):
        course = (
            f"rises and falls between {percent(low)} and {percent(high)}, which suggests an "
            "effect that is not linear"
        )
    return [f"As component {widest.component} grows, the mean probability of “{name}” {course}."]
