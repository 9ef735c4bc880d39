"""Shuffled, stratified, seeded splits that keep copies and groups together."""

from dataclasses import dataclass

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.dataset import Dataset
from pcabench.data.duplicates import units
from pcabench.errors import InputError

HELD_OUT_SHARE = 0.2
FOLDS = 5
# With fewer rows than this, one validation set is too small to resolve a point of accuracy.
CROSS_VALIDATE_BELOW = 20_000


@dataclass(frozen=True, eq=False)
class Splits:
    """Ascending row numbers. Whatever is fitted or chosen uses the development rows only."""

    development: HostArray
    test: HostArray
    folds: list[tuple[HostArray, HostArray]]
    """Training and validation rows, both within the development rows."""
    units: HostArray
    """For every row of the data, a number shared by the rows that were kept together."""
    own_validation: bool
    notes: tuple[str, ...]


def make_splits(data: Dataset, seed: int) -> Splits:
    """Follow the data's own split as far as it goes, and draw the rest."""
    rng, unit = np.random.default_rng(seed), units(data)
    codes = np.zeros(len(unit), np.int32) if data.codes is None else data.codes
    if data.split is None:
        is_test = _positions(unit, codes, rng)[0] > 1 - HELD_OUT_SHARE
    else:
        is_test = data.split == "test"
    development, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)

    own = data.split is not None and bool(np.any(data.split == "validation"))
    if data.split is not None and own:
        held_out = [data.split[development] == "validation"]
    else:
        held_out = _validation_masks(unit[development], codes[development], rng)
    folds = [(development[~mask], development[mask]) for mask in held_out if mask.any()]
    if not folds or min(len(training) for training, _ in folds) < 2:
        raise InputError(
            f"There are too few distinct rows to hold any out: {len(np.unique(unit)):,} "
            "after copies and groups are kept together."
        )
    notes = _copy_notes(data, unit) + _class_notes(data, test, folds)
    return Splits(development, test, folds, unit, own, tuple(notes))


def nested_order(codes: HostArray, rng: np.random.Generator) -> HostArray:
    """A shuffle of which every prefix is stratified, and whose first rows cover all classes."""
    shuffled = rng.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    counts = np.bincount(codes)
    rank = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[by_class]]
    return by_class[np.argsort(rank / counts[codes[by_class]], kind="stable")]


def _positions(
    unit: HostArray, codes: HostArray, rng: np.random.Generator
) -> tuple[HostArray, HostArray, HostArray]:
    """Line up each stratum's units at random between 0 and 1, by their share of its rows.

    Returns for each row its unit's midpoint, its stratum, and whether the unit is alone there.
    A stratum is a class; units that mix classes form one of their own.
    """
    _, first, member, sizes = np.unique(
        unit, return_index=True, return_inverse=True, return_counts=True
    )
    stratum = codes[first].astype(np.int64)
    stratum[member[codes != stratum[member]]] = codes.max() + 1
    order = np.lexsort((rng.random(len(sizes)), stratum))
    totals = np.bincount(stratum, sizes)
    middle = np.empty(len(sizes))
    middle[order] = np.cumsum(sizes[order]) - sizes[order] / 2
    middle = (middle - (np.cumsum(totals) - totals)[stratum]) / totals[stratum]
    return middle[member], stratum[member], (np.bincount(stratum) == 1)[stratum][member]


def _validation_masks(
    unit: HostArray, codes: HostArray, rng: np.random.Generator
) -> list[HostArray]:
    position, stratum, alone = _positions(unit, codes, rng)
    # Turning by the stratum spreads the odd rows of small classes over the folds.
    fold = ((position * FOLDS).astype(np.int64) + stratum) % FOLDS
    fold[alone] = -1  # a class's only rows are needed for training
    masks = [mask for number in range(FOLDS) if (mask := fold == number).any()]
    return masks if len(unit) < CROSS_VALIDATE_BELOW else masks[:1]


def _copy_notes(data: Dataset, unit: HostArray) -> list[str]:
    notes = []
    repeats = len(unit) - len(np.unique(unit))
    if repeats and data.groups is None:
        notes.append(
            "Splits drawn here keep copies together: equal texts, and vectors equal to within "
            f"rounding. Rows that repeat another in this way: {repeats:,}."
        )
    if data.split is not None:
        trained = data.split == "train"
        if shared := int(np.isin(unit[~trained], unit[trained]).sum()):
            notes.append(
                f"In the given split, {shared:,} of the held-out rows had a copy or a group member "
                "among the training rows, which flatters their scores."
            )
    return notes


def _class_notes(
    data: Dataset, test: HostArray, folds: list[tuple[HostArray, HostArray]]
) -> list[str]:
    if data.codes is None or data.classes is None:
        return []
    notes, count = [], len(data.classes)
    parts = {
        "training": folds[0][0] if len(folds) == 1 else np.concatenate([t for t, _ in folds]),
        "validation": np.concatenate([validation for _, validation in folds]),
        "test": test,
    }
    for part, rows in parts.items():
        absent = data.classes[np.bincount(data.codes[rows], minlength=count) == 0]
        if len(absent) and len(rows):
            names = ", ".join(f'"{name}"' for name in absent[:5]) + (
                ", ..." if len(absent) > 5 else ""
            )
            effect = (
                "It can never be predicted."
                if part == "training"
                else f"Macro-F1 there covers the other {count - len(absent)} classes."
            )
            notes.append(f"No {part} rows for the rare class {names}. {effect}")
    return notes
