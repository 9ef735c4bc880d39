"""The rows that an inspection works on: all of a small data set, a seeded part of a large one."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.dataset import Dataset
from pcabench.data.splits import Splits, nested_order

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


def stratified(rows: HostArray, data: Dataset, most: int, rng: np.random.Generator) -> HostArray:
    """At most so many of `rows`, ascending, with the classes in proportion."""
    if len(rows) <= most:
        return rows
    codes = np.zeros(len(rows), np.int32) if data.codes is None else data.codes[rows]
    return np.sort(rows[nested_order(codes, rng)[:most]])


def draw_sample(
    data: Dataset, splits: Splits, most: int, wanted: tuple[int, ...], seed: int
) -> Sample:
    """Every row stays on its side of `splits`. The `wanted` rows are added to the sample."""
    rng, count = np.random.default_rng(seed), data.X.shape[0]
    parts = dict(zip(_SHARES, (*splits.folds[0], splits.test), strict=True))
    rows = np.arange(count)
    if count > most:
        drawn = [stratified(parts[p], data, round(s * most), rng) for p, s in _SHARES.items()]
        rows = np.union1d(np.concatenate(drawn), np.array(wanted, np.int64))
    names = np.full(len(rows), "train", "U10")
    for name in ("validation", "test"):
        names[np.isin(rows, parts[name])] = name
    taken = replace(data.take(rows), split=names, groups=splits.units[rows])

    part: Literal["test", "validation"] = "test" if len(splits.test) else "validation"
    # As for the model that a sweep saves, validation rows that were drawn here are trained on.
    trained = names == "train" if splits.own_validation else names != part
    return Sample(taken, rows, np.flatnonzero(trained), np.flatnonzero(names == part), part)
