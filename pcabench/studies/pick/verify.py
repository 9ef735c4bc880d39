"""Run predictions for real, at the full size and under the referee."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pcabench.data.dataset import Dataset
from pcabench.measure.records import Cell, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.studies.pick.model import Model
from pcabench.studies.pick.records import Excluded, Prediction, Question
from pcabench.studies.pick.runner import RouteRunner, problem_of

_VERIFIED, _REPEATS = 2, 3
# Past this, one timed pass is enough.
_LONG_SECONDS = 10.0


def verified(
    ranking: Sequence[Prediction],
    models: Sequence[Model],
    question: Question,
    data: Dataset,
    settings: RunSettings,
    progress: Callable[[str], None],
) -> tuple[list[Prediction], list[Excluded]]:
    """The ranking with its top two in their measured order, and any of them that failed."""
    by_name = {m.evidence.backend.name: m for m in models}
    scorer, passed, failed = Scorer(problem_of(data, question.C)), [], []
    for found in ranking[:_VERIFIED]:
        progress(f"Running {found.backend} on all {question.shape.rows:,} rows")
        costs, warm = by_name[found.backend].costs(question.shape), sum(found.stages.values())
        own = replace(settings, timeout=settings.timeout + 30 * warm)
        with RouteRunner(found.backend, scorer, own) as runner:
            repeats = 1 if warm > _LONG_SECONDS else _REPEATS
            cell = runner.follow(question.shape, costs.reduce, costs.train, repeats)
        found = replace(found, measured_seconds=_as_ranked(cell, found, question))
        if cell.status == "ok":
            passed.append(found)
        else:
            found = replace(found, met_target=False)
            reason = f"run for real, it ended as {cell.status}: {cell.detail.rstrip('.')}"
            failed.append(Excluded(found.backend, reason, found))
    passed.sort(key=lambda found: found.measured_seconds or 0)
    return [*passed, *ranking[_VERIFIED:]], failed


def _as_ranked(cell: Cell, found: Prediction, question: Question) -> float | None:
    """The measured pass, with what the ranking counts beside it."""
    if cell.seconds is None or question.fits is None:
        return cell.seconds
    further = cell.seconds if found.streamed else cell.on_device_seconds or cell.seconds
    startup = found.first_fit_seconds - sum(found.stages.values())
    return startup + cell.seconds + (question.fits - 1) * further
