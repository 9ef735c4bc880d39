"""Run the methods in order: the majority class, each kind of features, then whole pipelines."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from pcabench.data.dataset import Dataset
from pcabench.errors import InputError, quoted
from pcabench.methods.classifiers import CLASSIFIERS, Classifier
from pcabench.methods.features import Features, text_features
from pcabench.methods.reducers import REDUCERS
from pcabench.selection.significance import Metric
from pcabench.studies.alternatives import stages
from pcabench.studies.alternatives.plan import TEXTS, VECTORS, Candidate, Plan
from pcabench.studies.alternatives.records import MethodResult
from pcabench.studies.alternatives.rows import Rows
from pcabench.studies.alternatives.runner import Runner, failed, pending
from pcabench.studies.alternatives.scorers import ClassificationScorer, RecallScorer, Validated

# Those that need no file or model from the user. The first gets the most candidates.
_USUAL_FEATURES = ("tfidf", "bow", "cbow", "skipgram")
_MAJORITY = Candidate("none", REDUCERS["none"], None, CLASSIFIERS["majority"])


def chosen_features(data: Dataset, using: str | Iterable[str] | None) -> dict[str, Features | None]:
    """By name, with None for the data's own vectors."""
    has_vectors = data.X.shape[1] > 0
    asked = list(using) if isinstance(using, Iterable) and not isinstance(using, str) else [using]
    if not (names := [name for name in asked if name is not None]) and not has_vectors:
        names = list(_USUAL_FEATURES[: 1 if data.y is None else None])
    if names and data.texts is None:
        raise InputError(f"--using needs texts, and {data.name} has none. Give them with --texts.")
    chosen: dict[str, Features | None] = {VECTORS: None} if has_vectors else {}
    for features in dict.fromkeys(map(text_features, names)):
        name = features.name
        while name in chosen or name in (VECTORS, TEXTS):  # two folders can end alike
            name += "'"
        chosen[name] = features
    if data.y is None and len(chosen) > 1:
        raise InputError(
            "Without labels there is no saying which features are better, since each has its own "
            "neighbours. Give labels, or one kind of features."
        )
    return chosen


class Experiment:
    """`points` holds every known candidate, so that an interrupt leaves each with a status."""

    def __init__(
        self,
        rows: Rows,
        features: dict[str, Features | None],
        pipelines: dict[str, Any],
        metric: Metric | None,
        seed: int,
        say: Callable[[str], None],
    ) -> None:
        self.rows, self._features, self._seed, self._say = rows, features, seed, say
        self._reads = VECTORS if rows.data.texts is None else TEXTS
        self._given, self._metric = pipelines, metric
        self._frozen: dict[str, stages.Inputs] = {}
        self._pipelines = [self._whole(name, model) for name, model in pipelines.items()]
        self.points: dict[str, MethodResult] = {}
        self.validated: dict[str, Validated] = {}
        self.notes: list[str] = []
        if VECTORS in features and (len(features) > 1 or (pipelines and self._reads == TEXTS)):
            self.notes.append("The times of the given vectors leave out what it took to make them.")

        self._only: stages.Inputs | None = None
        self.scorer: ClassificationScorer | RecallScorer
        if rows.data.codes is None:
            self._only = self._inputs(next(iter(features)))
            self.scorer = RecallScorer(rows, self._only, seed)
        else:
            self.scorer = ClassificationScorer(rows, metric, seed)

    def _whole(self, name: str, model: Any) -> Candidate:
        if not isinstance(name, str) or not name or ", " in name or name == "majority":
            raise InputError(f"A pipeline needs a name of its own without a comma, not {name!r}.")
        if not all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
            raise InputError(f"The pipeline {quoted(name)} must be a scikit-learn classifier.")
        classifier = Classifier(name, lambda X, seed: clone(model), whole=True)
        return Candidate(self._reads, REDUCERS["none"], None, classifier)

    def _inputs(self, name: str) -> stages.Inputs:
        if (features := self._features[name]) is None:
            return stages.vectors(self.rows.data.X, self.rows)
        self._say(f"Making the features {name}")
        if name in self._frozen:
            return stages.with_copies(self._frozen[name], features, self.rows)
        inputs = stages.from_texts(features, self.rows, self._seed)
        if not features.learns:
            self._frozen[name] = inputs
        return inputs

    def augmented(self, rows: Rows) -> "Experiment":
        """The methods that read texts, on the same rows with copies added for training."""
        features = {name: kind for name, kind in self._features.items() if name != VECTORS}
        experiment = Experiment(rows, features, self._given, self._metric, self._seed, self._say)
        experiment._frozen = dict(self._frozen)
        return experiment

    def expected(self, plan: Plan) -> list[MethodResult]:
        """The candidates that are known before any features are made."""
        majority = [_MAJORITY] * (self.rows.data.codes is not None)
        return list(
            map(pending, [*majority, *map(plan.unreduced, self._features), *self._pipelines])
        )

    def keep(self, point: MethodResult, found: Validated | None) -> None:
        self.points[point.name] = point
        if found is not None:
            self.validated[point.name] = found

    def run(self, plan: Plan, timeout: float | None) -> None:
        data, compare = self.rows.data, partial(self._run_all, timeout=timeout)
        self.points |= {point.name: point for point in self.expected(plan)}
        majority = [_MAJORITY] * (data.codes is not None)
        compare(majority, stages.as_given(np.empty((data.X.shape[0], 0)), self.rows, 0))
        for name in self._features:
            try:
                inputs = self._only or self._inputs(name)
            except Exception as error:
                if isinstance(error, InputError) and len(self._features) == 1:
                    raise  # there is nothing else to compare
                candidate = plan.unreduced(name)
                self.points[candidate.name] = failed(pending(candidate), error)
            else:
                compare(plan.candidates(name, inputs), inputs)
        if self._pipelines:
            compare(
                self._pipelines,
                stages.as_given(data.X if data.texts is None else data.texts, self.rows),
            )

    def _run_all(
        self, candidates: list[Candidate], inputs: stages.Inputs, timeout: float | None
    ) -> None:
        self.points |= {candidate.name: pending(candidate) for candidate in candidates}
        runner = Runner(inputs, self.scorer, self._seed, timeout)
        for number, candidate in enumerate(candidates, 1):
            self._say(f"{number} of {len(candidates)}: {candidate.name}")
            self.keep(*runner.run(candidate))
