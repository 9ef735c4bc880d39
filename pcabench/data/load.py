"""Open vectors and what is known about their rows, from files or from memory."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pcabench.data import checks
from pcabench.data.columns import read_column
from pcabench.data.dataset import Dataset
from pcabench.data.npy import read_npy
from pcabench.data.synthetic import synthetic
from pcabench.errors import InputError


def load(
    path: Any, labels: Any = None, *, split: Any = None, groups: Any = None, texts: Any = None
) -> Dataset:
    """Open a .npy file without copying it, or a built-in set: "digits" or "synthetic".

    An array or a `Dataset` is taken as it is. Each other argument is a file with one value a
    row (.npy, or text with one value a line) or a sequence.
    """
    data = _vectors(path)
    rows = len(data.X)

    def column(given: Any, what: str) -> Any:
        if isinstance(given, str | os.PathLike):
            given = read_column(_existing(given), rows, what)
        return checks.checked_column(given, rows, what)

    changes: dict[str, Any] = {}
    for field, given in (("y", labels), ("groups", groups), ("texts", texts)):
        if given is not None:
            changes[field] = column(given, "labels" if field == "y" else field)
    if split is not None:
        changes["split"] = checks.checked_split(column(split, "split names"), rows)
    if changes:  # a recipe no longer describes the data
        data = replace(data, recipe={}, **changes)
    if data.classes is not None:
        checks.check_classes(len(data.classes), rows)
    return data


def _vectors(given: Any) -> Dataset:
    if isinstance(given, Dataset):
        return given
    if not isinstance(given, str | os.PathLike):
        return Dataset(checks.checked_vectors(given, "X"))
    if given == "synthetic":
        return synthetic()
    if given == "digits":
        from sklearn.datasets import load_digits

        X, y = load_digits(return_X_y=True)
        return Dataset(X, y, "digits")
    path = _existing(given)
    if path.suffix.lower() != ".npy":
        raise InputError(
            f"{path.name} cannot be read: vectors must be in a .npy file (numpy.save)."
        )
    return Dataset(checks.checked_vectors(read_npy(path), path.name), name=path.name)


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given)
    if not path.is_file():
        raise InputError(f"{path} is {'a folder, not a file' if path.is_dir() else 'not there'}.")
    return path
