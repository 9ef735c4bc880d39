"""The saved model: plain arrays and a JSON header in a .npz file. Nothing is pickled."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pcabench import __version__
from pcabench.data.arrays import HostArray
from pcabench.data.files import check_outputs, replacing
from pcabench.data.text_step import STEP_MEMBER, TextStep
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import InputError

FORMAT, FORMAT_VERSION = "pcabench-model", 1
MODEL_NAME = "model.npz"


def score_dtype(vectors: np.dtype[Any]) -> np.dtype[Any]:
    """Reduced vectors are stored in the type of the originals, or for integers in float32."""
    return vectors if vectors.kind == "f" else np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A projection, a classifier on its scores, or both. Without a projection, rows pass as is."""

    dims: int
    rows: int
    backend: str
    projection: Decomposition | None = None
    classifier: LinearModel | None = None
    classes: HostArray | None = None
    C: float | None = None
    text_step: TextStep | None = None
    """How texts become the rows that it takes."""

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, inputs: Iterable[Path] = ()
    ) -> None:
        check_outputs(Path(path), inputs=inputs, overwrite=overwrite)
        header: dict[str, Any] = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "pcabench": __version__,
            **{name: getattr(self, name) for name in ("dims", "rows", "backend")},
        }
        arrays: dict[str, Any] = {}
        if (fitted := self.projection) is not None:
            header["projection"] = {
                "solver": fitted.solver,
                "total_variance": fitted.total_variance,
            }
            arrays |= {"axes": fitted.axes, "variances": fitted.variances, "noise": fitted.floor}
            arrays |= {"singular_values": fitted.singular_values}
            arrays |= {} if fitted.mean is None else {"mean": fitted.mean}
        if (model := self.classifier) is not None:
            header["classifier"] = {"solver": model.solver, "C": self.C}
            header["classifier"] |= {"iterations": model.iterations, "converged": model.converged}
            arrays |= {"coef": model.coef, "intercept": model.intercept}
        if (classes := self.classes) is not None:
            arrays["classes"] = np.array(classes.tolist()) if classes.dtype.hasobject else classes
        if self.text_step is not None:
            arrays[STEP_MEMBER] = np.frombuffer(self.text_step.dumps(), np.uint8)
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            np.savez(file, header=json.dumps(header), allow_pickle=False, **arrays)

    def estimator(self) -> Any:
        """A fitted scikit-learn Pipeline, or the transformer alone if there is no classifier."""
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import FunctionTransformer

        from pcabench.estimators.decomposition import PCA, TruncatedSVD
        from pcabench.estimators.logistic import LogisticRegression

        if (fitted := self.projection) is None:
            reducer = FunctionTransformer(validate=True, accept_sparse=True)
            reducer.fit(np.zeros((1, self.dims)))
        else:
            reducer = (TruncatedSVD if fitted.mean is None else PCA)(len(fitted.axes))
            reducer.adopt(fitted, self.rows, np.float64, self.backend)
        if self.classifier is None or self.classes is None or self.C is None:
            return reducer
        classifier = LogisticRegression(self.C)
        classifier.adopt(self.classifier, self.classes, np.float64, self.backend)
        return Pipeline([("reduce", reducer), ("classify", classifier)])


def model_file(path: str | os.PathLike[str]) -> Path:
    return Path(path) / MODEL_NAME if Path(path).is_dir() else Path(path)


def read_model(path: str | os.PathLike[str]) -> StoredModel:
    file = model_file(path)
    if not file.is_file():
        raise InputError(f"{file} is not there.")
    if not zipfile.is_zipfile(file):
        raise InputError(f"{file} is not a model that `pcabench sweep` saved, or was cut off.")
    try:
        with file.open("rb") as opened, np.load(opened, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].item()) if "header" in arrays else {}
            if header.get("format") != FORMAT:
                raise InputError(f"{file} is not a model that `pcabench sweep` saved.")
            if header["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{file} has format version {header['format_version']!r}, and this pcabench "
                    f"reads version {FORMAT_VERSION}. Upgrade pcabench."
                )
            return _parsed(header, arrays)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, zipfile.error, zlib.error) as error:
        raise InputError(f"{file} is damaged: {error}.") from error


def _parsed(header: dict[str, Any], arrays: Mapping[str, HostArray]) -> StoredModel:
    def numbers(name: str, *shape: int) -> HostArray:
        array = arrays[name]
        if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise ValueError(f"{name} must be {' x '.join(map(str, shape))} finite numbers")
        return array

    width = dims = int(header["dims"])
    fitted = model = classes = C = None
    if about := header.get("projection"):
        width = len(arrays["variances"])
        fitted = Decomposition(
            mean=numbers("mean", dims) if "mean" in arrays else None,
            axes=numbers("axes", width, dims),
            variances=numbers("variances", width),
            singular_values=numbers("singular_values", width),
            noise=numbers("noise", width),
            total_variance=float(about["total_variance"]),
            solver=str(about["solver"]),
        )
    if about := header.get("classifier"):
        classes, C = arrays["classes"], float(about["C"])
        outputs = 1 if len(classes) == 2 else len(classes)
        model = LinearModel(
            numbers("coef", outputs, width),
            numbers("intercept", outputs),
            int(about["iterations"]),
            str(about["solver"]),
            bool(about["converged"]),
        )
    step = TextStep.loads(arrays[STEP_MEMBER].tobytes()) if STEP_MEMBER in arrays else None
    rows, backend = int(header["rows"]), str(header["backend"])
    return StoredModel(dims, rows, backend, fitted, model, classes, C, step)
