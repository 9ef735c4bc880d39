"""The saved model: plain arrays and a JSON header in a .npz file. Nothing is pickled."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from pcabench import __version__
from pcabench.data.text_step import STEP_MEMBER, TextStep
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import InputError
from pcabench.io.outputs import check_outputs, replacing
from pcabench.runtime.arrays import HostArray

FORMAT, FORMAT_VERSION = "pcabench-model", 1
MODEL_NAME = "model.npz"
# RuntimeError is for a zip that claims a password or a later method, and for endless nesting.
_DAMAGE = (
    *(ValueError, OverflowError, RuntimeError, EOFError, OSError, SyntaxError),
    *(TokenError, zipfile.error, zlib.error),
)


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
            header["classifier"] |= {
                "iterations": model.iterations,
                "converged": model.converged,
            }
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
    with file.open("rb") as opened:
        try:
            return _read(file, opened)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{file} is damaged: {str(error).rstrip('.')}.") from error


def _read(file: Path, opened: BinaryIO) -> StoredModel:
    if not zipfile.is_zipfile(opened):
        raise InputError(f"{file} is not a model that `pcabench sweep` saved, or was cut off.")
    with np.lib.npyio.NpzFile(opened, allow_pickle=False) as archive:
        header = json.loads(str(archive["header"])) if "header" in archive else {}
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InputError(f"{file} is not a model that `pcabench sweep` saved.")
        if (version := _field(header, "format_version", int)) != FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, and this pcabench reads version "
                f"{FORMAT_VERSION}. Upgrade pcabench."
            )
        # All are read: one whose name is damaged must not pass for one that is left out.
        return _parsed(header, {name: np.asarray(archive[name]) for name in archive})


def _field[T](record: Mapping[str, Any], name: str, kind: type[T], least: int = 0) -> T:
    if name not in record:
        raise ValueError(f"{name} is missing")
    value: Any = record[name]
    sound = type(value) is kind or (kind is float and type(value) is int)
    if sound and kind is int:
        sound = least <= value < 2**63
    if not sound:
        raise ValueError(f"{name} cannot be {repr(value)[:40]}")
    return value


def _parsed(header: dict[str, Any], arrays: Mapping[str, HostArray]) -> StoredModel:
    def length(name: str, least: int) -> int:
        if (array := _field(arrays, name, np.ndarray)).ndim != 1 or len(array) < least:
            raise ValueError(f"{name} must be a list of at least {least}")
        return len(array)

    def numbers(name: str, *shape: int) -> HostArray:
        array = _field(arrays, name, np.ndarray)
        if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise ValueError(f"{name} must be {' x '.join(map(str, shape))} finite numbers")
        return array

    width = dims = _field(header, "dims", int, 1)
    fitted = model = classes = C = None
    if "projection" in header or "axes" in arrays:
        about, width = _field(header, "projection", dict), length("variances", 1)
        fitted = Decomposition(
            mean=numbers("mean", dims) if "mean" in arrays else None,
            axes=numbers("axes", width, dims),
            variances=numbers("variances", width),
            singular_values=numbers("singular_values", width),
            noise=numbers("noise", width),
            total_variance=float(_field(about, "total_variance", float)),
            solver=_field(about, "solver", str),
        )
    if "classifier" in header or "coef" in arrays:
        about, count = _field(header, "classifier", dict), length("classes", 2)
        classes, C = arrays["classes"], float(_field(about, "C", float))
        outputs = 1 if count == 2 else count
        model = LinearModel(
            numbers("coef", outputs, width),
            numbers("intercept", outputs),
            _field(about, "iterations", int),
            _field(about, "solver", str),
            _field(about, "converged", bool),
        )
    step = TextStep.loads(arrays[STEP_MEMBER].tobytes()) if STEP_MEMBER in arrays else None
    rows, backend = _field(header, "rows", int, 1), _field(header, "backend", str)
    return StoredModel(dims, rows, backend, fitted, model, classes, C, step)
