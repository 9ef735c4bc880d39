"""Centre the rows of a logistic regression, for libraries that do not do so themselves.

The intercept has no penalty, so the optimum is the same. But embeddings share a large mean, which
couples the intercept to every coefficient and costs a solver without a preconditioner dearly.
"""

from collections.abc import Callable
from typing import Any

from array_api_compat import array_namespace

from pcabench.backends.protocol import Ladder, Options, Problem
from pcabench.runtime.arrays import Array

CENTRE = "centre"
"""The option's name."""


def with_centring(problem: Problem, ladders: list[Ladder]) -> list[Ladder]:
    """Each solver on centred rows, and then on rows as they are, since the copy may not pay."""
    if problem.sparse or problem.centred:
        return ladders
    centred: list[Ladder] = [[{**each, CENTRE: True} for each in ladder] for ladder in ladders]
    return centred + ladders


def fit_rows(model: Any, fit: Callable[[Array], object], X: Array, options: Options) -> None:
    """`fit` the estimator `model`, on centred rows if so asked. It then takes rows like `X`."""
    if not options.get(CENTRE):
        fit(X)
        return
    xp = array_namespace(X)
    mean = xp.ones(X.shape[0], dtype=X.dtype, device=X.device) @ X / X.shape[0]
    fit(X - mean)
    model.intercept_ = model.intercept_ - model.coef_ @ xp.astype(mean, model.coef_.dtype)
