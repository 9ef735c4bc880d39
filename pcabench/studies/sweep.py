"""How many components are needed, from one decomposition a fold."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cached_property, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pcabench.backends.placement import backend_and_place
from pcabench.backends.protocol import Backend
from pcabench.data.arrays import Place, is_sparse
from pcabench.data.cluster.rows import loading_onto
from pcabench.errors import InputError
from pcabench.estimators.stored import StoredModel
from pcabench.studies import sweep_rule
from pcabench.studies.inputs import input_files
from pcabench.studies.penalty import fixed_C
from pcabench.studies.prepared import Prepared, Using, prepare
from pcabench.studies.run_plan import component_counts, counts
from pcabench.studies.sparse_folds import Folds
from pcabench.studies.sweep_device import left_in_place, uploaded
from pcabench.studies.sweep_evidence import ByClassifier, ByNeighbours
from pcabench.studies.sweep_model import estimator_of, stored_model
from pcabench.studies.sweep_records import Sweep, Timings
from pcabench.studies.sweep_table import grid_of, row_bytes, spectrum_of, table_of, text_lengths
from pcabench.studies.sweep_timing import measure_timings
from pcabench.studies.validation import Metric

if TYPE_CHECKING:
    import pandas as pd

FORMAT, FORMAT_VERSION = "pcabench-sweep", 1


class SweepResult:
    """The verdict, its evidence in `table` and `record`, and the chosen `model`."""

    inputs: Iterable[Path] = ()
    """The files that were read, which `save` refuses to replace."""

    def __init__(self, record: Sweep, stored: StoredModel, time: Callable[[], Timings]) -> None:
        self.record, self._stored, self._time = record, stored, time
        self.k, self.k_safe, self.verdict = record.k, record.k_safe, record.verdict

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
        """Measured when first asked for, since that takes a fit from nothing for each k."""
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


def sweep(
    X: Any,
    y: Any = None,
    *,
    using: Using = None,
    components: Iterable[int] | int | None = None,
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
    """
    asked = None if components is None else counts(components, "components", 1)
    penalty, say = fixed_C(C), progress or (lambda _: None)
    _check_options(tolerance, metric, recall, seed)
    inputs = input_files(X, {"labels": y, "split": split, "groups": groups, "texts": texts}, using)
    fitter, place = backend_and_place(backend, X)
    with place.active():
        X = left_in_place(X, fitter) if using is None else X
        with loading_onto(fitter.upload if fitter.remote else None):
            prepared = prepare(X, y, using, seed, say, split=split, groups=groups, texts=texts)
        if asked is not None:
            component_counts(asked, *prepared.data.X.shape)
        if prepared.data.codes is not None and "logistic" not in fitter.tasks:
            raise fitter.lacks("logistic")
        allowed = 1 - recall if prepared.data.codes is None else tolerance
        deciding = None if metric == "auto" else metric
        found = _sweep(uploaded(prepared, fitter), fitter, asked, penalty, deciding, allowed, say)
    found.inputs = [path.absolute() for path in inputs]
    return found


def _sweep(
    prepared: Prepared,
    fitter: Backend,
    asked: tuple[int, ...] | None,
    penalty: float | None,
    metric: Metric | None,
    allowed: float,
    say: Callable[[str], None],
) -> SweepResult:
    data, splits, seed = prepared.data, prepared.splits, prepared.seed
    rows, dims = data.X.shape
    say("Decomposing")
    folds = Folds(prepared, fitter, asked)
    validation = folds.validation(metric)
    evidence: ByClassifier | ByNeighbours
    if data.codes is None:
        evidence = ByNeighbours(folds.rows, validation, splits.units, dims, seed)
    else:
        evidence = ByClassifier(data, validation, splits.units, penalty)
    grid, notes = grid_of(asked, validation, data, folds.most)

    def score(k: int) -> sweep_rule.Score:
        say(f"Scoring k={k}")
        return evidence.score(k)

    # With few rows, a classifier on all their components is the full-width classifier, but
    # their neighbours are not the original ones.
    full = dims if data.codes is None else validation.width
    if isinstance(evidence, ByClassifier):
        say(f"Training classifiers for {len(grid)} component counts")
        evidence.prepare(grid)
    scores = {k: score(k) for k in grid}
    decision = sweep_rule.search(
        scores, score, evidence.reference(), evidence.pairing, allowed, full, refine=asked is None
    )
    k, k_safe = (dims if count == full else count for count in (decision.k, decision.k_safe))
    learnable, errors = evidence.learnable(), validation.squared_errors()
    table = table_of(decision, evidence, errors, data, validation)

    say("Fitting the chosen model")
    final = validation.folds[0]
    if not splits.own_validation:
        for fold in validation.folds:
            fold.release()
        final = folds.make(splits.development, splits.development[:0])
    fitted, model, test = evidence.finish(final, k, splits.test)
    if not (final.converged and all(fold.converged for fold in validation.folds)):
        notes.append("A solver stopped short of its tolerance, so a score may be slightly off.")
    best = min(decision.losses, key=lambda count: decision.losses[count].value)
    gain = decision.losses[best]
    record = Sweep(
        verdict="undecided" if learnable is False else decision.verdict,
        k=k,
        k_safe=k_safe,
        metric=evidence.metric,
        tolerance=round(float(allowed), 12),
        better_k=best if gain.value < 0 and gain.is_real() else None,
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
        classes=None if data.classes is None else len(data.classes),
        training_rows=len(final.training),
        validation_rows=len(validation.rows),
        searched_rows=evidence.searched,
        folds=len(validation.folds),
        C_chosen=data.codes is not None and penalty is None,
        backend=fitter.name,
        seed=int(seed),
        notes=(*data.notes, *splits.notes, *notes),
        sparse=is_sparse(data.X),
        features=None if data.text_step is None else data.text_step.name,
    )
    stored = stored_model(data, final, fitted, model, record)
    time = partial(_timed, final.place, data, final.training, fitter, record)
    return SweepResult(record, stored, time)


def _timed(place: Place, *arguments: Any) -> Timings:
    with place.active():
        return measure_timings(*arguments)


def _check_options(tolerance: float, metric: str, recall: float, seed: int) -> None:
    if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise InputError(f"tolerance is a share, such as 0.01 for one point, not {tolerance!r}.")
    if not (isinstance(recall, Real) and 0 < recall <= 1):
        raise InputError(f"recall is a share above 0, such as 0.9, not {recall!r}.")
    if metric not in ("auto", "accuracy", "macro_f1"):
        raise InputError(f"metric must be auto, accuracy or macro_f1, not {metric!r}.")
    counts(seed, "seeds", 0)
