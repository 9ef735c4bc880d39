"""Logistic regression, and its predictions."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import pcabench
from bench.speed.case import Case, Leg, Load, Peer, peers_for
from bench.speed.data import banking, banking_tfidf, clinc, embeddings, real
from pcabench.backends.centring import CENTRE
from pcabench.backends.protocol import Backend, Options, Problem, Training
from pcabench.data.dataset import Dataset
from pcabench.data.sources.base import ArraySource
from pcabench.engine.records import LinearModel
from pcabench.measure.referee.logistic import LogisticReferee, prediction_faults
from pcabench.runtime.arrays import Array, HostArray, is_sparse

Labelled = tuple[Array, HostArray]


def _record(answer: Any) -> LinearModel:
    if isinstance(answer, LinearModel):
        return answer
    return LinearModel(answer.coef_, answer.intercept_, int(answer.n_iter_[0]), "")


def likeliest_first(peers: list[Peer]) -> list[Peer]:
    """Tuning drops what is behind, so an early leader saves it minutes."""
    first = {"sklearn newton-cg": 0, "sklearnex lbfgs": 1, "sklearn lbfgs": 2}
    single = [replace(peer, grids=[grid]) for peer in peers for grid in peer.grids]

    def order(peer: Peer) -> tuple[bool, int]:
        options = peer.grids[0][0]
        return CENTRE not in options, first.get(f"{peer.name} {options['solver']}", 3)

    return sorted(single, key=order)


def train(X: Array, y: HostArray, C: float) -> Leg:
    y = np.unique(y, return_inverse=True)[1]
    classes = int(y.max()) + 1
    referee = LogisticReferee(ArraySource(X, y), C)

    def theirs(backend: Backend, options: Options) -> LinearModel:
        return backend.fit_logistic(backend.upload(X), Training(y, classes, C), options)

    def load(answer: Any) -> Load:
        """Our own passes over all rows. Setting them up counts against us."""
        passes = _record(answer).iterations + 1
        if is_sparse(X) or X.nbytes < 2**22:
            return Load()
        flops = 4 * X.size * (classes - 1) * passes
        return Load(flops, X.nbytes * passes * (X.nbytes > 2**26), X.dtype == np.float64)

    centred = not is_sparse(X) and np.allclose(X.mean(axis=0, dtype=float), 0, atol=1e-5)
    peers = peers_for(Problem("logistic", *X.shape, classes, is_sparse(X), centred), theirs)
    return Leg(
        lambda: pcabench.LogisticRegression(C).fit(X, y),
        likeliest_first(peers),
        lambda answer: referee.gap(_record(answer)),
        load,
    )


def predict(rows: int) -> Leg:
    """Each library applies a model of its own, and is configured once, not for each call."""
    X, y = embeddings(50_000, 768)
    ours, given = pcabench.LogisticRegression().fit(X[:2000], y[:2000]), X[:rows]

    @cache
    def own(backend: Backend) -> LinearModel:
        return backend.fit_logistic(X[:2000], Training(y[:2000], 3, 1.0), {})

    def theirs(backend: Backend, _: Options) -> tuple[LinearModel, HostArray]:
        return own(backend), own(backend).native.predict(given)

    def error(answer: tuple[Any, HostArray]) -> float:
        return math.inf if prediction_faults(given, answer[1], _record(answer[0])) else 0

    peers = [replace(p, grids=[[{}]]) for p in peers_for(Problem("logistic", 2000, 768, 3), theirs)]
    for peer in peers:
        peer.run({})
    load = Load(bytes=given.nbytes * (rows > 1))
    return Leg(lambda: (ours, ours.predict(given)), peers, error, lambda _: load)


def phrasebank() -> Labelled:
    return np.load(real("phrasebank/bert.npy")), np.loadtxt(real("phrasebank/labels.txt"), str)


def _training(data: Callable[[], Dataset], k: int | None = None) -> Labelled:
    """The training rows, or `k` PCA scores of them."""
    whole = data()
    rows = whole.take(np.flatnonzero(whole.split == "train"))
    return pcabench.PCA(k).fit_transform(rows.X) if k else rows.X, rows.codes


def _phrasebank_scores() -> Labelled:
    X, y = phrasebank()
    return pcabench.PCA(128).fit_transform(X), y


def _phrasebank_tfidf() -> Labelled:
    from sklearn.feature_extraction.text import TfidfVectorizer

    lines = real("phrasebank/Sentences_50Agree.txt").read_text("latin-1").strip().split("\n")
    texts, labels = zip(*(line.rsplit("@", 1) for line in lines), strict=True)
    words = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32)
    return words.fit_transform(texts), np.array(labels)


def _digits() -> Labelled:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return X / 16, y


def _scores(k: int) -> Labelled:
    X, y = embeddings(200_000, 768)
    return pcabench.PCA(k).fit_transform(X), y


def _logits(X: HostArray, classes: int) -> HostArray:
    logits = (X - X.mean(axis=0)) @ np.random.default_rng(0).standard_normal((X.shape[1], classes))
    return logits / logits.std()


def _rare() -> Labelled:
    X = embeddings(200_000, 128)[0]
    odds = 2 * _logits(X, 1)[:, 0] + np.random.default_rng(1).logistic(size=len(X))
    return X, odds > np.quantile(odds, 0.999)


def _separable() -> Labelled:
    X = embeddings(20_000, 128)[0]
    noise = np.random.default_rng(1).gumbel(size=(len(X), 3))
    return X, np.argmax(100 * _logits(X, 3) + noise, axis=1)


def _case(name: str, work: str, data: Callable[[], Labelled], C: float = 1.0, **case: Any) -> Case:
    return Case(f"logistic-{name}", f"Logistic, {work}", lambda: [train(*data(), C)], **case)


def _synthetic(
    name: str, rows: int, dims: int, classes: int, note: str = "", change: Any = None, **case: Any
) -> Case:
    def data() -> Labelled:
        X, y = embeddings(rows, dims, classes)
        return change(X) if change else X, y

    work = f"{rows:,} x {dims:,}, {classes:,} classes{note and ', '}{note}"
    return _case(name, work, data, **case)


def _intents(name: str, work: str, data: Callable[[], Dataset], k: int | None, C: float) -> Case:
    return _case(name, f"{work}, C={C}", partial(_training, data, k), C, target=5, rounds=3)


CASES = [
    _case("bert", "PhraseBank, 4,846 x 768, 3 classes", phrasebank, target=6),
    _case("bert-128", "128 PCA scores of PhraseBank", _phrasebank_scores),
    _intents("banking", "Banking77, 10,003 x 384, 77 classes", banking, None, 10),
    _intents("banking-96", "96 PCA scores of Banking77", banking, 96, 10),
    _intents("clinc", "CLINC150, 15,000 x 384, 150 classes", clinc, None, 30),
    _intents("clinc-96", "96 PCA scores of CLINC150", clinc, 96, 30),
    _case("scores", "256 PCA scores, 200,000 rows, 3 classes", lambda: _scores(256), target=10),
    _synthetic("raw", 100_000, 768, 5, target=15, rounds=3),
    _case("scores-16", "16 PCA scores, 200,000 rows, 3 classes", lambda: _scores(16)),
    _synthetic("200-rows", 200, 768, 3),
    _synthetic("wide", 500, 3072, 2),
    _synthetic("tiny", 500, 8, 3),
    _case("digits", "scikit-learn's digits, 1,797 x 64, 10 classes", _digits),
    _synthetic("narrow", 2_000_000, 32, 3, rounds=3),
    _synthetic("150-classes", 15_000, 256, 150, rounds=3),
    _synthetic("2000-classes", 8000, 32, 2000, rounds=3),
    _case("rare", "200,000 x 128, two classes at 1:1000", _rare),
    _case("separable", "20,000 x 128, 3 classes, nearly separable, C=1e4", _separable, 1e4),
    _synthetic("float64", 30_000, 256, 3, "float64", lambda X: X.astype(np.float64)),
    _synthetic("float16", 30_000, 256, 3, "float16", lambda X: X.astype(np.float16)),
    _synthetic("fortran", 30_000, 256, 3, "Fortran order", np.asfortranarray),
    _synthetic("one-thread", 30_000, 256, 3, "one thread", threads=1),
    _case("sparse", "TF-IDF of PhraseBank, 4,846 x 58,721, 3 classes, C=10", _phrasebank_tfidf, 10),
    _case(
        "sparse-77",
        "TF-IDF of Banking77, 13,083 x 26,844, 77 classes, C=10",
        banking_tfidf,
        10,
        rounds=3,
    ),
    Case("predict", "Predict 50,000 x 768, 3 classes", lambda: [predict(50_000)]),
    Case("predict-one-row", "Predict 1 x 768, 3 classes", lambda: [predict(1)]),
]
