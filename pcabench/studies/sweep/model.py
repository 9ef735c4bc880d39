"""The model that a sweep saves, and the scikit-learn estimator that it is opened as."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.estimators.stored import StoredModel, read_model
from pcabench.runtime.arrays import is_sparse
from pcabench.runtime.threads import own_threads
from pcabench.selection.folds import Fold
from pcabench.studies.sweep.records import Sweep


def stored_model(
    data: Dataset, final: Fold, fitted: Decomposition, model: LinearModel | None, record: Sweep
) -> StoredModel:
    """At full width the projection is left out, and the classifier reads the vectors."""
    reduces = record.k_saved < record.dims
    if model is not None and reduces:  # components beyond the rank were not trained on
        unused = record.k_saved - model.coef.shape[1]
        model = replace(model, coef=np.pad(model.coef, [(0, 0), (0, unused)]))
    elif model is not None and not is_sparse(data.X):  # it was trained on all the scores
        assert fitted.mean is not None
        with own_threads():  # BLAS's would spin on into whatever follows the sweep
            coef = model.coef.astype(np.float64) @ fitted.axes[: model.coef.shape[1]]
            model = replace(model, coef=coef, intercept=model.intercept - coef @ fitted.mean)
    return StoredModel(
        dims=record.dims,
        rows=record.training_rows,
        backend=record.backend,
        projection=fitted.head(record.k_saved) if reduces else None,
        classifier=model,
        classes=None if data.classes is None else data.classes[final.present],
        C=record.row(record.k_saved).C,
        text_step=data.text_step,
    )


def estimator_of(stored: StoredModel, using: str | None = None) -> Any:
    """With a first step "features", if the rows were made from texts."""
    from sklearn.pipeline import Pipeline

    from pcabench.methods.features.transformer import TextsToRows

    rest = stored.estimator()
    if stored.text_step is None:
        return rest
    steps = rest.steps if isinstance(rest, Pipeline) else [("reduce", rest)]
    return Pipeline([("features", TextsToRows(stored.text_step, using)), *steps])


def load_model(path: str | os.PathLike[str], *, using: str | None = None) -> Any:
    """The fitted scikit-learn estimator in a sweep's folder or model file.

    If its rows were made from texts, it takes texts as well as rows. `using` says where the
    Hugging Face folder or the word vectors that made them are now.
    """
    return estimator_of(read_model(path), using)
