"""How many components are needed, from one decomposition a fold."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cached_property, partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pcabench.backends.placement import backend_and_place
from pcabench.backends.protocol import Backend
from pcabench.data.sources.cluster.rows import loading_onto
from pcabench.data.splits import rows_to_validate
from pcabench.errors import InputError
from pcabench.estimators.stored import StoredModel
from pcabench.runtime.arrays import Place, is_sparse
from pcabench.runtime.interrupts import interruptible
from pcabench.selection.neighbours import MOST_QUERIES
from pcabench.selection.penalty import fixed_C
from pcabench.selection.prepared import Prepared, Using, prepare
from pcabench.selection.significance import Metric, Score
from pcabench.selection.sparse_folds import Folds
from pcabench.selection.validation import fixed_metric
from pcabench.studies.arguments import check_width, counts
from pcabench.studies.inputs import input_files
from pcabench.studies.sweep import rule
from pcabench.studies.sweep.device import left_in_place, uploaded
from pcabench.studies.sweep.evidence import ClassifierEvidence, RecallEvidence
from pcabench.studies.sweep.model import estimator_of, stored_model
from pcabench.studies.sweep.records import Sweep, Timings
from pcabench.studies.sweep.table import grid_of, row_bytes, spectrum_of, table_of, text_lengths
from pcabench.studies.sweep.timing import measure_timings

if TYPE_CHECKING:
    import pandas as pd

FORMAT, FORMAT_VERSION = "pcabench-sweep", 1
type Keep = int | Literal["safe", "estimate"]


class SweepResult:
    """The verdict, its evidence in `table` and `record`, and the chosen `model`."""

    inputs: Iterable[Path] = ()
    """The files that were read, which `save` refuses to replace."""

    def __init__(self, record: Sweep, stored: StoredModel, time: Callable[[], Timings]) -> None:
        self.record, self._stored, self._time = record, stored, time
        self.k, self.k_safe, self.verdict = record.k, record.k_safe, record.verdict
        self.k_saved = record.k_saved

    def __repr__(self) -> str:
        return f"SweepResult(verdict={self.verdict!r}, k={self.k}, k_safe={self.k_safe})"

    @property
    def table(self) -> "pd.DataFrame":
        """Validation scores, a row per k."""
        import pandas as pd

        table = pd.DataFrame([asdict(row) for row in self.record.table])
        return table.astype({name: float for name in table if name not in ("k", "bytes")})

    @cached_property
    def timings(self) -> Timings:
        """Measured when first asked for, since that takes a fit from scratch for each k."""
        return self._time()

    @cached_property
    def model(self) -> Any:
        """The chosen projection and classifier, as `load_model` would return them."""
        return estimator_of(self._stored)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `model` as a .npz file."""
        self._stored.save(path, overwrite=overwrite, inputs=self.inputs)

    def document(self) -> dict[str, Any]:
        """All of it, fit for JSON."""
        found = {**asdict(self.record), "timings": asdict(self.timings)}
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **found}


@interruptible
def sweep(
    X: Any,
    y: Any = None,
    *,
    using: Using = None,
    components: Iterable[int] | int | None = None,
    keep: Keep = "safe",
    C: float | Literal["auto"] = "auto",
    split: Any = None,
    groups: Any = None,
    texts: Any = None,
    backend: str = "auto",
    tolerance: float = 0.01,
    metric: Metric | Literal["auto"] = "auto",
    recall: float = 0.9,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> SweepResult:
    """Find the fewest components that lose at most `tolerance` against full width.

    `X` is anything that `load` takes. Without labels, the components must instead keep
    `recall` of each row's ten nearest neighbours. Given `components`, only those counts and
    full width are tried. With `using`, which names features as in `embed`, `X` holds texts.

    The model has `k_safe` components if the verdict is "reduce", and otherwise full width.
    `keep` chooses outright: a count, or "estimate" for `k`.
    """
    asked = None if components is None else counts(components, "components", 1)
    penalty, deciding, say = fixed_C(C), fixed_metric(metric), progress or (lambda _: None)
    _check_options(tolerance, recall, seed, keep)
    inputs = input_files(X, {"labels": y, "split": split, "groups": groups, "texts": texts}, using)
    fitter, place = backend_and_place(backend, X)
    with place.active():
        X = left_in_place(X, fitter) if using is None else X
        with loading_onto(fitter.upload if fitter.remote else None):
            prepared = prepare(X, y, using, seed, say, split=split, groups=groups, texts=texts)
        check_width(max((1, *(asked or ()), *_named(keep))), prepared.data.X.shape[1])
        if prepared.data.codes is not None and "logistic" not in fitter.tasks:
            raise fitter.lacks("logistic")
        allowed = 1 - recall if prepared.data.codes is None else tolerance
        prepared = uploaded(prepared, fitter)
        found = _sweep(prepared, fitter, asked, keep, penalty, deciding, allowed, say)
    found.inputs = [path.absolute() for path in inputs]
    return found


def _named(keep: Keep) -> tuple[int, ...]:
    return () if isinstance(keep, str) else (int(keep),)


def _sweep(
    prepared: Prepared,
    fitter: Backend,
    asked: tuple[int, ...] | None,
    keep: Keep,
    penalty: float | None,
    metric: Metric | None,
    allowed: float,
    say: Callable[[str], None],
) -> SweepResult:
    data, splits, seed = prepared.data, prepared.splits, prepared.seed
    rows, dims = data.X.shape
    say("Decomposing")
    folds = Folds(prepared, fitter, asked, _named(keep))
    validation = folds.validation(metric)
    evidence: ClassifierEvidence | RecallEvidence
    if data.codes is None:
        evidence = RecallEvidence(folds.rows, validation, splits.units, dims, seed)
    else:
        evidence = ClassifierEvidence(data, validation, splits.units, penalty)
    grid, notes = grid_of(asked, _named(keep), validation, data, folds.most)

    # With few rows, a classifier on all their components is the full-width classifier, but
    # their neighbours are not the original ones.
    full = dims if data.codes is None else validation.width
    if isinstance(evidence, ClassifierEvidence):
        say(f"Training classifiers for {len(grid)} component counts")
        evidence.train(grid)
    decision = _decide(evidence, grid, allowed, full, say, whole_grid=not asked)
    k, k_safe = (dims if count == full else count for count in (decision.k, decision.k_safe))
    learnable, errors = evidence.learnable(), validation.squared_errors()
    unlearnable = learnable is False
    chosen = {"safe": dims if unlearnable else k_safe, "estimate": k}
    k_saved = chosen[keep] if isinstance(keep, str) else int(keep)
    table = table_of(decision, evidence, errors, data, validation)

    say("Fitting the chosen model")
    final = validation.folds[0]
    if not splits.own_validation:
        for fold in validation.folds:
            fold.release()
        final = folds.make(splits.development, splits.development[:0])
    fitted, model, test = evidence.finish(final, k_saved, splits.test)
    if not (final.converged and all(fold.converged for fold in validation.folds)):
        notes.append("A solver stopped short of its tolerance, so a score may be slightly off.")
    best = min(decision.losses, key=lambda count: decision.losses[count].value)
    gain = decision.losses[best]
    used = np.concatenate([splits.development, splits.test])
    record = Sweep(
        verdict="undecided" if unlearnable else decision.verdict,
        k=k,
        k_safe=k_safe,
        k_saved=k_saved,
        more_rows=None if unlearnable else _more_rows(prepared, evidence, decision.growth),
        metric=evidence.metric,
        tolerance=round(float(allowed), 12),
        better_k=best if gain.value < 0 and gain.is_significant() else None,
        learnable=learnable,
        table=table,
        test=test,
        spectrum=spectrum_of(final.fitted, errors, validation, data),
        text_lengths=None if data.texts is None else text_lengths(data.texts),
        data=data.name,
        synthetic=bool(data.recipe),
        rows=rows,
        dims=dims,
        vector_bytes=row_bytes(data.X),
        classes=None if data.codes is None else len(np.unique(data.codes[used])),
        training_rows=len(final.training),
        validation_rows=len(validation.rows),
        searched_rows=evidence.searched,
        folds=len(validation.folds),
        own_validation=splits.own_validation,
        C_chosen=data.codes is not None and penalty is None,
        components_given=asked is not None,
        backend=fitter.name,
        seed=int(seed),
        notes=(*data.notes, *splits.notes, *notes),
        sparse=is_sparse(data.X),
        features=None if data.text_step is None else data.text_step.name,
    )
    stored = stored_model(data, final, fitted, model, record)
    time = partial(_timed, final.place, data, final.training, fitter, record)
    return SweepResult(record, stored, time)


def _decide(
    evidence: ClassifierEvidence | RecallEvidence,
    grid: list[int],
    tolerance: float,
    full: int,
    say: Callable[[str], None],
    *,
    whole_grid: bool,
) -> rule.Decision:
    """Score the grid and apply the rule. A `whole_grid` is then refined by bisection."""
    scores: dict[int, Score] = {}
    while grid:
        for k in grid:
            say(f"Scoring k={k}")
            scores[k] = evidence.score(k)
        test, reference = evidence.paired_test, evidence.reference()
        losses = {k: test.loss(score, reference) for k, score in scores.items()}
        decision = rule.decide(losses, tolerance, full, whole_grid=whole_grid)
        grid = rule.midpoints(decision, scores, test, full) if whole_grid else []
    return decision


def _more_rows(
    prepared: Prepared, evidence: ClassifierEvidence | RecallEvidence, growth: float | None
) -> int | None:
    """To two digits. Without labels, no more than `MOST_QUERIES` rows are ever scored."""
    if growth is None:
        return None
    scored = growth * len(evidence.reference().influence)
    if isinstance(evidence, RecallEvidence) and scored > MOST_QUERIES:
        return None
    return int(float(f"{rows_to_validate(scored, prepared.data, prepared.splits):.2g}"))


def _timed(place: Place, *arguments: Any) -> Timings:
    with place.active():
        return measure_timings(*arguments)


def _check_options(tolerance: float, recall: float, seed: int, keep: Keep) -> None:
    if not (int(keep) > 0 if isinstance(keep, Integral) else keep in ("safe", "estimate")):
        raise InputError(f"keep must be safe, estimate or a number of components, not {keep!r}.")
    if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise InputError(f"tolerance is a share, such as 0.01 for one point, not {tolerance!r}.")
    if not (isinstance(recall, Real) and 0 < recall <= 1):
        raise InputError(f"recall is a share above 0, such as 0.9, not {recall!r}.")
    counts(seed, "seeds", 0)
