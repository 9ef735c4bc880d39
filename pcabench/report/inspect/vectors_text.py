"""What the views of the vectors show. The first sentence of each is its finding."""

import numpy as np

from pcabench.report.inspect.phrases import counted, listed, percent
from pcabench.report.sweep import text as sweep_text
from pcabench.studies.inspect.records import Clustering, Component, Inspection

# Kaufman and Rousseeuw's scale for the silhouette.
_STRUCTURE = ((0.7, "distinct"), (0.5, "fairly distinct"), (0.25, "weak"), (-1, "overlapping"))
_AGREEMENT = (
    (0.8, "match"),
    (0.5, "largely follow"),
    (0.15, "partly follow"),
    (-9, "do not follow"),
)


def _word(scale: tuple[tuple[float, str], ...], value: float) -> str:
    return next(word for least, word in scale if value >= least)


def variance(found: Inspection) -> list[str]:
    shape = found.sweep.spectrum
    steps = [f"{p}% takes {shape.needed[p]:,}" for p in ("50", "90") if p in shape.needed]
    if len(steps) < 2:  # of sparse rows only the leading components are found
        held = percent(sum(shape.variances) / shape.total_variance)
        steps.append(f"the first {len(shape.variances):,} hold {held}")
    first = f"The first component holds {percent(found.components[0].variance)}"
    spread = f"{first} of the training rows' variance; {', and '.join(steps)}."
    return [spread, *sweep_text.spectrum(found.sweep)[1:2]]


def reconstruction(found: Inspection) -> list[str]:
    errors = found.reconstruction
    if errors.rmse <= 1e-5 * errors.curve[0]:
        return ["The components reconstruct every held-out row, to within rounding."]
    typical, worst = float(np.median(errors.by_row)), errors.worst_rmse[0]
    spread = f"The median row is off by {typical:.3g} and the worst by {worst:.3g}"
    return [
        f"A reconstructed value is off by {errors.rmse:.3g} in the original units (RMSE), against "
        f"{errors.curve[0]:.3g} if every row were replaced by the mean.",
        f"{spread}, so some rows are described far worse than the rest."
        if worst > 3 * typical
        else f"{spread}, so no row is described far worse than the rest.",
    ]


def kurtosis(found: Inspection) -> list[str]:
    shape = found.kurtosis
    assert shape is not None
    count = len(shape.principal)
    before, after = (float(np.mean(np.abs(k))) for k in (shape.principal, shape.independent))
    # Chance alone takes the furthest of many components to about twice the noise of one.
    if np.abs([*shape.principal, *shape.independent]).max() < 2 * shape.noise:
        meaning = "The components cannot be told from Gaussian ones, so ICA has nothing to find"
    elif after > 1.25 * before + shape.noise / np.sqrt(count):
        meaning = "ICA finds directions that are further from Gaussian than PCA's"
    else:
        meaning = "ICA finds little that is further from Gaussian than PCA's own components"
    return [
        f"{meaning}: the mean size of the excess kurtosis goes from {before:.2f} to {after:.2f}.",
        f"That is over the first {counted(count, 'component')}. A Gaussian has 0, heavy tails or "
        "a rare trait give more, and two humps give less. ICA rotates the same space, so it can "
        "make the axes easier to name, but it keeps no more information.",
    ]


def neighbours(found: Inspection) -> list[str]:
    maps = found.maps
    lines = [
        f"The reduced space keeps {percent(maps.reduced.kept)} of each row's "
        f"{counted(maps.neighbours, 'nearest neighbour')}, among {len(maps.rows):,} rows."
    ]
    shares = [each.same_label for each in (maps.reduced, maps.original, maps.chance)]
    if None not in shares:
        reduced, original, chance = (percent(share or 0) for share in shares)
        lines.append(
            f"Of those neighbours, {reduced} have the row's label: {original} before reduction, "
            f"and {chance} by chance."
        )
    return lines


def one_map(found: Inspection, name: str) -> str:
    maps, near = found.maps, found.maps.drawn[name].neighbourhood
    text = f"{name} keeps {percent(near.kept)} of the neighbours"
    if name.endswith("-D"):
        shape = found.sweep.spectrum
        held = sum(shape.variances[: int(name[0])]) / shape.total_variance
        text = f"The {name} scatter shows {percent(held)} of the variance and{text[len(name) :]}"
    if near.same_label is None:
        return f"{text}."
    chance, whole = maps.chance.same_label or 0, maps.original.same_label or 0
    above = (near.same_label - chance) / max(1 - chance, 1e-9)
    steps = (
        (0.85, "lie apart"),
        (0.5, "mostly lie apart"),
        (0.1, "overlap"),
        (-np.inf, "are mixed"),
    )
    flatter = ", more than they do in the vectors" * (
        above < 0.85 and near.same_label < whole - 0.1
    )
    return (
        f"{text}. {percent(near.same_label)} of a point's neighbours have its label: the classes "
        f"{_word(steps, above)}{flatter * (above < 0.5)}."
    )


def _clustering(method: str, found: Clustering) -> str:
    text = f"{method} finds {counted(found.clusters, 'cluster')}"
    if found.silhouette is not None:
        kind = _word(_STRUCTURE, found.silhouette)
        text = (
            f"{method} finds {found.clusters} {kind} clusters (silhouette {found.silhouette:.2f})"
        )
    if found.unclustered:
        text += f" and leaves {percent(found.unclustered)} of the rows out"
    if (agreement := found.adjusted_mutual_information) is None or found.clusters < 2:
        return f"{text}."
    return f"{text}. They {_word(_AGREEMENT, agreement)} the labels (AMI {agreement:z.2f})."


def clusters(found: Inspection) -> list[str]:
    made = found.clusters
    assert made is not None
    lines = [_clustering("k-means", made.kmeans), _clustering("DBSCAN", made.dbscan)]
    if made.kmeans.clusters == int([*made.silhouettes][-1]) > 2:
        lines.append("The best count for k-means is the largest tried, so there may be more.")
    if made.as_classes and made.as_classes_original:
        after, before = (
            each.adjusted_mutual_information for each in (made.as_classes, made.as_classes_original)
        )
        if after is not None and before is not None:
            lines.append(
                f"Asked for as many clusters as there are classes, k-means reaches an AMI of "
                f"{after:z.2f}, against {before:z.2f} on the original vectors."
            )
    return lines


def ends(found: Inspection) -> list[str]:
    best = max(found.components, key=lambda each: each.between_classes or 0)
    lengthy = max(found.components, key=lambda each: abs(each.length_correlation or 0))
    lines = []
    if best.between_classes is not None:
        lines.append(
            f"Of the components below, number {best.number} follows the labels most: they "
            f"explain {percent(best.between_classes)} of its variance."
            if best.between_classes >= 0.05
            else "None of the components below follows the labels by itself."
        )
    if abs(correlation := lengthy.length_correlation or 0) >= 0.4:
        lines.append(
            f"Component {lengthy.number} goes with the length of the text (rank correlation "
            f"{correlation:.2f})."
        )
    held = percent(sum(each.variance for each in found.components))
    return [*lines, f"Together the components below hold {held} of the variance."]


def component(found: Inspection, one: Component) -> str:
    facts = [f"It holds {one.variance:.1%} of the variance"]
    if one.between_classes is not None:
        facts.append(f"the labels explain {percent(one.between_classes)} of it")
    if abs(correlation := one.length_correlation or 0) >= 0.3:
        facts.append(f"{'longer' if correlation > 0 else 'shorter'} texts score higher")
    classes = f" The class means run from “{one.low.label}” to “{one.high.label}”."
    return f"{listed(facts)}.{classes * ((one.between_classes or 0) >= 0.02)}"
