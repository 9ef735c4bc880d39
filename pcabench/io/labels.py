"""One value for each row: labels, split names, groups and texts."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from pcabench.data.limits import MOST_LABEL_CHARACTERS
from pcabench.errors import listed
from pcabench.io.file import BLANKS
from pcabench.io.kinds import is_text
from pcabench.io.names import SPLITS
from pcabench.io.table import Table, first, locate
from pcabench.runtime.arrays import HostArray

# As programs write whole numbers: 7, 7.0 and 7.000000000000000000e+00, but never 007.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0+)?|-?\d\.\d{6,}e\+0\d")


def all_values(tables: list[Table], name: str) -> pd.Series:
    """The column over all tables that have it, as they hold it."""
    tables = [table for table in tables if name in table.columns]
    if all(is_text(table.columns[name]) for table in tables):  # it stays in Arrow's memory
        return pd.concat([table.column(name).to_pandas() for table in tables], ignore_index=True)
    parts = [table.values(name) for table in tables]
    if len({part.dtype.kind in "biuf" for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    values = np.concatenate(parts)
    return pd.Series(
        values, dtype=values.dtype if values.dtype.kind in "biuf" else object, copy=False
    )


def role_values(tables: list[Table], name: str, role: str, rows: Any = slice(None)) -> HostArray:
    """These rows of the column over all tables. Text stays as typed, less the spaces around it."""
    codes, index = pd.factorize(all_values(tables, name).iloc[rows])
    found = index.to_numpy()

    def refuse(faulty: Any, cause: str) -> None:
        """`faulty` has a flag for each distinct value, and a last one for missing values."""
        if (at := first(np.asarray(faulty, bool)[codes])) is not None:
            sizes = [len(table.values(name)) for table in tables]
            table, row = locate(tables, sizes, np.arange(sum(sizes))[rows][at])
            raise table.fault(row, name, cause)

    if found.dtype.kind in "biuf" and role != "texts":
        distinct = _narrowed(found)
    else:
        distinct = np.array([_text(value, role) for value in found], object)
    refuse(np.append(distinct == "", True), f"the {role.removesuffix('s')} is missing")
    if role == "split":
        names = np.array([SPLITS.get(str(value).lower(), "") for value in distinct], str)
        odd = listed(distinct[names == ""][:1])
        refuse(
            names == "", f"a split is train, validation or test, not {odd}. --split none ignores it"
        )
        return names[codes]
    if role == "texts" or distinct.dtype != object:
        return distinct[codes]
    if all(table.written for table in tables) and all(map(_WHOLE.fullmatch, distinct)):
        numbers = np.array([float(value.replace(",", ".")) for value in distinct])
        if len(set(numbers)) == len(set(distinct)) and (numbers == np.rint(numbers)).all():
            return numbers.astype(np.int64)[codes]
    long = [len(value) > MOST_LABEL_CHARACTERS for value in distinct]
    if role == "labels":
        refuse(long, f"a label may have {MOST_LABEL_CHARACTERS} characters at most")
    return (distinct if any(long) else distinct.astype(str))[codes]


def _narrowed(values: HostArray) -> HostArray:
    whole = values.dtype.kind == "f" and (np.abs(values) < 2.0**53).all()
    return values.astype(np.int64) if whole and (values == np.rint(values)).all() else values


def _text(value: Any, role: str) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if role == "texts":
        return text.strip() or text.strip(BLANKS)
    return unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")
