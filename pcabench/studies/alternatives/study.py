"""Compare other features, reducers and classifiers with PCA and logistic regression."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from numbers import Real
from typing import Any, Literal

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from pcabench.errors import InputError
from pcabench.io.load import load
from pcabench.io.outputs import check_outputs
from pcabench.measure.machine import describe_machine, versions
from pcabench.methods.classifiers import CLASSIFIERS
from pcabench.methods.features.protocol import holds_texts
from pcabench.methods.reducers import REDUCERS
from pcabench.selection.significance import Metric
from pcabench.selection.texts import load_texts
from pcabench.selection.validation import fixed_metric
from pcabench.studies.alternatives.experiment import Experiment, chosen_features
from pcabench.studies.alternatives.neural_plan import neural_plan, one_split
from pcabench.studies.alternatives.pareto import ranked
from pcabench.studies.alternatives.plan import Plan, checked_sizes, named
from pcabench.studies.alternatives.records import Comparison, Forecast, MethodResult
from pcabench.studies.alternatives.rows import choose_rows
from pcabench.studies.arguments import check_count, check_seed
from pcabench.studies.inputs import input_files

FORMAT, FORMAT_VERSION = "pcabench-alternatives", 1
_LEAST_ROWS = 20
_LIBRARIES = ("pcabench", "numpy", "scipy", "sklearn")
_WORDS = (
    *("name", "features", "reducer", "classifier", "status", "detail", "settings", "rival"),
    *("augmentation", "saved"),
)


class AlternativesResult:
    """Every point in `table` and `record`, and the names of three of them in `picks`."""

    def __init__(self, record: Comparison) -> None:
        self.record, self.picks, self.interrupted = record, record.picks, record.interrupted

    def __repr__(self) -> str:
        return f"AlternativesResult({len(self.record.finished)} points, {self.picks})"

    @property
    def table(self) -> pd.DataFrame:
        """A row per method. What was not measured is NaN, never zero."""
        table = pd.DataFrame([self._row(point) for point in self.record.points])
        figures = (name for name in table if name not in _WORDS and table[name].dtype != bool)
        return table.astype(dict.fromkeys(figures, float))

    def _row(self, point: MethodResult) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for name, value in asdict(point).items():
            if name.startswith("test_"):
                ends = {"": "value", "_low": "low", "_high": "high"}
                row |= {name + suffix: value and value[part] for suffix, part in ends.items()}
            elif name == "within_noise_of":
                row["within_noise_of_best"] = bool(self.picks and point.ties_with(self.picks.best))
                row["within_noise_of_rival"] = point.ties_with(point.rival)
            else:
                row[name] = point.written_settings if name == "settings" else value
        return row

    def document(self) -> dict[str, Any]:
        """All of it, fit for JSON."""
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self.record)}


def _print_forecast(forecast: Forecast) -> None:
    print(forecast, file=sys.stderr)


def alternatives(
    X: Any,
    y: Any = None,
    *,
    reducers: str | Iterable[str] | None = None,
    classifiers: str | Iterable[str] | None = None,
    bytes: Iterable[int] | int | None = None,
    using: str | Iterable[str] | None = None,
    pipelines: Mapping[str, Any] | None = None,
    fine_tune: str | os.PathLike[str] | None = None,
    distil: int | str | Iterable[int | str] | None = None,
    augment: str | Iterable[str] | None = None,
    models: str | os.PathLike[str] | None = None,
    split: Any = None,
    groups: Any = None,
    texts: Any = None,
    metric: Metric | Literal["auto"] = "auto",
    rows: int | None = None,
    folds: int | None = None,
    timeout: float | None = None,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
    forecast: Callable[[Forecast], None] = _print_forecast,
) -> AlternativesResult:
    """Score and time each alternative on the same rows, at equal `bytes` a vector.

    `X` is anything that `load` takes, or a list of texts. Given `reducers` or `classifiers`, each
    combination of them runs; otherwise a quick subset does. `using` names features to make from
    texts. `pipelines` adds scikit-learn classifiers by name, which read the texts, or without
    any the vectors.

    For labelled texts, `fine_tune` names an encoder, `distil` its students, and `augment` the
    ways to add copies of training rows. What they make is kept in the folder `models`, and used
    again from there. `forecast` is told their time before they start.

    An interrupt ends the comparison, and the result then holds the points that had finished.
    """
    reducers = named(reducers, REDUCERS, "reducer")
    classifiers = named(classifiers, CLASSIFIERS, "classifier")
    sizes, pipelines = checked_sizes(bytes), dict(pipelines or {})
    deciding = fixed_metric(metric)
    _check_options(rows, folds, timeout, seed)
    neural = neural_plan(fine_tune, distil, augment, models)
    if neural is not None:  # a model in that folder may be an input, since none is ever replaced
        given = {"labels": y, "split": split, "groups": groups, "texts": texts}
        check_outputs(folder=neural.folder, inputs=input_files(X, given), overwrite=False)
    whole = (load_texts if holds_texts(X) else load)(X, y, split=split, groups=groups, texts=texts)
    if neural is not None:
        neural.check(whole, folds)
        using = using or neural.usual_features()
    features = chosen_features(whole, using)
    if whole.y is None and (classifiers or pipelines or deciding):
        raise InputError("Classifiers and their metric need labels. Give them with --labels.")

    say = progress or (lambda _: None)
    say("Splitting")
    reads_texts = whole.texts is not None and any((*features.values(), *pipelines))
    chosen = choose_rows(whole, rows, folds, seed, by_words=reads_texts)
    chosen = chosen if neural is None else one_split(chosen)
    plan = Plan(reducers, classifiers, sizes, labelled=whole.y is not None)
    experiment = Experiment(chosen, features, pipelines, deciding, seed, say)
    interrupted = False
    with warnings.catch_warnings():
        # A poor setting may well not converge. The timed fit says if the chosen one did not.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Training interrupted by user")
        try:
            if neural is None:
                experiment.run(plan, timeout)
            else:  # this imports torch
                from pcabench.studies.alternatives.neural_experiment import NeuralExperiment

                NeuralExperiment(experiment, neural, seed, say).run(plan, timeout, forecast)
        except KeyboardInterrupt:
            interrupted = True

    scorer, data, machine = experiment.scorer, chosen.data, describe_machine()
    scores = {name: found.score for name, found in experiment.validated.items()}
    points, picks = ranked(list(experiment.points.values()), scores, scorer.paired_test)
    record = Comparison(
        metric=scorer.metric,
        picks=picks,
        learnable=experiment.validated[picks.best].learnable if picks else None,
        interrupted=interrupted,
        points=tuple(points),
        data=whole.name,
        synthetic=bool(whole.recipe),
        rows=whole.X.shape[0],
        sampled_rows=data.X.shape[0],
        dims=data.X.shape[1],
        classes=None if whole.classes is None else len(whole.classes),
        training_rows=len(chosen.final[0]),
        validation_rows=scorer.validated,
        test_rows=scorer.tested,
        folds=len(chosen.folds),
        hardware=f"{machine.cpu}, {machine.cores} core{'s' * (machine.cores != 1)}",
        versions=versions(_LIBRARIES + ("torch", "transformers") * (neural is not None)),
        seed=int(seed),
        notes=(*whole.notes, *chosen.notes, *experiment.notes),
    )
    return AlternativesResult(record)


def _check_options(rows: int | None, folds: int | None, timeout: float | None, seed: int) -> None:
    for value, what, least in ((rows, "rows", _LEAST_ROWS), (folds, "folds", 1)):
        if value is not None:
            check_count(value, what, least)
    check_seed(seed)
    if timeout is not None:
        if not (isinstance(timeout, Real) and 0 < timeout < 1e9):
            raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}.")
        if threading.current_thread() is not threading.main_thread():
            raise InputError("A timeout works in the main thread only.")
