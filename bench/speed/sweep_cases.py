"""The sweep against the peers' best recipe: one PCA a fold, sliced for each k, and warm starts.

The recipe solves the same problems: the same folds, counts and values of C. Our time is that of
`pcabench.sweep`, with its checks, splits and statistics, which the recipe is spared.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np

import pcabench
from bench.speed.case import Case, Leg, peers_for
from bench.speed.data import banking, clinc
from bench.speed.logistic_cases import likeliest_first, phrasebank
from pcabench.backends.fitted import model_of
from pcabench.backends.protocol import Options, Problem
from pcabench.data.dataset import Dataset
from pcabench.data.sources.base import ArraySource
from pcabench.engine.project import project
from pcabench.engine.records import LinearModel
from pcabench.measure.referee.logistic import LogisticReferee
from pcabench.runtime.arrays import HostArray
from pcabench.selection.folds import Fold, Key

BERT_COUNTS = [5, 10, 20, 30, 40, 50, 75, 100, 150, 200, 250, 300, 400, 500, 600, 768]
MINILM_COUNTS = [4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 384]

Models = dict[Key, LinearModel]


@dataclass(frozen=True, eq=False)
class Work:
    """One fold of our sweep: its rows, its scores, and our model for each k and C."""

    rows: tuple[HostArray, HostArray]
    scores: tuple[HostArray, HostArray]
    labels: HostArray
    models: Models = field(default_factory=dict)


def recorded(sweep: Callable[[], object], X: HostArray) -> list[Work]:
    """The problems that a sweep solves, those of its busiest fold first."""
    works: dict[Fold, Work] = {}
    train = Fold._train

    def noted(fold: Fold, k: int, C: float, *others: Any) -> LinearModel:
        if fold not in works:
            rows = X[fold.training], X[fold.held_out if len(fold.held_out) else [0]]
            scores = tuple(project(ArraySource(part), fold.fitted) for part in rows)
            works.setdefault(fold, Work(rows, scores, fold.labels))
        model = works[fold].models[k, C] = train(fold, k, C, *others)
        return model

    with patch.object(Fold, "_train", noted):
        sweep()
    return sorted(works.values(), key=lambda work: (-len(work.models), work.labels.tobytes()))


def _decompose(works: list[Work], backend: Any, options: Options) -> None:
    for work in works:
        fitted = backend.fit_pca(work.rows[0], work.rows[0].shape[1], options)
        for part in work.rows:
            backend.project(part, fitted, options)


def _train(works: list[Work], backend: Any, options: Options) -> Models:
    """The first fold's models. Each k starts from the one before."""
    found: list[Models] = []
    with backend.calling(options) as arguments:
        for work in works:
            (training, held_out), latest = work.scores, {}
            found.append({})
            for k, C in sorted(work.models):
                model = backend.classes()[1](**backend.penalty(C), **arguments)
                if C in latest:
                    coef, model.warm_start = latest[C].coef_, True
                    model.coef_ = np.pad(coef, [(0, 0), (0, k - coef.shape[1])])
                    model.intercept_ = latest[C].intercept_
                latest[C] = model.fit(training[:, :k], work.labels)
                model.predict(held_out[:, :k])
                found[-1][k, C] = model_of(model, "")
    return found[0]


def sweep(X: HostArray, y: HostArray, **settings: Any) -> list[Leg]:
    """The recipe's two stages are tuned apart. Quality is the worst gap in the first fold."""
    ours = partial(pcabench.sweep, X, y, **settings)
    first, *_ = works = recorded(ours, X)
    rows, dims = first.rows[0].shape

    @cache
    def referee(k: int, C: float) -> LogisticReferee:
        made = LogisticReferee(ArraySource(first.scores[0][:, :k], first.labels), C)
        made.gap(first.models[k, C])  # the optimum is found sooner from nearby
        return made

    def error(answer: Any) -> float:
        models = answer if isinstance(answer, dict) else first.models
        return max(referee(*key).gap(model) for key, model in models.items())

    exact = peers_for(Problem("pca", rows, dims, dims), partial(_decompose, works))
    problem = Problem("logistic", rows, dims, int(first.labels.max()) + 1, centred=True)
    return [
        Leg(lambda: None, [replace(peer, grids=peer.grids[:1]) for peer in exact], lambda _: 0),
        Leg(ours, likeliest_first(peers_for(problem, partial(_train, works))), error),
    ]


def _phrasebank() -> list[Leg]:
    X, y = phrasebank()
    split = np.where(np.random.default_rng(0).random(len(X)) < 0.2, "validation", "train")
    return sweep(X, y, components=BERT_COUNTS, C=1.0, split=split)


def _intents(load: Callable[[], Dataset], C: float) -> list[Leg]:
    data = load()
    split = np.where(data.split == "train", "train", "validation")
    return sweep(data.X, data.codes, components=MINILM_COUNTS, C=C, split=split)


CASES = [
    Case("sweep-bert", "Sweep of 16 k, PhraseBank, C=1, one split", _phrasebank, 6),
    Case(
        "sweep-banking",
        "Sweep of 11 k, Banking77, C=10, one split",
        partial(_intents, banking, 10.0),
        20,
        rounds=3,
    ),
    Case(
        "sweep-clinc",
        "Sweep of 11 k, CLINC150, C=30, one split",
        partial(_intents, clinc, 30.0),
        rounds=3,
    ),
    Case(
        "sweep-bert-default",
        "Sweep, PhraseBank, defaults: five folds and a search for C",
        lambda: sweep(*phrasebank()),
        rounds=3,
    ),
]
