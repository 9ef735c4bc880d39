"""The rows that every alternative gets: one seeded sample, split as in a sweep."""

from dataclasses import dataclass, replace

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.data.splits import HELD_OUT_SHARE, make_splits, nested_order
from pcabench.errors import InputError
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.runtime.budget import readable_size, spare_bytes
from pcabench.selection.texts import text_splits

MOST_ROWS = 25_000
_MOST_VALUES = 100_000_000
# The sample, a fold, the final rows, and what a method makes of them.
_COPIES = 6
# This many validation rows resolve about a point of accuracy, so further folds are left out.
_ENOUGH = 4_000


@dataclass(frozen=True, eq=False)
class Rows:
    """Pairs are training rows and held-out rows, as ascending row numbers of `data`."""

    data: Dataset
    folds: list[tuple[HostArray, HostArray]]
    final: tuple[HostArray, HostArray]
    """For the timed fit. It holds out the test rows, or without any the first fold's."""
    tested: bool
    units: HostArray
    notes: tuple[str, ...]


def choose_rows(
    whole: Dataset, most: int | None, folds: int | None, seed: int, *, by_words: bool
) -> Rows:
    """`by_words` says that some method reads the texts."""
    data, notes = _sample(whole, most, seed)
    splits = (text_splits if by_words else make_splits)(data, seed)
    if folds is None:
        reached = np.cumsum([len(held) for _, held in splits.folds])
        folds = int(np.searchsorted(reached, 0.95 * _ENOUGH)) + 1
    elif folds > len(splits.folds):
        notes.append(f"{folds} folds were asked for, but this split has {len(splits.folds)}.")
    tested = bool(len(splits.test))
    final = (splits.training, splits.test) if tested else splits.folds[0]
    return Rows(data, splits.folds[:folds], final, tested, splits.units, (*notes, *splits.notes))


def _in_memory(data: Dataset) -> Dataset:
    on_disk = isinstance(data.X, DiskRows)
    return replace(data, X=np.asarray(data.X)) if on_disk else data


def _sample(data: Dataset, most: int | None, seed: int) -> tuple[Dataset, list[str]]:
    rows, dims = data.X.shape
    width = 1 if is_sparse(data.X) else max(dims, 1)
    count = min(rows, most or min(MOST_ROWS, _MOST_VALUES // width))
    if (needed := _COPIES * count * width * max(data.X.dtype.itemsize, 4)) > spare_bytes():
        raise InputError(
            f"Comparing {count:,} rows needs about {readable_size(needed)} of memory, and there is "
            f"{readable_size(spare_bytes())} to spare. Take fewer with --rows."
        )
    if count == rows:
        return _in_memory(data), []

    rng = np.random.default_rng(seed)
    codes = np.zeros(rows, np.int32) if data.codes is None else data.codes

    def drawn(part: HostArray, size: int) -> HostArray:
        return part[nested_order(codes[part], rng)[:size]] if len(part) else part

    training, held = np.arange(rows), []
    if data.split is not None:  # in proportion, a small test set would all but vanish
        training = np.flatnonzero(data.split == "train")
        parts = (np.flatnonzero(data.split == name) for name in ("validation", "test"))
        held = [drawn(part, round(HELD_OUT_SHARE * count)) for part in parts]
    taken = np.sort(np.concatenate([*held, drawn(training, count - sum(map(len, held)))]))
    kind = "random" if data.codes is None else "stratified"
    return _in_memory(data.take(taken)), [
        f"Every score and time is for a {kind} sample of {len(taken):,} of the {rows:,} rows, "
        f"drawn with seed {seed}. --rows changes its size."
    ]
