"""Labels, a split, groups or texts from files of their own, matched to the rows of the vectors."""

import pyarrow as pa

from pcabench.data.arrays import HostArray
from pcabench.data.columns import role_values
from pcabench.data.layout import find_column, find_layout
from pcabench.data.names import listed, quoted, role_of
from pcabench.data.readers import BINARY, read_table
from pcabench.data.readers.file import File, Table
from pcabench.errors import InputError


def read_sidecar(
    files: list[File], column: str | None, role: str, main: list[Table], sizes: list[int]
) -> tuple[HostArray, str]:
    """The values, and words for where they came from. `sizes` are the rows of `main`."""
    expected = sizes if len(files) == len(sizes) else [sum(sizes)] * len(files)
    tables = [_table(file, role, rows) for file, rows in zip(files, expected, strict=True)]
    name = _column(tables, column, role)
    source = tables[0].name + f" to {tables[-1].name}" * (len(tables) > 1)
    values = role_values(tables, name, role)
    said = f"{quoted(name)} in " * (len(tables[0].columns) > 1) + source
    if len(values) != sum(sizes):
        raise InputError(
            f"{source} has {len(values):,} {_plural(role)}, but there are {sum(sizes):,} vectors."
        )
    return values, said


def _plural(role: str) -> str:
    return "split names" if role == "split" else role


def _table(file: File, role: str, rows: int) -> Table:
    if file.suffix in BINARY:
        return read_table(file)
    lines = [line for line in file.utf8().decode().split("\n") if line.strip()]
    lines = lines[bool(lines and role_of(lines[0])) :]
    return Table(file.name, {role: pa.chunked_array([lines], pa.string())}, True)


def _column(tables: list[Table], wanted: str | None, role: str) -> str:
    first = tables[0]
    names = list(first.columns)
    if wanted is not None:
        found = find_column(first, wanted)
    else:
        found = (
            names[0] if len(names) == 1 else find_layout(tables, None, {}, [role]).roles.get(role)
        )
    if found is None:
        raise InputError(
            f"{first.name} has the columns {listed(names, 12)}. "
            f"Choose one with --{role} {first.name}:COLUMN."
        )
    return found
