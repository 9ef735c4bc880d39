"""Thin, seeded adapters on the libraries that draw maps and explain models."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pcabench.extras import need
from pcabench.runtime.arrays import HostArray

Output = Callable[[HostArray], HostArray]
"""A model's one number for each row."""

LIME_POINTS = 5_000


def tsne(points: HostArray, seed: int) -> HostArray:
    from sklearn.manifold import TSNE

    start = "pca" if points.shape[1] > 1 else "random"
    perplexity = min(30.0, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, init=start, random_state=seed).fit_transform(points)


def umap(points: HostArray, seed: int) -> HostArray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of future defaults, and of its fallbacks for few rows
        library = need("umap", "inspect", "UMAP")
        neighbours = min(15, len(points) // 3)
        return library.UMAP(neighbours, random_state=seed, n_jobs=1).fit_transform(points)


def shap_values(
    output: Output, row: HostArray, background: HostArray, orders: int, seed: int
) -> tuple[HostArray, float]:
    """Each column's Shapley value, and the mean output on the background that they start from.

    The columns are switched on and off in `orders` random orders.
    """
    shap = need("shap", "inspect", "SHAP")
    masker = shap.maskers.Independent(background, max_samples=len(background))
    callers = np.random.get_state()  # noqa: NPY002 - shap seeds the global generator
    try:
        explainer = shap.PermutationExplainer(output, masker, seed=seed)
        found = explainer(row[None], max_evals=orders * (2 * len(row) + 1), silent=True)
    finally:
        np.random.set_state(callers)  # noqa: NPY002
    return found.values[0], float(found.base_values[0])


def lime_values(
    output: Output, row: HostArray, training: HostArray, seed: int
) -> tuple[HostArray, float]:
    """What each column adds in a linear model fitted around `row`, and that model's R².

    LIME's default draws every column anew, which in many dimensions never comes near the row.
    """
    tabular: Any = need("lime.lime_tabular", "inspect", "LIME")
    explainer = tabular.LimeTabularExplainer(
        training,
        mode="regression",
        feature_selection="none",
        discretize_continuous=False,
        sample_around_instance=True,
        random_state=seed,
    )
    found = explainer.explain_instance(row, output, num_samples=LIME_POINTS)
    slopes = np.array([slope for _, slope in sorted(found.local_exp[1])])
    return slopes * (row - explainer.scaler.mean_) / explainer.scaler.scale_, float(found.score)
