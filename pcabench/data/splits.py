"""Shuffled, stratified, seeded splits that keep copies and groups together."""

import math
from dataclasses import dataclass

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.duplicates import units
from pcabench.errors import InputError, listed
from pcabench.runtime.arrays import HostArray

HELD_OUT_SHARE = 0.2
FOLDS = 5
# These resolve about a third of a point of accuracy, so further folds are left out.
ENOUGH_VALIDATION_ROWS = 20_000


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

    @property
    def training(self) -> HostArray:
        """The rows of the model that the test rows score."""
        return self.folds[0][0] if self.own_validation else self.development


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
    notes = _copy_notes(data, unit)
    if own and (reason := _unknown_labels(data, *folds[0], "validation")):
        raise InputError(f"{reason}. Mend those labels, or name these rows as test rows.")
    if reason := _unknown_labels(data, development, test, "test"):
        notes.append(f"{reason}, so they count as unlabelled, and there are no test scores.")
        test = test[:0]
    notes += _class_notes(data, development, test, folds)
    return Splits(development, test, folds, unit, own, tuple(notes))


def rows_to_validate(wanted: float, data: Dataset, splits: Splits) -> float:
    """How many more rows `data` needs for its splits to have `wanted` validation rows."""
    if splits.own_validation:
        return wanted - len(splits.folds[0][1])
    more = wanted * (1 if wanted <= ENOUGH_VALIDATION_ROWS else FOLDS) - len(splits.development)
    return more / (1 - HELD_OUT_SHARE) if data.split is None else more


def nested_order(codes: HostArray, rng: np.random.Generator) -> HostArray:
    """A shuffle of which every prefix is stratified, and whose first rows cover all classes."""
    shuffled = rng.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    counts = np.bincount(codes)
    rank = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[by_class]]
    return by_class[np.argsort(rank / counts[codes[by_class]], kind="stable")]


def stratified(
    rows: HostArray, codes: HostArray | None, most: int, rng: np.random.Generator
) -> HostArray:
    """At most so many of the ascending `rows`, with the classes in `codes` in proportion."""
    if len(rows) <= most:
        return rows
    strata = np.zeros(len(rows), np.int32) if codes is None else codes[rows]
    return np.sort(rows[nested_order(strata, rng)[:most]])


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
    return masks[: math.ceil(ENOUGH_VALIDATION_ROWS * FOLDS / len(unit))]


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


def _unknown_labels(data: Dataset, training: HostArray, rows: HostArray, part: str) -> str:
    """Empty unless no training row shares a label with `rows`, as when -1 hides the answers."""
    if data.codes is None or data.classes is None or not len(rows):
        return ""
    held = np.unique(data.codes[rows])
    if np.isin(held, data.codes[training]).any():
        return ""
    return (
        f"No training row has a label of the {len(rows):,} {part} rows "
        f"({listed(data.classes[held])})"
    )


def _class_notes(
    data: Dataset, development: HostArray, test: HostArray, folds: list[tuple[HostArray, HostArray]]
) -> list[str]:
    if data.codes is None or data.classes is None:
        return []
    notes, used = [], np.unique(data.codes[np.concatenate([development, test])])
    parts = {
        "training": folds[0][0] if len(folds) == 1 else np.concatenate([t for t, _ in folds]),
        "validation": np.concatenate([validation for _, validation in folds]),
        "test": test,
    }
    for part, rows in parts.items():
        absent = data.classes[np.setdiff1d(used, data.codes[rows])]
        if len(absent) and len(rows):
            effect = (
                "It can never be predicted."
                if part == "training"
                else f"Macro-F1 there covers the other {len(used) - len(absent)} classes."
            )
            notes.append(f"No {part} rows for the rare class {listed(absent, 5)}. {effect}")
    return notes
