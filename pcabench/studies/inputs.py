"""The files that a study's arguments stand for, so that no output takes the place of one."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.errors import InputError
from pcabench.io.shards import exists, find_shards
from pcabench.methods.features.model_folder import is_folder, model_files
from pcabench.methods.features.protocol import Features
from pcabench.methods.features.registry import NAMES
from pcabench.methods.written import split_settings

_ROLES = ("labels", "split", "groups", "texts")
_RESULT_NAMES = ("report.html", "results.json", "base.json", "calibration-01.json")
_MODEL_SETTING = re.compile(r"\b(?:model|back)=(.+?)(?=,\s*\w+=|\+[\w-]+(?:[:+]|$)|$)")


def input_files(data: Any, reading: Mapping[str, Any], *methods: Any) -> list[Path]:
    """Of `data` and the options of `load`, and of `methods` as `--using` and its kin name them.

    Nothing is read, and what is not there is left for the study to refuse.
    """
    built_in = isinstance(data, str) and data in ("digits", "synthetic")
    files = [] if built_in else list(_of_data(data, reading.get("agreement")))
    for role in _ROLES:
        files += _of_role(reading.get(role))
    for given in methods:
        for method in given if isinstance(given, list | tuple) else [given]:
            files += _of_method(method)
    return files


def _of_data(data: Any, agreement: int | None = None) -> Iterator[Path]:
    if isinstance(data, Dataset):
        yield from (*data.files, *_of_data(data.X))
    elif isinstance(data, DiskRows):
        yield from (part.path for part in data.parts)
    elif isinstance(data, np.memmap) and data.filename:
        yield Path(data.filename)
    elif isinstance(data, np.ndarray) and isinstance(data.base, np.ndarray):
        yield from _of_data(data.base)
    elif isinstance(data, str | os.PathLike) and exists(data):
        try:
            shards = find_shards(data, agreement)
        except InputError:  # it may still be read in another way
            path = os.path.expanduser(data)  # noqa: PTH111 - Path's raises on an unknown user
            yield from map(Path, [path, *glob.glob(path)])  # noqa: PTH207
        else:
            yield from shards.paths


def _of_role(value: Any) -> Iterator[Path]:
    """`value` is a column, a file, "file:column", "none" or the values themselves."""
    if not isinstance(value, str):
        return _of_data(value)
    # With --labels topic --out topic, the folder of the last results is not where labels are.
    if value.lower() == "none" or any(os.path.isfile(f"{value}/{n}") for n in _RESULT_NAMES):  # noqa: PTH113
        return iter(())
    return _of_data(value if exists(value) else value.rpartition(":")[0])


def _of_method(method: Any) -> Iterator[Path]:
    written = method.using if isinstance(method, Features) else method
    if not isinstance(written, str | os.PathLike):
        return
    source, settings = split_settings(os.fspath(written))
    name, _, rest = source.partition(":")
    if (name := name.lower().replace("-", "")) in NAMES:
        source = rest
    for path in (source, *_MODEL_SETTING.findall(settings)):
        is_model = name != "glove" and is_folder(path)
        yield from model_files(Path(path).expanduser()) if is_model else _of_data(path)
