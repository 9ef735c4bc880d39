"""Data whose answers are known, and ways to leave out the slow libraries."""

import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from sklearn.manifold import TSNE

from pcabench import inspect, load
from pcabench.data.splits import make_splits
from pcabench.studies.inspect.sample import draw_sample
from pcabench.studies.inspect.space import Space

EXTRA = ("umap", "shap", "lime.lime_tabular")


def space_of(X, y=None, *, k, **reading):
    data = load(X, y, **reading)
    return Space(draw_sample(data, make_splits(data, 0), 20_000, (), 0), k, 0)


def graded(rows, dims, seed=0):
    """Independent columns, each narrower than the last, so component j is column j - 1."""
    return np.random.default_rng(seed).standard_normal((rows, dims)) * 0.7 ** np.arange(dims)


def blobs(rows, count, dims=10, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % count
    return 8 * rng.standard_normal((count, dims))[y] + rng.standard_normal((rows, dims)), y


@contextmanager
def without(*modules, epochs=3):
    """Also with short trainings and a short t-SNE, which are most of an inspection's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pcabench.methods.networks._MOST_EPOCHS", epochs)
        patch.setattr("sklearn.manifold.TSNE", partial(TSNE, max_iter=260))
        for module in modules:
            patch.setitem(sys.modules, module, None)
        yield


def inspect_core(*arguments, epochs=3, **options):
    """As with the core install alone. Give more `epochs` where the network must learn."""
    with without(*EXTRA, epochs=epochs):
        return inspect(*arguments, **options)
