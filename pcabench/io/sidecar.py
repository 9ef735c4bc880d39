"""Labels, a split, groups or texts from files of their own, matched to the rows of the vectors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from pcabench.data.arrays import HostArray
from pcabench.errors import InputError
from pcabench.io.file import File, Table, named
from pcabench.io.labels import raw_values, role_values
from pcabench.io.names import is_id, listed, plain, quoted, role_of
from pcabench.io.readers.formats import blaming, read_table, reader_of, text_format
from pcabench.io.roles import find_column, find_roles
from pcabench.io.vectors import kind_of, kind_of_text

_TITLE_LINES = 5


def read_sidecar(
    files: list[File], column: str | None, role: str, main: list[Table], sizes: list[int]
) -> tuple[HostArray, str]:
    """The values, and words for where they came from. `sizes` are the rows of `main`."""
    paired = len(files) == len(sizes)
    expected = sizes if paired else [sum(sizes)] * len(files)
    tables = [_table(file, rows) for file, rows in zip(files, expected, strict=True)]
    first, name = tables[0], _column(tables, column, role)
    source = first.name + f" to {tables[-1].name}" * (len(tables) > 1)
    said = f"{quoted(name)} in " * (len(first.columns) > 1) + source
    said += f" below {first.skipped}" * bool(first.skipped)
    values = role_values(tables, name, role)

    for key in first.columns:
        own = find_column(main[0], key)
        if own and key != name and plain(key) in ("id", "ids", "uuid", "key"):
            order = _matched(role_values(main, own, "ids"), role_values(tables, key, "ids"), source)
            return values[order], f"{said}, matched by {quoted(key)}"
    counts = [(source, len(values), "there are", sum(sizes))]
    if paired and len(files) > 1:
        counts[:0] = [
            (table.name, len(raw_values(table, name)), f"{shard.name} has", size)
            for table, shard, size in zip(tables, main, sizes, strict=True)
        ]
    for place, count, holder, size in counts:
        if count != size:
            what = "split names" if role == "split" else role
            hint = " If its first line is a header, remove it." * (
                first.written and count == size + 1
            )
            raise InputError(f"{place} has {count:,} {what}, but {holder} {size:,} vectors.{hint}")
    return values, said


def _matched(wanted: HostArray, held: HostArray, source: str) -> HostArray:
    """Where each wanted id is among those held."""
    index, wanted = pd.Index(held.astype(str)), wanted.astype(str)
    if np.array_equal(index, wanted):
        return np.arange(len(wanted))
    if not index.is_unique:
        raise InputError(f"{source} has the id {quoted(index[index.duplicated()][0])} twice.")
    order = index.get_indexer(wanted)
    if (order < 0).any():
        raise InputError(f"{source} has no row for these ids: {listed(wanted[order < 0])}.")
    return order


def _table(file: File, rows: int) -> Table:
    """Text is read without a header first, since the number of rows helps to tell."""
    with blaming(file):
        if reader_of(file) or text_format(file, data := file.utf8()) != "delimited":
            return read_table(file)
    lines = [line for line in data.decode().split("\n") if line.strip()]
    tabular = file.suffix in (".csv", ".tsv") or all("\t" in line.strip() for line in lines)
    if tabular or ("," in lines[0] and any(map(role_of, lines[0].split(",")))):
        return _under_header(read_table(file, header=False), rows, tabular=True)
    table = Table(file.name, {"0": pa.chunked_array([lines], pa.string())}, written=True)
    return _under_header(table, rows, tabular=False)


def _under_header(table: Table, rows: int, tabular: bool) -> Table:
    """With a header, a file that is one value short would otherwise fit, shifted by a row."""
    columns = [pd.Series(raw_values(table, name)).str.strip() for name in list(table.columns)[:20]]

    def is_name(column: pd.Series, row: int) -> bool:
        cell = column[row]
        return bool(role_of(cell) or is_id(cell)) and (column == cell).sum() == 1

    def stands_out(column: pd.Series) -> bool:
        kinds = [kind_of_text(list(part)) for part in (column[:1], column[1:50])]
        return kinds == ["text", "numbers"] or (kinds[0] == "empty" and len(columns) > 1)

    def is_spare(column: pd.Series) -> bool:
        counts = column.value_counts()
        if tabular:  # pandas calls a column without a name 0
            return counts[column[0]] == 1 or column[0] == "0"
        return counts[column[0]] == 1 and (counts == 1).sum() == 1

    count = len(columns[0])
    tops = range(min(count, _TITLE_LINES if len(columns) == 1 else 1))
    top = next((row for row in tops if any(is_name(column, row) for column in columns)), None)
    if top is None or (top and count == rows):
        if not (
            any(map(stands_out, columns)) or (count == rows + 1 and all(map(is_spare, columns)))
        ):
            return table
        top = 0
    below = named((column[top].as_py(), column[top + 1 :]) for column in table.columns.values())
    return replace(table, columns=below, skipped="its header" * (len(columns) == 1))


def _column(tables: list[Table], wanted: str | None, role: str) -> str:
    first = tables[0]
    kinds = {name: kind_of(column) for name, column in first.columns.items()}
    others = [name for name in kinds if not is_id(name) and kinds[name] != "empty"] or list(kinds)
    choice = f"--{role} {first.name}:COLUMN"
    if wanted is not None:
        found = find_column(first, wanted)
    elif len(others) == 1:
        found = others[0]
    else:
        found = find_roles(tables, kinds, [role], False, choice).get(role)
    if found is None:
        raise InputError(f"{first.name} has the columns {listed(kinds, 12)}. Choose with {choice}.")
    return found
