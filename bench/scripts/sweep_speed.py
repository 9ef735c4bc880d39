"""The sweep against scikit-learn's best recipe: one PCA a fold, sliced for each k.

The recipe solves the same problems: the same folds, counts and values of C. Its solver,
tolerance and thread count are tuned off the clock, to the fastest that keeps every fit
of the first fold within the referee's target.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import pcabench
from pcabench.backends.protocol import tolerances
from pcabench.data.arrays import HostArray
from pcabench.data.dataset import Dataset
from pcabench.data.source import ArraySource
from pcabench.data.threads import cpu_count
from pcabench.engine.records import LinearModel
from pcabench.measure.clock import settle
from pcabench.measure.machine import describe_machine
from pcabench.measure.referee import TARGET
from pcabench.measure.referee.logistic import LogisticReferee
from pcabench.studies.folds import Fold

BERT_COUNTS = [5, 10, 20, 30, 40, 50, 75, 100, 150, 200, 250, 300, 400, 500, 600, 768]
# Judging only these counts saves minutes, and can only loosen the recipe's tolerance.
TUNED_UP_TO = {"banking-default": 96}
BANKING_COUNTS = [4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 384]


@dataclass(frozen=True)
class Work:
    """One fold of a sweep: its rows, and the k and C of each fit."""

    training: HostArray
    held_out: HostArray
    fits: list[tuple[int, float]]


@dataclass(frozen=True)
class Recipe:
    solver: str
    tol: float
    threads: int
    warm: bool


def recorded(sweep: Callable[[], object]) -> list[Work]:
    """The problems that a sweep solves."""
    fits: dict[Fold, set[tuple[int, float]]] = {}
    train = Fold._train

    def model(fold: Fold, k: int, C: float, start: LinearModel | None) -> LinearModel:
        fits.setdefault(fold, set()).add((k, C))
        return train(fold, k, C, start)

    with patch.object(Fold, "_train", model):
        sweep()
    found = [Work(fold.training, fold.held_out, sorted(own)) for fold, own in fits.items()]
    return sorted(found, key=lambda work: (-len(work.fits), work.held_out[:1].tolist()))


def follow(
    recipe: Recipe, data: Dataset, work: Work
) -> Iterator[tuple[HostArray, LogisticRegression]]:
    """Fit and score each k, and yield its features and model."""
    X, y = data.X[work.training], data.codes[work.training]
    pca = PCA(svd_solver="covariance_eigh").fit(X)
    scores = pca.transform(X)
    held = pca.transform(data.X[work.held_out]) if len(work.held_out) else scores[:1]
    latest: dict[float, LogisticRegression] = {}
    with threadpool_limits(recipe.threads), config_context(assume_finite=True):
        for k, C in work.fits:
            model = LogisticRegression(C=C, solver=recipe.solver, tol=recipe.tol, max_iter=10_000)
            if recipe.warm and C in latest:
                before, model.warm_start = latest[C], True
                model.coef_ = np.pad(before.coef_, [(0, 0), (0, k - before.coef_.shape[1])])
                model.intercept_ = before.intercept_
            latest[C] = model.fit(scores[:, :k], y)
            model.predict(held[:, :k])
            yield scores[:, :k], model


def seconds(work: Callable[[], object]) -> float:
    settle()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def by_recipe(recipe: Recipe, data: Dataset, works: list[Work]) -> None:
    for work in works:
        for _ in follow(recipe, data, work):
            pass


def tuned(data: Dataset, work: Work, warm: bool) -> Recipe:
    """Each solver takes its loosest passing tolerance, and is dropped once it is behind."""
    y, features = data.codes[work.training], {}

    @cache
    def referee(k: int, C: float) -> LogisticReferee:
        return LogisticReferee(ArraySource(np.ascontiguousarray(features[k]), y), C)

    def trial(recipe: Recipe, limit: float, judge: bool) -> float | None:
        """Seconds, infinite once past `limit`, or None if a fit misses the target."""
        spent, began = 0.0, time.perf_counter()
        for X, model in follow(recipe, data, work):
            if (spent := spent + time.perf_counter() - began) > limit:
                return np.inf
            features[X.shape[1]] = X
            answer = LinearModel(model.coef_, model.intercept_, 0, "")
            if judge and referee(X.shape[1], model.C).gap(answer) > TARGET:
                return None
            began = time.perf_counter()
        return spent

    times: dict[Recipe, float] = {}
    for solver in ("newton-cg", "lbfgs"):
        for tol in tolerances(1e-2, 1e-8):
            recipe = Recipe(solver, tol, 1, warm)
            if (spent := trial(recipe, min(times.values(), default=np.inf), True)) is not None:
                times[recipe] = spent
                break
    best = min(times, key=times.get)
    threaded = replace(best, threads=cpu_count())
    return threaded if trial(threaded, times[best], False) < times[best] else best


def race(
    name: str, data: Dataset, repeats: int, warm: bool, **options: object
) -> dict[str, object]:
    ours = partial(pcabench.sweep, data.X, data.codes, **options)
    works = recorded(ours)
    judged = [fit for fit in works[0].fits if fit[0] <= TUNED_UP_TO.get(name, np.inf)]
    recipe = tuned(data, replace(works[0], fits=judged), warm)
    pairs = [
        (seconds(ours), seconds(partial(by_recipe, recipe, data, works))) for _ in range(repeats)
    ]
    fast, slow = map(median, zip(*pairs, strict=True))
    fits = sum(len(work.fits) for work in works)
    found = {"work": name, "fits": fits, "pcabench": fast, "recipe": slow, "ratio": slow / fast}
    return {**found, "settings": asdict(recipe), "cpu": describe_machine().cpu}


def main(folder: Path, only: list[str], warm: bool) -> None:
    warnings.simplefilter("ignore")
    bert = pcabench.load(folder / "phrasebank/bert.npy", folder / "phrasebank/labels.txt")
    bert = replace(bert, X=np.array(bert.X))
    banking = pcabench.load(folder / "banking77/minilm.parquet")
    fifth = np.where(np.random.default_rng(0).random(len(bert.X)) < 0.2, "validation", "train")
    released = np.where(banking.split == "test", "validation", "train")
    races = {
        "bert-fixed": (bert, 5, {"components": BERT_COUNTS, "C": 1.0, "split": fifth}),
        "banking-fixed": (banking, 3, {"components": BANKING_COUNTS, "C": 10.0, "split": released}),
        "bert-default": (bert, 3, {}),
        "banking-default": (banking, 1, {"split": banking.split}),
    }
    for name in only or races:
        data, repeats, options = races[name]
        print(json.dumps(race(name, data, repeats, warm, **options)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="the folder with phrasebank/ and banking77/")
    parser.add_argument("only", nargs="*", help="the races to run")
    parser.add_argument("--warm", action="store_true", help="start each k from the one before")
    main(**vars(parser.parse_args()))
