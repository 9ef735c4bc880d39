"""Labels, a split, groups or texts from a table of their own, in the order of the vectors."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import pandas as pd

from pcabench.errors import InputError, listed, quoted
from pcabench.io.file import File, blaming, first_lines, lines_of
from pcabench.io.join import match
from pcabench.io.kinds import kind_of, kind_of_text
from pcabench.io.labels import role_values
from pcabench.io.names import is_id, role_of
from pcabench.io.readers.delimited import read_delimited
from pcabench.io.readers.formats import TABULAR, read_table, reader_of, text_reader
from pcabench.io.readers.spreadsheet import read_spreadsheet
from pcabench.io.roles import find_roles
from pcabench.io.table import Table, check_columns, named, text_column
from pcabench.runtime.arrays import HostArray

_TITLE_LINES = 5
_PAIR = re.compile("[,;]")


@dataclass(frozen=True)
class Rows:
    """The tables that hold the vectors, the columns of those, and each table's row count."""

    tables: list[Table]
    dims: list[str]
    sizes: list[int]


def read_sidecar(
    files: list[File], column: str | None, role: str, rows: Rows
) -> tuple[HostArray, str]:
    """The values, and words for where they came from."""
    sizes = rows.sizes if len(files) == len(rows.sizes) else [sum(rows.sizes)] * len(files)
    known = {name.casefold() for name in (*rows.tables[0].columns, column or "0")}
    tables = [_table(file, role, size, known) for file, size in zip(files, sizes, strict=True)]
    return joined(tables, column, role, rows)


def joined(tables: list[Table], column: str | None, role: str, rows: Rows) -> tuple[HostArray, str]:
    first, name = tables[0], _column(tables, column, role, rows.tables[0])
    check_columns(tables, [name])
    source = first.name + f" to {tables[-1].name}" * (len(tables) > 1)
    said = f"{quoted(name)} in " * (len(first.columns) > 1) + source
    said += f" below {first.skipped}" * bool(first.skipped)
    if key := match(rows.tables, rows.dims, tables, name, source):
        return role_values(tables, name, role, key[0]), f"{said}, matched by {key[1]}"

    values = role_values(tables, name, role)
    counts = [(source, len(values), "there are", sum(rows.sizes))]
    if len(tables) == len(rows.sizes) > 1:
        counts[:0] = [
            (table.name, len(table.values(name)), f"{shard.name} has", size)
            for table, shard, size in zip(tables, rows.tables, rows.sizes, strict=True)
        ]
    for place, count, holder, size in counts:
        if count != size:
            what = "split names" if role == "split" else role
            hint = (
                " If its first line is a header, remove it." * first.written * (count == size + 1)
            )
            raise InputError(f"{place} has {count:,} {what}, but {holder} {size:,} vectors.{hint}")
    return values, f"{said}, matched by position"


def from_column(name: str, role: str, rows: Rows) -> tuple[HostArray, str]:
    """Of the vectors' own table. A JSON document may list its labels apart, with their ids."""
    first, *others = rows.tables
    parents = [column.partition(".")[0] + "." for column in (*rows.dims[:1], name)]
    main, side = (
        [replace(first, columns={n: c for n, c in first.columns.items() if n.startswith(parent)})]
        for parent in (parents[0], parents[-1])
    )
    apart = len(set(parents)) > 1 and name in side[0].columns and rows.dims[0] in main[0].columns
    if apart and not others and (key := match(main, rows.dims, side, name, quoted(name))):
        return role_values(side, name, role, key[0]), f"{quoted(name)}, matched by {key[1]}"
    return role_values(rows.tables, name, role), quoted(name)


def _table(file: File, role: str, rows: int, known: Collection[str]) -> Table:
    """Text is read without a header first, since the number of rows helps to tell."""
    with blaming(file):
        if (reader := reader_of(file)) is read_spreadsheet:
            return _under_header(read_table(file, header=False), rows, known, tabular=True)
        if reader or text_reader(file, text := file.text()):
            return read_table(file)
    lines = first_lines(text) if file.suffix in TABULAR else [line for _, line in lines_of(text)]
    tabular = file.suffix in TABULAR or all("\t" in line.strip() for line in lines)
    keyed = role != "texts" and len(set(lines)) == len(lines) and all(map(_PAIR.search, lines))
    if tabular or keyed or ("," in lines[0] and any(map(role_of, lines[0].split(",")))):
        with blaming(file):
            return _under_header(read_delimited(file, text, False), rows, known, tabular=True)
    table = Table(file.name, {"0": text_column(lines)}, written=True)
    return _under_header(table, rows, (), tabular=False)


def _under_header(table: Table, rows: int, known: Collection[str], tabular: bool) -> Table:
    """With a header, a file that is one value short would otherwise fit, shifted by a row."""
    columns = [pd.Series(table.values(name)).str.strip() for name in list(table.columns)[:20]]

    def is_name(column: pd.Series, row: int) -> bool:
        cell = column[row]
        named = role_of(cell) or is_id(cell) or (cell.casefold() in known and not cell.isdigit())
        return bool(named) and (column == cell).sum() == 1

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
        spare = count == rows + 1 and all(map(is_spare, columns))
        if not (spare or any(map(stands_out, columns))):
            return table
        top = 0
    below = named((column[top].as_py(), column[top + 1 :]) for column in table.columns.values())
    if count == top + 1:
        raise InputError(f"{table.name} has a header but no rows.")
    return replace(table, columns=below, skipped="its header" * (len(columns) == 1))


def _column(tables: list[Table], wanted: str | None, role: str, main: Table) -> str:
    first = tables[0]
    kinds = {name: kind_of(column) for name, column in first.columns.items()}
    others = [name for name in kinds if not is_id(name) and kinds[name] != "empty"] or list(kinds)
    own = [name for name in others if not main.find(name)]
    choice = f"--{role} {first.name}:COLUMN"
    if wanted is not None:
        found = first.find(wanted)
    elif len(others) == 1:
        found = others[0]
    else:
        found = find_roles(tables, kinds, [role], [], choice).get(role)
        found = found or (own[0] if len(own) == 1 else None)
    if found is None:
        raise InputError(f"{first.name} has the columns {listed(kinds, 12)}. Choose with {choice}.")
    return found
