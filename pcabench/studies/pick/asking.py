"""Check what `pick` was given, and settle the shape that it is asked about."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

from pcabench.data.checks import checked_dtype
from pcabench.data.limits import MOST_CLASSES, check_width
from pcabench.engine.pca.decompose import check_components
from pcabench.errors import InputError
from pcabench.io.outputs import check_outputs
from pcabench.io.staging import clear_leftovers
from pcabench.studies.pick.cache import calibration_file
from pcabench.studies.pick.sample import Opened
from pcabench.studies.pick.shape import Shape

MOST_COUNT = 10**12
_ASSUMED_CLASSES = 3


def check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and 1 <= count <= MOST_COUNT):
            raise InputError(
                f"{name} must be a whole number from 1 to {MOST_COUNT:,}, not {count}."
            )


def refuse(why: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"--{name} {why}.")


def check_unused(folder: str | os.PathLike[str] | None) -> None:
    """An empty folder holds no input either."""
    if folder is None:
        return
    clear_leftovers(path := Path(folder))
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists. Give --save a new or an empty folder.")
    check_outputs(calibration_file(path, 1), inputs=(), overwrite=False)


def bare_shape(
    rows: int | None, dims: int | None, components: int, classes: int | None, dtype: str | None
) -> Shape:
    if rows is None or dims is None:
        raise InputError("Give data, or its shape as --rows and --dims.")
    check_width(dims, "The shape")
    check_components((rows, dims), components, centre=True)
    most = min(rows, MOST_CLASSES)
    classes = min(_ASSUMED_CLASSES, most) if classes is None else classes
    if not (isinstance(classes, Integral) and (classes == 0 or 2 <= classes <= most)):
        raise InputError(f"classes must be 0 for no labels, or from 2 to {most:,}, not {classes}.")
    dtype = checked_dtype(dtype or "float32")
    return Shape(int(rows), int(dims), int(components), int(classes), dtype)


def shape_of(opened: Opened, components: int) -> Shape:
    (rows, dims), classes = opened.data.X.shape, opened.data.classes
    check_components((rows, dims), components, centre=True)
    return Shape(rows, dims, int(components), 0 if classes is None else len(classes), opened.dtype)
