"""PCA, truncated SVD and projection."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import pcabench
from bench.speed.case import Case, Leg, Load, peers_for
from bench.speed.data import banking, banking_tfidf, clinc, embeddings
from bench.speed.logistic_cases import likeliest_first, phrasebank
from pcabench.backends.fitted import decomposition_of
from pcabench.backends.protocol import Backend, Options, Problem, Training
from pcabench.data.sources.base import ArraySource
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.measure.referee.decomposition import DecompositionReferee, projection_faults
from pcabench.measure.referee.logistic import LogisticReferee
from pcabench.measure.referee.sparse import SparseDecompositionReferee
from pcabench.runtime.arrays import Array, HostArray, is_sparse


def _shortfall(X: Array, k: int, centre: bool) -> Callable[[Decomposition], float]:
    if is_sparse(X):
        referee = SparseDecompositionReferee(X, centre=centre)
    else:
        referee = DecompositionReferee(ArraySource(X), centre=centre)

    def error(fitted: Decomposition) -> float:
        score = referee.score(fitted, k)
        return math.inf if score.faults else score.shortfall

    return error


def fit(X: Array, k: int, *, centre: bool = True, **settings: float) -> Leg:
    (rows, dims), sparse = X.shape, is_sparse(X)
    estimator = partial(pcabench.PCA if centre else pcabench.TruncatedSVD, k, **settings)
    referee = cache(partial(_shortfall, X, k, centre))

    def theirs(backend: Backend, options: Options) -> Decomposition:
        return (backend.fit_pca if centre else backend.fit_svd)(backend.upload(X), k, options)

    def error(answer: Any) -> float:
        if not isinstance(answer, Decomposition):
            answer = decomposition_of(answer, "", centred=centre)
        return referee()(replace(answer, axes=answer.axes.astype(np.float64)))

    problem = Problem("pca" if centre else "svd", rows, dims, k, sparse)
    product = 0 if sparse else rows * dims * min(rows, dims)
    load = Load(product, 0 if sparse else X.nbytes, X.dtype == np.float64)
    return Leg(lambda: estimator().fit(X), peers_for(problem, theirs), error, lambda _: load)


def transform(X: HostArray, k: int, rows: int) -> Leg:
    """Each library applies a decomposition of its own."""
    sample, given = X[:4000], X[:rows]
    ours = pcabench.PCA(k).fit(sample)
    record = decomposition_of(ours, "", centred=True)

    @cache
    def own(backend: Backend) -> Decomposition:
        return backend.fit_pca(sample, k, backend.accurate(problem))

    def theirs(backend: Backend, options: Options) -> tuple[Decomposition, HostArray]:
        fitted = own(backend)
        if rows == 1:  # a user would configure the library once, not for each row
            return fitted, (getattr(fitted.native, "apply", None) or fitted.native.transform)(given)
        return fitted, backend.project(given, fitted, {"assume_finite": True})

    def error(answer: tuple[Decomposition, HostArray]) -> float:
        return math.inf if projection_faults(given[:256], answer[1][:256], answer[0]) else 0

    problem = Problem("pca", *sample.shape, k)
    peers = [replace(peer, grids=[[{}]]) for peer in peers_for(problem, theirs)]
    for peer in peers:
        peer.run({})
    load = Load(2 * given.size * k, given.nbytes)
    return Leg(lambda: (record, ours.transform(given)), peers, error, lambda _: load)


def pipeline(**settings: float) -> list[Leg]:
    """Each stage has its own best peer, and all classifiers train on the same scores."""
    (X, y), k = embeddings(200_000, 768), 256
    scores = pcabench.PCA(k).fit_transform(X)
    referee = LogisticReferee(ArraySource(scores, y), 1.0)

    def ours() -> LinearModel:
        model = pcabench.LogisticRegression().fit(scores, y)
        model.predict(scores)
        return LinearModel(model.coef_, model.intercept_, int(model.n_iter_[0]), "")

    def theirs(backend: Backend, options: Options) -> LinearModel:
        model = backend.fit_logistic(scores, Training(y, 3, 1.0), options)
        backend.predict(scores, model, options)
        return model

    peers = peers_for(Problem("logistic", len(X), k, 3, centred=True), theirs)
    train = Leg(ours, likeliest_first(peers), referee.gap, lambda _: Load(bytes=2 * scores.nbytes))
    return [fit(X, k, **settings), transform(X, k, len(X)), train]


def rows_of(rows: int, dims: int) -> HostArray:
    return embeddings(rows, dims)[0]


def _pca(
    name: str, rows: int, dims: int, k: int, note: str = "", change: Any = None, **case: Any
) -> Case:
    settings = {"tol": case.pop("tol")} if "tol" in case else {}
    work = f"PCA {rows:,} x {dims:,}, k={k}{note and ', '}{note}"
    change = change or (lambda X: X)
    return Case(name, work, lambda: [fit(change(rows_of(rows, dims)), k, **settings)], **case)


def _flat(X: HostArray) -> HostArray:
    return np.random.default_rng(0).standard_normal(X.shape, np.float32) + np.float32(1)


def _sorted(X: HostArray) -> HostArray:
    return X[np.argsort(X[:, :64].sum(axis=1))]


def _transform(name: str, rows: int, k: int) -> Case:
    work = f"Transform {rows:,} x 768, k={k}"
    return Case(name, work, lambda: [transform(rows_of(max(rows, 50_000), 768), k, rows)])


TFIDF = "TF-IDF of Banking77, 13,083 x 26,844"
PIPELINE = "PCA, transform, train, predict: 200,000 x 768, k=256"
CASES = [
    Case("pca-bert", "PCA PhraseBank, 4,846 x 768, k=50", lambda: [fit(phrasebank()[0], 50)]),
    Case("pca-banking", "PCA Banking77, 13,083 x 384, k=96", lambda: [fit(banking().X, 96)]),
    Case("pca-clinc", "PCA CLINC150, 22,500 x 384, k=160", lambda: [fit(clinc().X, 160)]),
    _pca("pca-200k", 200_000, 768, 128, target=2),
    _pca("pca-200k-tol", 200_000, 768, 128, "`tol=1e-3`", tol=1e-3, target=4, like="pca-200k"),
    _pca("pca-1536", 150_000, 1536, 256, target=2.5),
    _pca("pca-3072", 30_000, 3072, 256, target=3),
    _pca("pca-wide", 2000, 4096, 64, target=3),
    Case(
        "svd-sparse",
        f"SVD, {TFIDF}, k=128",
        lambda: [fit(banking_tfidf()[0], 128, centre=False)],
    ),
    Case("pipeline", PIPELINE, pipeline, 3),
    Case(
        "pipeline-tol",
        "The same with `PCA(tol=1e-3)`",
        partial(pipeline, tol=1e-3),
        3,
        like="pipeline",
    ),
    _pca("pca-200-rows", 200, 768, 16),
    _pca("pca-tiny", 200, 32, 8),
    _pca("pca-2000", 2000, 768, 16),
    _pca("pca-wide-all", 640, 768, 640),
    _pca("pca-narrow", 2_000_000, 32, 8),
    _pca("pca-flat", 50_000, 768, 64, "flat spectrum", _flat),
    _pca("pca-k2", 50_000, 768, 2),
    _pca("pca-all", 50_000, 768, 768),
    _pca("pca-float64", 50_000, 768, 64, "float64", lambda X: X.astype(np.float64)),
    _pca("pca-float16", 50_000, 768, 64, "float16", lambda X: X.astype(np.float16)),
    _pca("pca-fortran", 50_000, 768, 64, "Fortran order", np.asfortranarray),
    _pca(
        "pca-sorted-tol",
        200_000,
        768,
        128,
        "sorted, `tol=1e-3`",
        _sorted,
        tol=1e-3,
        like="pca-200k",
    ),
    _pca("pca-one-thread", 50_000, 768, 64, "one thread", threads=1),
    Case(
        "svd-dense", "SVD 50,000 x 768, k=64", lambda: [fit(rows_of(50_000, 768), 64, centre=False)]
    ),
    Case("svd-small", "SVD 300 x 300, k=20", lambda: [fit(rows_of(300, 300), 20, centre=False)]),
    Case("svd-sparse-k8", f"SVD, {TFIDF}, k=8", lambda: [fit(banking_tfidf()[0], 8, centre=False)]),
    Case("pca-sparse", f"PCA, {TFIDF}, k=64", lambda: [fit(banking_tfidf()[0], 64)]),
    _transform("transform", 200_000, 256),
    _transform("transform-k2", 200_000, 2),
    _transform("transform-one-row", 1, 64),
]
