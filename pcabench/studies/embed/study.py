"""Turn texts into features, and write them with all that is known about each row."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pcabench import __version__
from pcabench.data.text_step import TextStep
from pcabench.errors import InputError
from pcabench.io.file import File
from pcabench.io.outputs import check_outputs, refuse_existing
from pcabench.io.readers.embedded import read_step
from pcabench.methods.features import Encoder, Features, restored, text_features
from pcabench.runtime.arrays import HostArray
from pcabench.selection.texts import empty_notes, load_texts, longest_first, one_split, text_splits
from pcabench.studies.arguments import check_count
from pcabench.studies.embed.checkpoint import Checkpoint, checkpointed
from pcabench.studies.embed.file import SUFFIXES, write_features
from pcabench.studies.inputs import input_files


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    """Distinct texts."""
    seconds_left: float | None


@dataclass(frozen=True)
class Embedded:
    out: str
    using: str
    about: str
    rows: int
    dims: int
    sparse: bool
    split: dict[str, int] | None
    """The number of rows in each part of the stored split."""
    fitted_rows: int
    """How many of these texts the features learned from."""
    resumed: int
    """How many distinct texts an earlier call had done."""
    notes: tuple[str, ...]


def embed(
    data: Any,
    using: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **reading: Any,
) -> Embedded:
    """Write the features of the texts in `data` to a .parquet or .npz file that `load` reads.

    `data` is a list of strings, or anything that `load` takes, with its options. `using` names
    the features, or is a file from `embed` or `sweep`, whose features are applied as they are.
    Features that learn see only the training rows, and the file holds that split. After an
    interrupt, the same call goes on from where it was.
    """
    earlier = _earlier_step(using)
    inputs = input_files(data, reading, using, earlier.using if earlier else None)
    target = _checked_target(out, inputs, overwrite)
    check_count(seed, "seed", 0)
    features = text_features(earlier.using if earlier else using)
    rows = load_texts(data, **reading)
    assert rows.texts is not None
    texts, training, notes = rows.texts, np.zeros(0, np.int64), list(rows.notes)
    encoder = None
    if earlier is not None:
        encoder = restored(earlier)
    elif features.learns:
        splits = text_splits(rows, seed)
        rows, training = replace(rows, split=one_split(splits)), splits.folds[0][0]
        notes += splits.notes
    else:
        encoder = features.fit([])
    given = TextStep("", features.name, encoder.state() if encoder else {"rows": training})

    distinct, places = longest_first(texts)
    with checkpointed(target, _key(distinct, places, given, seed)) as checkpoint:
        encoder = encoder or _fitted(features, texts[training], seed, checkpoint)
        resumed = checkpoint.rows
        _fill(checkpoint, encoder, distinct, progress or (lambda _: None))
        X = checkpoint.matrix(encoder.dims)
        notes += encoder.notes(texts) + empty_notes(X, places, rows, features)
        step = TextStep(features.using, features.name, encoder.state(), len(training) > 0)
        refuse_existing(target, overwrite=overwrite)  # hours may have passed
        write_features(target, X, places, rows, step)
    parts = None if rows.split is None else pd.Series(rows.split).value_counts().to_dict()
    return Embedded(
        out=str(out),
        using=features.name,
        about=encoder.about,
        rows=len(texts),
        dims=encoder.dims,
        sparse=features.sparse,
        split=parts,
        fitted_rows=len(training),
        resumed=resumed,
        notes=tuple(notes),
    )


def _checked_target(out: str | os.PathLike[str], inputs: list[Path], overwrite: bool) -> Path:
    check_outputs(target := Path(out), inputs=inputs, overwrite=overwrite)
    if target.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"Features go with their labels and texts in a {' or '.join(SUFFIXES)} file, "
            f"which {target} is not."
        )
    return target


def _earlier_step(using: str | os.PathLike[str]) -> TextStep | None:
    path = Path(using)
    if path.suffix.lower() not in SUFFIXES:
        return None
    if (step := read_step(File(path, path.name))) is None:
        raise InputError(f"{path} was not written by `embed`, or by a `sweep` of texts.")
    return step


def _key(distinct: Iterable[str], places: HostArray, given: TextStep, seed: int) -> str:
    """Of everything that the rows depend on."""
    digest = hashlib.sha256(f"{__version__} {seed} {given.digest}".encode())
    for text in distinct:
        digest.update(b"%d %b" % (len(text), text.encode()))
    digest.update(places.data)
    return digest.hexdigest()[:24]


def _fitted(features: Features, training: HostArray, seed: int, checkpoint: Checkpoint) -> Encoder:
    if (state := checkpoint.learned()) is not None:
        return features.restore(state)
    encoder = features.fit(training, seed)
    checkpoint.keep_learned(encoder.state())
    return encoder


def _fill(
    checkpoint: Checkpoint, encoder: Encoder, texts: HostArray, show: Callable[[Progress], None]
) -> None:
    ends = np.cumsum([0, *map(len, texts)])  # the time goes by characters, not by texts
    before, began = ends[checkpoint.rows], time.monotonic()
    show(Progress(checkpoint.rows, len(texts), None))
    while checkpoint.rows < len(texts):
        checkpoint.append(
            encoder.transform(texts[checkpoint.rows : checkpoint.rows + encoder.step])
        )
        char_seconds = (time.monotonic() - began) / (ends[checkpoint.rows] - before)
        left = float(char_seconds * (ends[-1] - ends[checkpoint.rows]))
        show(Progress(checkpoint.rows, len(texts), left))
