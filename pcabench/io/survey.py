"""The short check that data passes before any fit."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcabench.data.checks import check_classes, row_list
from pcabench.data.dataset import Dataset
from pcabench.data.sources.disk import DiskRows
from pcabench.errors import InputError, NotFiniteError, listed
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.runtime.budget import readable_size

_RARE_BELOW = 5


def surveyed(data: Dataset, drop_nonfinite: bool, show_row: Callable[[int], str]) -> Dataset:
    """`data` with the findings among its notes, or an error if it cannot be fitted."""
    notes, count = list(data.notes), data.X.shape[0]
    if len(rows := data.scan.faulty):
        which = f"{len(rows):,} of its {count:,} rows, counted from 0: "
        fault = f"{data.name} has missing values, NaN or infinity in {which}"
        fault += f"{row_list(rows, show_row)}."
        if not drop_nonfinite or len(rows) == count:
            raise NotFiniteError(fault + " --drop-nonfinite drops them." * (len(rows) < count))
        data = data.take(np.delete(np.arange(count), rows))
        notes.append(f"{fault} They were dropped.")
    if data.split is not None and not (data.split == "train").any():
        raise InputError("The split has no training rows. --split none ignores it.")

    count, dims = data.X.shape
    findings = [f"{count:,} texts and no vectors"]
    if dims:
        findings = [
            f"{count:,} x {dims:,} {'sparse ' * is_sparse(data.X)}{data.X.dtype}, all finite"
        ]
        findings.append(_counted(data.scan.zeros, "zero row"))
    findings.append(_counted(_duplicates(data), "duplicate row"))
    warnings = []
    if data.codes is not None and data.classes is not None:
        sizes = np.bincount(data.codes)
        check_classes(data.classes, sizes)
        span = f"{sizes.min():,}" + f" to {sizes.max():,}" * bool(sizes.max() > sizes.min())
        findings.append(f"{count:,} labels in {len(sizes):,} classes of {span} rows")
        warnings = _class_warnings(data.classes, sizes)
    notes += [f"Data check: {', '.join(findings)}.", *warnings]
    if isinstance(data.X, DiskRows):
        notes.append(f"The vectors ({readable_size(data.X.nbytes)}) stay on disk.")
    # A file's name may hold bytes that are not text.
    said = tuple(note.encode(errors="backslashreplace").decode() for note in notes)
    return replace(data, notes=said, known_scan=data.scan)


def _duplicates(data: Dataset) -> int:
    rows, dims = data.X.shape
    if not dims and data.texts is not None:
        return rows - len(set(data.texts))
    return data.scan.exact_copies


def _counted(count: int, noun: str) -> str:
    return f"{f'{count:,}' if count else 'no'} {noun}{'s' * (count != 1)}"


def _class_warnings(classes: HostArray, sizes: HostArray) -> list[str]:
    warnings = []
    if len(rare := classes[sizes < _RARE_BELOW]):
        warnings.append(f"Rare classes, with fewer than {_RARE_BELOW} rows: {listed(rare)}.")
    folded = [unicodedata.normalize("NFKC", str(name)).casefold() for name in classes]
    spellings = Counter(folded)
    if alike := [name for name, key in zip(classes, folded, strict=True) if spellings[key] > 1]:
        warnings.append(f"These labels look alike but count as different classes: {listed(alike)}.")
    return warnings
