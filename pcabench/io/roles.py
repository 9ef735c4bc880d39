"""Decide which columns are the vectors, labels, split, groups and texts, for every format."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from pcabench.errors import InputError, listed, quoted
from pcabench.io.file import BLANKS
from pcabench.io.kinds import Kind, kind_of, unread_numbers
from pcabench.io.labels import all_values
from pcabench.io.names import NAMELESS, ROLES, SPLITS, is_id, plain, role_of
from pcabench.io.table import Table, check_columns, row_count
from pcabench.io.vectors import blocks_of
from pcabench.runtime.arrays import HostArray

_NUMBERED = re.compile(r"(.*?)(\d+)(\D{0,2})")
# Fewer columns of numbers than this, beside a column of lists or texts, are only metadata.
_FEWEST_RIVAL_DIMS = 8


@dataclass(frozen=True)
class Layout:
    vectors: list[str]
    """One column of vectors, a column a dimension, or none in labelled text."""
    roles: dict[str, str]
    """The column for "labels", "split", "groups" and "texts", where there is one."""
    ignored: list[str]


def find_layout(
    tables: list[Table], vectors: str | None, chosen: dict[str, str], sought: Collection[str]
) -> Layout:
    """`chosen` holds the columns that the user named, and `sought` the roles still to fill."""
    first = tables[0]
    kinds = {name: kind_of(c) for name, c in first.columns.items() if name not in chosen.values()}
    if vectors is None:
        dims = _found_vectors(tables, kinds)
    else:
        dims = [] if vectors == "none" else _named_vectors(first, vectors, kinds)
    taken = set(dims)
    rest = {name: kind for name, kind in kinds.items() if name not in taken}
    roles = chosen | find_roles(tables, rest, sought, dims)
    if not dims:
        _refuse_numbers(first, rest, roles, vectors is None)
    check_columns(tables, [*roles.values()])
    return Layout(dims, roles, [name for name in rest if name not in roles.values()])


def _refuse_numbers(
    table: Table, kinds: dict[str, Kind], roles: dict[str, str], vectors_sought: bool
) -> None:
    """They must not pass for texts, nor be left out in silence where they may be the vectors."""
    for name, kind in kinds.items():
        texts = name == roles.get("texts")
        spare = vectors_sought and name not in roles.values() and not is_id(name)
        cure = f"--texts {quoted(name)}" if texts else "--vectors none"
        if texts and "vectors" in kind:
            raise InputError(f"{table.name} holds vectors, not texts. To insist, add {cure}.")
        long = spare or (bool(role_of(name)) and not vectors_sought)
        if (texts or spare) and (cell := unread_numbers(table.columns[name], long=long)):
            raise InputError(
                f"{table.name}: {quoted(name)} holds numbers in a form that pcabench cannot read, "
                f"such as {quoted(cell)}. Save each vector as a list, such as [0.5, 1.5], or as "
                f"float32 in base64. If these are no vectors, add {cure}."
            )


def find_roles(
    tables: list[Table],
    kinds: dict[str, Kind],
    sought: Collection[str],
    dims: list[str],
    cure: str = "",
) -> dict[str, str]:
    """The column for each sought role: by its name, or else by its values."""
    counts = {name: row_count(tables[0].columns[name]) for name in (*dims[:1], *kinds)}
    rows = counts[dims[0]] if dims else max(counts.values(), default=0)
    per_row = {name: kind for name, kind in kinds.items() if counts[name] == rows}
    roles: dict[str, str] = {}
    for role in (role for role in ROLES if role in sought):
        names = [name for name in kinds if role_of(name) == role]
        names = [name for name in names if name in per_row] or names
        if role != "labels":
            names = [name for name in names if kinds[name] != "empty"]
        if role == "texts" and dims:  # beside vectors, texts are a help and never an obstacle
            names = [n for n in names if per_row.get(n) == "text" and not _has_gaps(tables, n)][:1]
        if len(names) > 1 and any("." in name for name in names):  # a store's own "class", say
            names = [name for name in names if all_values(tables, name).nunique() > 1] or names
        if len(names) > 1:
            raise InputError(
                f"{tables[0].name} has several columns that could be the {role}: {listed(names)}. "
                f"Choose one with {cure or f'--{role}'}."
            )
        if names:
            roles[role] = names[0]
    if set(sought) - roles.keys():
        guessed = _unnamed_roles(tables, per_row, bool(dims))
        roles = {role: name for role, name in guessed.items() if role in sought} | roles
    return roles


def _named_vectors(table: Table, wanted: str, free: Collection[str]) -> list[str]:
    """Names, patterns such as dim_* and ranges such as 1:768, with commas between them."""
    names, found = list(table.columns), []
    for part in [wanted] if table.find(wanted) else wanted.split(","):
        ends = [table.find(end) for end in part.split(":")]
        if len(ends) == 2 and ends[0] and ends[1]:
            matches = names[names.index(ends[0]) : names.index(ends[1]) + 1]
        else:
            matches = [n for n in names if fnmatchcase(n.casefold(), part.strip().casefold())]
        matches = [n for n in matches if not (role_of(n) or is_id(n))]
        if name := table.find(part):
            matches = [name]
        if not (matches := [name for name in matches if name in free]):
            raise InputError(
                f"{table.name} has no column {quoted(part)} to take vectors from. "
                f"It has {listed(names, 12)}."
            )
        found += matches
    return list(dict.fromkeys(found))


def _found_vectors(tables: list[Table], kinds: dict[str, Kind]) -> list[str]:
    first = tables[0]
    if list(first.columns) == ["array"]:
        column = first.columns["array"]
        if isinstance(column, pa.ChunkedArray) and "vectors" not in kinds.get("array", ""):
            raise InputError(f"{first.name} must hold one vector of numbers a row.")
        if getattr(column, "ndim", 2) == 1:
            raise InputError(
                f"{first.name} must hold one vector a row, but its shape is {column.shape}."
            )
        return ["array"]
    free = {name: kind for name, kind in kinds.items() if not (role_of(name) or is_id(name))}
    # Lists of whole numbers beside lists of fractions are token ids, masks or neighbours.
    lists = [name for name in free if free[name] == "vectors"]
    lists = lists or [name for name in free if free[name] == "whole vectors"]
    families = _families(free)
    if not (lists or families):  # then even a column called key or document
        lists = [name for name in kinds if kinds[name] == "vectors" and role_of(name) != "labels"]
    if lists:
        families = {key: f for key, f in families.items() if len(f) >= _FEWEST_RIVAL_DIMS}
    if len(lists) + len(families) > 1:
        raise InputError(
            f"{first.name} has several sets of vectors: {listed([*lists, *families])}. "
            "Choose one with --vectors."
        )
    if lists:
        return lists

    numeric = [name for name in free if free[name] == "numbers"]
    for pattern, family in families.items():
        if len(set(numeric) - set(family)) <= len(family):
            return _without_edges(tables, family, free) if pattern == "*" else family
    if {"x", "y"} <= {plain(name) for name in kinds} and len(numeric) < 3:
        raise InputError(f'In {first.name}, "y" may be a label or a dimension. Use --vectors.')
    if len(numeric) < 2 or (len(numeric) < _FEWEST_RIVAL_DIMS and "texts" in map(role_of, kinds)):
        return []
    whole = [name for name in numeric if _is_whole(_numbers(tables, name))]
    ids = [name for name in whole if _counts_rows(_numbers(tables, name))]
    if len(whole) < len(numeric) and (doubtful := [name for name in whole if name not in ids]):
        raise InputError(
            f"{first.name} has whole numbers in {listed(doubtful)}, which may be labels, ids or "
            "dimensions. Name the dimensions with --vectors FIRST:LAST, or a label with --labels."
        )
    return [name for name in numeric if name not in ids]


def _families(kinds: dict[str, Kind]) -> dict[str, list[str]]:
    """Columns that differ only in a number, in its order, under the pattern that selects them."""
    members = defaultdict(list)
    for name in kinds:
        if match := _NUMBERED.fullmatch(name):
            members[f"{match[1]}*{match[3]}".casefold()].append((int(match[2]), name))
    return {
        pattern: [name for _, name in sorted(family)]
        for pattern, family in members.items()
        if sum(kinds[name] == "numbers" for _, name in family) >= max(2, len(family) // 2)
        and not role_of(pattern.strip("*_ "))
    }


def _without_edges(tables: list[Table], names: list[str], kinds: dict[str, Kind]) -> list[str]:
    """Columns without real names: an index, an id or a label shows by its values, at either end."""
    numeric = [name for name in names if kinds[name] == "numbers"]
    inner = numeric[1:-1] or numeric
    usual = [_numbers(tables, name) for name in inner[:: max(1, len(inner) // 8)]]
    fractions, distinct = not all(map(_is_whole, usual)), [len(np.unique(v)) for v in usual]

    def is_dimension(name: str) -> bool:
        if kinds[name] != "numbers":
            return False
        try:
            values = _numbers(tables, name)
        except InputError:  # labels that only begin as numbers, or a dimension with a bad cell
            return all_values(tables, name).duplicated().mean() < 0.5
        count = len(np.unique(values))
        if count == 1 or len(values) < 4 or not _is_whole(values):
            return True
        odd = not min(distinct) / 3 <= count <= 2 * max(distinct)
        return not (fractions or odd or _counts_rows(values))

    start = next((i for i, name in enumerate(names) if is_dimension(name)), len(names))
    stop = next((i for i in range(len(names), start, -1) if is_dimension(names[i - 1])), start)
    return names[start:stop]


def _unnamed_roles(tables: list[Table], rest: dict[str, Kind], vectors: bool) -> dict[str, str]:
    """Roles that only one column can have: it is the one whose values repeat, or do not."""
    found: dict[str, list[str]] = {"split": [], "labels": [], "texts": []}
    for name, kind in rest.items():
        if kind in ("text", "numbers") and not is_id(name) and not role_of(name):
            values = all_values(tables, name)
            distinct = values.dropna().unique()
            if 1 < len(distinct) <= len(values) / 2 < values.count():
                named = all(str(value).strip().lower() in SPLITS for value in distinct)
                found["split" if named else "labels"].append(name)
            elif kind == "text" and len(distinct) > 1 and not vectors:
                found["texts"].append(name)
    if any(rest[name] != "text" and not NAMELESS.fullmatch(name) for name in found["labels"]):
        del found["labels"]  # numbers under a name of their own may be any count or score
    return {role: names[0] for role, names in found.items() if len(names) == 1}


def _has_gaps(tables: list[Table], name: str) -> bool:
    values = all_values(tables, name)
    return bool(values.isna().any() or (values.astype(str).str.strip(BLANKS) == "").any())


def _numbers(tables: list[Table], name: str) -> HostArray:
    parts = [blocks_of(table, [name])[0] for table in tables if name in table.columns]
    values = np.concatenate(parts).ravel()
    return values[np.isfinite(values)].astype(np.float64)


def _is_whole(values: HostArray) -> bool:
    return bool((values == np.rint(values)).all())


def _counts_rows(values: HostArray) -> bool:
    return len(values) > 3 and bool((np.diff(np.sort(values)) == 1).all())
