"""The answer at the top of the page, and what was looked at."""

from pcabench.report.inspect.phrases import counted, percent, points
from pcabench.report.sweep import text
from pcabench.selection.significance import Loss
from pcabench.studies.inspect.records import Inspection

# A loss counts as none while its interval stays below this.
_SMALL_LOSS = 0.03


def headline(found: Inspection) -> str:
    errors = found.reconstruction
    kept = percent(1 - (errors.rmse / errors.curve[0]) ** 2 if errors.curve[0] else 1)
    start = (
        f"With {found.k:,} of {counted(found.dims, 'dimension')}, {kept} of the variance is kept"
    )
    if (network := found.network) is None:
        return f"{start}, and {percent(found.maps.reduced.kept)} of each row's nearest neighbours."
    row, allowed, guess = found.sweep.row(found.k), found.sweep.tolerance, network.majority
    beats_guessing = any(
        scores.accuracy.low > guess.accuracy.high for scores in (network.original, network.reduced)
    )
    if not (found.sweep.learnable or beats_guessing):
        return f"{start}, but no classifier clearly beats guessing, before or after reduction."
    linear_loses = row.loss > allowed and Loss(row.loss, row.loss_bound - row.loss).is_significant()
    if linear_loses or (network.loss.value > allowed and network.loss.low > 0):
        return f"{start}, but some of what the labels need is lost."
    if max(row.loss_bound, network.loss.high) <= _SMALL_LOSS:
        return f"{start}, and with it nearly all that the labels need."
    return f"{start}. The classifiers show no clear loss, but the rows are too few to rule one out."


def why_this_count(found: Inspection) -> str:
    sweep = found.sweep
    held = text.validated_by(sweep)
    row, reason = sweep.row(found.k), "You chose the count."
    if found.k_from == "sweep":
        unproven = ", though the rows do not prove it" * (sweep.k < sweep.k_safe)
        reason = f"A sweep estimates that this count is enough{unproven}."
    elif found.k_from == "widest tried":
        reason = "A sweep found no count that is enough, so this is the widest that it tried."
    if row.recall is not None:
        return (
            f"{reason} There the truncated SVD keeps {percent(row.recall)} of the ten nearest "
            f"neighbours by cosine, among {sweep.searched_rows:,} rows."
        )
    assert found.network is not None
    return (
        f"{reason} Against full width, logistic regression {_change(row.loss)} of "
        f"{text.METRICS[sweep.metric]} by {held} of {sweep.validation_rows:,} rows, and a "
        f"small neural network {_change(found.network.loss.value)} on the {found.held_out} rows."
    )


def _change(loss: float) -> str:
    return f"{'gains' if loss < 0 else 'loses'} {points(abs(loss))}"


def problem(found: Inspection) -> str:
    name = "Synthetic data" if found.synthetic else found.data
    name += f" as {found.features}" if found.features else ""
    labels = "no labels" if found.classes is None else f"{len(found.classes):,} classes"
    sample = f" A random sample of {found.sample_rows:,} rows stands for them."
    return (
        f"{name}: {found.rows:,} x {found.dims:,}, {labels}."
        f"{sample * (found.sample_rows < found.rows)} Everything is fitted on "
        f"{found.training_rows:,} training rows and scored on "
        f"{counted(found.held_out_rows, f'{found.held_out} row')}; the seed is {found.seed}."
    )
