"""The rows that an inspection works on: all of a small data set, a seeded part of a large one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.splits import Splits, stratified
from pcabench.methods.features import Features
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.selection.texts import encoded, one_split

_SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}


@dataclass(frozen=True, eq=False)
class Sample:
    data: Dataset
    """In memory. Its split is the first fold of the whole data's splits."""
    rows: HostArray
    """The number that each of its rows has in the whole data."""
    training: HostArray
    held_out: HostArray
    held_out_part: Literal["test", "validation"]
    terms: Sequence[str] | None = None
    """The name of each column, if they count words."""


def draw_sample(
    data: Dataset, splits: Splits, most: int, wanted: tuple[int, ...], seed: int
) -> Sample:
    """Every row stays on its side of `splits`. The `wanted` rows are added to the sample."""
    rng, count = np.random.default_rng(seed), data.X.shape[0]
    parts = dict(zip(_SHARES, (*splits.folds[0], splits.test), strict=True))
    drawn = list(parts.values())
    if count > most:
        drawn = [stratified(parts[p], data.codes, round(s * most), rng) for p, s in _SHARES.items()]
    rows = np.union1d(np.concatenate(drawn), np.array(wanted, np.int64))
    names, taken = one_split(splits)[rows], data.take(rows)
    X = taken.X if is_sparse(taken.X) else np.asarray(taken.X)
    taken = replace(taken, X=X, split=names, groups=splits.units[rows])

    part: Literal["test", "validation"] = "test" if len(splits.test) else "validation"
    trained = np.isin(rows, splits.training if len(splits.test) else splits.folds[0][0])
    return Sample(taken, rows, np.flatnonzero(trained), np.flatnonzero(names == part), part)


def with_features(
    sample: Sample, features: Features, seed: int, say: Callable[[str], None]
) -> Sample:
    """Only the sample's texts are embedded, and only its first fold's training rows teach."""
    data = sample.data
    assert data.texts is not None
    encoder = features.fit(data.texts[data.split == "train"], seed)
    notes = (*data.notes, *encoder.notes(data.texts))
    data = replace(data, X=encoded(encoder, data.texts, say), notes=notes)
    return replace(sample, data=data, terms=getattr(encoder, "terms", None))
