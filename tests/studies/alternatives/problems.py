"""Small labelled problems, and results made up from the rows that each method gets right."""

import numpy as np
import pytest

from pcabench.selection.significance import PairedTest, mean_score
from pcabench.studies.alternatives import timing
from pcabench.studies.alternatives.pareto import ranked
from pcabench.studies.alternatives.records import MethodResult


@pytest.fixture
def quick(monkeypatch):
    """One timed pass, and little training for the networks, whose quality is tested elsewhere."""
    monkeypatch.setattr(timing, "_SAMPLES", 1)
    monkeypatch.setattr(timing, "_SMALL_SECONDS", 0)
    monkeypatch.setattr("pcabench.methods.networks._MOST_EPOCHS", 5)
    monkeypatch.setattr("pcabench.methods.classifiers._TREES", 10)


def clouds(rows=400, width=16, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(3, width))[y] * 0.6 + 2
    return X.astype(np.float32), y


def sentences(rows=300):
    """The label is told by one word in six. Each text also has a word of its own."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    filler = rng.integers(40, size=(rows, 4))
    texts = [
        f"{('sad', 'glad')[label]} only{n} " + " ".join(f"word{w}" for w in filler[n])
        for n, label in enumerate(y)
    ]
    return texts, y


def compared(right, sizes, seconds):
    """Points that are right on these rows, judged."""
    points, scores = [], {}
    for n, own in enumerate(right):
        costs = {"bytes": sizes[n], "seconds": seconds[n]}
        points.append(MethodResult(str(n), "vectors", "pca", n, "logistic", **costs))
        scores[str(n)] = mean_score(own)
    return ranked(points, scores, PairedTest(np.arange(len(right[0])), 1 / len(right[0])))
