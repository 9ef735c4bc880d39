"""A sweep's findings as sentences and table rows, for both the terminal and the page."""

from pcabench.report import words
from pcabench.studies.sweep.records import Row, Sweep, TestScores, Timings

METRICS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "recall": "recall@10"}


def in_points(share: float) -> str:
    text = f"{100 * share:.1f}".removesuffix(".0") if abs(share) >= 0.001 else f"{100 * share:.1g}"
    return f"{text} point{'s' * (text != '1')}"


def _goal(found: Sweep) -> str:
    if found.metric == "recall":
        return f"keeps {1 - found.tolerance:.3g} of each row's ten nearest neighbours by cosine"
    return f"stays within {in_points(found.tolerance)} of full width in {METRICS[found.metric]}"


def headline(found: Sweep) -> str:
    if found.learnable is False:
        return "Undecided: no classifier does clearly better than chance, at any width."
    if found.verdict == "keep":
        return f"Keep all {found.dims:,} dimensions: do not reduce."
    if found.verdict == "undecided":
        if not (tried := _reductions(found)):
            return "Undecided: no count below the full width was tried."
        if 2 * tried[-1].loss - tried[-1].loss_bound > found.tolerance:
            return "Undecided: every count that you gave falls short, and no other was tried."
        likely = f"{found.k:,} of {found.dims:,} dimensions will probably do"
        if found.k == found.dims:
            likely = f"k={tried[-1].k} probably falls short"
        return f"Undecided: {likely}, but the rows are too few to be sure."
    kept = f"{found.k_safe:,} of {found.dims:,} dimensions"
    if found.sparse and found.row(found.k_safe).bytes >= found.vector_bytes:
        return f"{kept} will do, but the sparse rows are smaller."
    return f"Reduce to {kept}."


def _reductions(found: Sweep) -> list[Row]:
    """With labels the last row stands for full width, even where the rank makes its count lower."""
    return list(found.table[:-1]) if found.classes else [r for r in found.table if r.k < found.dims]


def _result(found: Sweep, k: int) -> str:
    row, full = found.row(k), found.table[-1]
    against = f" against {getattr(full, found.metric):.3f}" * (found.metric != "recall")
    return f"{getattr(row, found.metric):.3f}{against}"


def reasons(found: Sweep) -> list[str]:
    """What the verdict rests on, and which model was saved."""
    if found.learnable is False:
        advice = "Check that the labels are in the order of the vectors, or bring more rows."
        return [advice, _saved(found)]
    lines, goal, tried = [], _goal(found), _reductions(found)
    if found.verdict == "reduce":
        lines.append(
            f"With 95% confidence, k_safe={found.k_safe} {goal} ({_result(found, found.k_safe)})."
        )
    if found.k < found.k_safe:
        bound = found.row(found.k).loss_bound
        risk = (
            f"lose up to {in_points(bound)}" if found.classes else f"be as low as {1 - bound:.3f}"
        )
        lines.append(
            f"By the estimate, k={found.k} {goal} ({_result(found, found.k)}), but it could {risk}."
            if bound > found.tolerance
            else f"k={found.k} {goal} ({_result(found, found.k)}), but a larger count may not."
        )
    elif found.k == found.dims and tried:
        lines.append(
            f"The largest count tried, k={tried[-1].k} with {words.share(tried[-1].variance)} of "
            f"the variance, loses {in_points(tried[-1].loss)} of {METRICS[found.metric]}; the "
            f"tolerance is {in_points(found.tolerance)}."
        )
    if found.more_rows is not None:
        kind = "labelled " * bool(found.classes) + "validation " * found.own_validation
        lines.append(f"About {found.more_rows:,} more {kind}rows should settle the verdict.")
    if found.verdict == "undecided" and found.components_given and found.k == found.dims:
        lines.append("Try larger counts, or leave out --components.")
    if found.better_k is not None:
        gain = in_points(-found.row(found.better_k).loss)
        lines.append(f"k={found.better_k} beats full width by {gain}, which is significant.")
    return [*lines, _saved(found)]


def _saved(found: Sweep) -> str:
    width = f"k={found.k_saved}" if found.k_saved < found.dims else "the full width"
    likely = found.k < found.k_saved == found.k_safe and found.learnable is not False
    return f"The saved model has {width}" + f"; --keep estimate saves k={found.k}" * likely + "."


def savings(found: Sweep, timings: Timings) -> list[str]:
    if found.k_saved == found.dims or timings.reduce_seconds is None or found.learnable is False:
        return []
    small, large = found.row(found.k_saved).bytes, found.vector_bytes
    gain = f"{words.times(large / small)} smaller" if small < large else "no saving"
    lines = [
        f"Memory: {small:,} bytes a vector instead of {large:,} ({gain}), or "
        f"{words.size(small * found.rows)} instead of {words.size(large * found.rows)} in all."
    ]
    once = f"The projection takes {words.duration(timings.reduce_seconds)} to fit and apply."
    if timings.rows < found.training_rows:
        once += f" Times are for a sample of {timings.rows:,} rows, which fits in memory."
    if not timings.train_seconds:
        return [*lines, once]
    fast, slow = (timings.train_seconds[found.row(k).k] for k in (found.k_saved, found.dims))
    gain = f"{words.times(slow / fast)} as fast" if fast < slow else "no saving"
    return [
        *lines,
        f"Training: {words.duration(fast)} instead of {words.duration(slow)} ({gain}). {once}",
    ]


def on_test_rows(found: Sweep) -> list[str]:
    if (test := found.test) is None:
        return ["There are no test rows, so nothing checks the choice."] * (
            found.k_saved < found.dims
        )
    if test.chosen.recall is not None:
        return [f"On {test.rows:,} test rows, recall@10 is {words.interval(test.chosen.recall)}."]
    parts = [
        f"{words.score(scores.accuracy)} and {words.score(scores.macro_f1)} ({name})"
        for name, scores in test_models(found).items()
    ]
    return [f"Accuracy and macro-F1 on {test.rows:,} test rows: {', '.join(parts)}."]


def test_models(found: Sweep) -> dict[str, TestScores]:
    """The classifiers that were scored on the test rows, by name."""
    test = found.test
    if test is None or test.full is None or test.majority is None:
        return {}
    chosen = {f"k={found.k_saved}": test.chosen} if found.k_saved < found.dims else {}
    return {**chosen, "full width": test.full, "majority class": test.majority}


def spectrum(found: Sweep) -> list[str]:
    shape = found.spectrum
    needed = ", ".join(f"{percent}% with {k}" for percent, k in shape.needed.items())
    if found.sparse:  # the components stop before all of it is kept
        kept = words.share(sum(shape.variances) / shape.total_variance)
        needed += f"{needed and ', '}{kept} with {len(shape.variances)}"
    lines = [f"Variance kept: {needed} components."]
    if shape.elbow is None:
        lines.append("The eigenvalues fall too evenly for PCA to help: there is no elbow.")
    else:
        lines.append(f"The elbow of the eigenvalues is at k={shape.elbow}.")
    if lengths := found.text_lengths:
        lines.append(
            f"The texts have {lengths.mean:.1f} words on average (deviation "
            f"{lengths.deviation:.1f}, maximum {lengths.maximum:,}), a rule of thumb for k."
        )
    return lines


def validated_by(found: Sweep) -> str:
    return f"cross-validation in {found.folds} folds" if found.folds > 1 else "one validation set"


def problem(found: Sweep) -> str:
    name = "Synthetic data" if found.synthetic else found.data
    text = f"{name}: {found.rows:,} x {found.dims:,}{' sparse' * found.sparse}"
    text += f" from {found.features}" if found.features else ""
    scored = f"{validated_by(found)} of {found.validation_rows:,} rows; backend {found.backend}"
    if found.classes is None:
        return f"{text}, no labels; {scored}; neighbours among {found.searched_rows:,} rows."
    how = "C is chosen for each k" if found.C_chosen else f"C={found.table[0].C:g}"
    return f"{text}, {found.classes} classes; {scored}; {how}."


def table(found: Sweep, timings: Timings) -> tuple[list[str], list[tuple[Row, list[str]]]]:
    """The header, and each row with its figures as text."""
    scores = {"recall": "recall@10"}
    if found.classes is not None:
        scores = {"train_accuracy": "train", "accuracy": "valid", "macro_f1": "F1"}
    header = ["k", "variance", "RMSE", "bytes", *scores.values(), "loss", "bound"]
    rows = []
    for row in found.table:
        cells = [str(row.k), words.share(row.variance), f"{row.rmse:#.3g}" if row.rmse else "0"]
        cells += [f"{row.bytes:,}", *(f"{getattr(row, name):.3f}" for name in scores)]
        cells += [f"{100 * loss:z.1f}" for loss in (row.loss, row.loss_bound)]
        if row.C is not None:
            cells += [f"{row.C:.3g}", words.duration(timings.train_seconds[row.k])]
        rows.append((row, cells))
    return header + ["C", "fit"] * (found.classes is not None), rows


def legend(found: Sweep) -> str:
    which = "Scores are on validation rows"
    if found.classes is not None:
        which = "Train and valid are accuracies; the other scores are on validation rows"
    return (
        f"{which}. Loss is in points of {METRICS[found.metric]} against full width, and bound is "
        "its one-sided 95% limit."
    )
