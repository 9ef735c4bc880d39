"""Open vectors and what is known about their rows, from files or from memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.data.checks import check_finite
from pcabench.data.dataset import Dataset
from pcabench.data.limits import MOST_DENSIFIED_BYTES, check_width
from pcabench.data.scan import scan_rows
from pcabench.data.sources.cluster import is_dask
from pcabench.data.sources.cluster.rows import handed_over, loads_onto_cluster
from pcabench.data.sources.disk import DiskRows
from pcabench.data.synthetic import synthetic
from pcabench.errors import InputError, listed, quoted
from pcabench.io.file import File
from pcabench.io.kinds import kind_of
from pcabench.io.labels import role_values
from pcabench.io.readers.embedded import shared_step
from pcabench.io.readers.formats import disk_reader, read_pieces
from pcabench.io.readers.memory import is_table, read_memory
from pcabench.io.readers.nested import column_of
from pcabench.io.roles import Layout, find_layout
from pcabench.io.shards import Shards, exists, find_shards, gap_notes, tables_of
from pcabench.io.sidecar import Rows, from_column, joined, read_sidecar
from pcabench.io.survey import surveyed
from pcabench.io.table import Table, locate, row_count
from pcabench.io.vectors import stacked
from pcabench.runtime.arrays import Array, is_sparse
from pcabench.runtime.budget import fits

BLOCK_ROWS = 8192
MOST_SPARSE_DIMS = 2**22
# Vectors stay on disk beyond this size, or this share of the memory to spare.
_MOST_LOADED_BYTES, _LOADED_SHARE = 1e9, 0.25
_FIELDS = {"labels": "y", "split": "split", "groups": "groups", "texts": "texts"}


def load(
    path: Any,
    labels: Any = None,
    *,
    split: Any = None,
    groups: Any = None,
    texts: Any = None,
    vectors: str | Iterable[object] | None = None,
    header: bool | None = None,
    agreement: int | None = None,
    drop_nonfinite: bool = False,
) -> Dataset:
    """Read and check a data set. Its `notes` say what was taken and what the check found.

    `path` is a file, a folder, zip or pattern of shards, "digits", "synthetic", or data in
    memory: an array, a sparse matrix, a tensor, a data frame, a dict, a `datasets.Dataset`,
    or what `load` returned.

    `labels`, `split`, `groups` and `texts` are each a column, a file, "file:column", a sequence,
    a table, or "none". A file or table is matched to the vectors by a key that both hold, or else
    by position. `vectors` is a column or array, a dotted path, a pattern such as "dim_*", a range
    such as "1:768", a list of columns, or "none". What is left out is found, if it has one plain
    reading. `header` says whether a CSV file has one, and `agreement` chooses a file of Financial
    PhraseBank. Rows with NaN or infinity are an error unless `drop_nonfinite` is set.

    Large .npy and Parquet files stay on disk, and `X` then reads rows when it is indexed.
    """
    given = {"labels": labels, "split": split, "groups": groups, "texts": texts}
    data, show_row = unchecked(path, given, vectors, header, agreement)
    return data if show_row is None else surveyed(data, drop_nonfinite, show_row)


def unchecked(
    path: Any,
    given: dict[str, Any],
    vectors: str | Iterable[object] | None = None,
    header: bool | None = None,
    agreement: int | None = None,
) -> tuple[Dataset, Callable[[int], str] | None]:
    """`load` without its pass over the vectors. `given` holds its labels, split and so on.

    Also returns how to name a row in a message, or None if the data was checked before.
    """
    given = {role: value for role, value in given.items() if value is not None}
    if not (vectors is None or isinstance(vectors, str)):
        vectors = ",".join(map(str, vectors))
    if (known := _known(path)) is not None:
        if known.notes and not given:
            return known, None
        shards, tables = Shards(known.name, []), [Table(known.name, {"array": known.X})]
    else:
        shards = _shards(path, agreement)
        lazily = loads_onto_cluster() or _too_large(shards.files)
        reader = disk_reader(shards.files) if lazily else None
        tables = list(tables_of(path, shards, vectors, header, reader))
    names = {r: str(value) for r, value in given.items() if isinstance(value, str | int)}
    chosen = {role: column for role, name in names.items() if (column := tables[0].find(name))}
    layout = find_layout(tables, vectors, chosen, _FIELDS.keys() - {*given, *shards.companions})
    X, sizes = (known.X, [known.X.shape[0]]) if known else _matrix(tables, layout, vectors)
    rows = Rows(tables, layout.vectors, sizes)
    X = handed_over(X) if isinstance(X, DiskRows) else X

    fields: dict[str, Any] = {}
    said, paths = {}, shards.paths
    for role, field in _FIELDS.items():
        if role in layout.roles:
            fields[field], said[role] = from_column(layout.roles[role], role, rows)
        elif role in given:
            fields[field], said[role], beside = _given(given[role], role, rows)
            paths += beside
        elif role in shards.companions:
            fields[field], said[role] = read_sidecar(shards.companions[role], None, role, rows)
        elif role == "split" and len(named := {t.split for t in tables}) > 1 and None not in named:
            fields[field] = np.repeat([str(table.split) for table in tables], sizes)
            said[role] = "the names"
        if (values := fields.get(field)) is not None and len(values) != X.shape[0]:
            raise InputError(
                f"There are {X.shape[0]:,} vectors in {shards.name}, but {len(values):,} values "
                f"for the {role} in {said[role]}."
            )
    if known is not None:  # with other labels, a recipe no longer describes the data
        before: Any = known.split
        data = replace(known, recipe={} if given else known.recipe, notes=(), **fields)
        _check_split(data, "split" in fields and not np.array_equal(fields["split"], before))
    else:
        reading = _reading(shards, tables, layout, {r: s for r, s in said.items() if s})
        data = Dataset(X, name=shards.name, notes=(*reading, *gap_notes(shards.files)), **fields)
        data = replace(data, text_step=shared_step(shards.files) if layout.vectors else None)
        _check_split(data, layout.roles.get("split") != "split")
    files = (*data.files, *(file.absolute() for file in paths))
    return replace(data, files=files), partial(_row_name, tables, sizes)


def _matrix(tables: list[Table], layout: Layout, vectors: str | None) -> tuple[Any, list[int]]:
    """For labelled text, one without columns."""
    if layout.vectors:
        return stacked(tables, layout.vectors)
    if "texts" not in layout.roles:
        for name in (names := tables[0].columns):
            tables[0].column(name)  # one that could not be read is the likelier cause
        sought = ["vectors"] * (vectors != "none") + ["texts"]
        raise InputError(
            f"{tables[0].name} has no {' or '.join(sought)} in {listed(names, 12)}. "
            f"Name the column with --{' or --'.join(sought)}."
        )
    sizes = [row_count(table.column(layout.roles["texts"])) for table in tables]
    return np.empty((sum(sizes), 0), np.float32), sizes


def _check_split(data: Dataset, replaced: bool) -> None:
    if replaced and data.text_step is not None and data.text_step.fitted:
        raise InputError(
            f"The features in {data.name} learned from the training rows of its own split, so "
            f"another split would score them on texts that they have seen. Add --using "
            f"{data.text_step.name} to fit them afresh."
        )


def load_vectors(path: Any, labels: Any = None, *, dtype: str | None = None, **how: Any) -> Dataset:
    """`load`, for studies that need vectors, in `dtype` if one is given."""
    data = load(path, labels, **how)
    if not (dims := data.X.shape[1]):
        raise InputError(
            f"{data.name} holds texts but no vectors. Name features with --using, such as "
            "--using tfidf."
        )
    if is_sparse(data.X) and dims > MOST_SPARSE_DIMS:
        raise InputError(f"{data.name} has {dims:,} columns; the limit is {MOST_SPARSE_DIMS:,}.")
    if is_sparse(data.X) and dtype == "float16":
        raise InputError(f"{data.name} is sparse, and sparse rows cannot be float16.")
    cast = data.astype(dtype)
    if cast is not data:
        cast = replace(cast, known_scan=scan_rows(cast.X))
        check_finite(cast.scan.faulty, f"As {dtype}, {data.name}")
    return cast


def load_dense(path: Any, labels: Any = None, *, dtype: str | None = None, **how: Any) -> Dataset:
    """`load_vectors`, for studies that need them dense."""
    data = load_vectors(path, labels, **how)
    if is_sparse(data.X):
        rows, dims = data.X.shape
        check_width(dims, data.name)
        if (size := rows * dims * data.X.dtype.itemsize) > MOST_DENSIFIED_BYTES:
            raise InputError(
                f"{data.name} is sparse, and its dense rows would take {size / 1e9:,.1f} GB; the "
                f"limit is {MOST_DENSIFIED_BYTES / 1e9:g} GB. Take fewer rows or columns, or use "
                "pcabench.TruncatedSVD, which keeps it sparse."
            )
        data = replace(data, X=data.X.toarray(), notes=(*data.notes, "The rows were made dense."))
    return load_vectors(data, dtype=dtype)


def read_blocks(
    path: Any, *, vectors: str | None = None, header: bool | None = None, rows: int = BLOCK_ROWS
) -> Iterator[Array]:
    """The vectors of anything that `load` takes, in row order, at most `rows` at a time.

    Memory is bounded by a block for .npy and Parquet, and by one shard otherwise. Labels are
    not read and the rows are not checked: a missing vector is a row of NaN.
    """
    if (known := _known(path)) is not None:
        tables: Iterator[Table] = iter([Table(known.name, {"array": known.X})])
    else:
        pieces = partial(read_pieces, rows=rows)
        tables = tables_of(path, _shards(path, None), vectors, header, pieces)
    seen = [next(tables)]
    if not any("vectors" in kind_of(column) for column in seen[0].columns.values()):
        seen += tables  # to tell a dimension from a label may take all of its values
    names, width = _vector_columns(seen, vectors), 0
    for group in chain([seen], ([table] for table in tables)):
        X, _ = stacked(group, names, width)
        width = X.shape[1]
        for start in range(0, X.shape[0], rows):
            yield X[start : start + rows]


def open_rows(path: str | os.PathLike[str], vectors: str | None = None) -> Any:
    """The vectors alone, unchecked, and left on disk where their format allows it."""
    tables = list(tables_of(path, find_shards(path), vectors, None, disk_reader(None)))
    return stacked(tables, _vector_columns(tables, vectors))[0]


def _vector_columns(tables: list[Table], vectors: str | None) -> list[str]:
    if not (names := find_layout(tables, vectors, {}, ()).vectors):
        raise InputError(f"{tables[0].name} holds no vectors.")
    return names


def _too_large(files: list[File]) -> bool:
    size = sum(file.path.stat().st_size for file in files if file.is_plain)
    mapped = len(files) == 1 and files[0].suffix == ".npy"  # costs no memory until it is copied
    return not fits(size, _LOADED_SHARE) or (size > _MOST_LOADED_BYTES and not mapped)


def _known(given: Any) -> Dataset | None:
    if is_dask(given) and loads_onto_cluster():
        return Dataset(handed_over(given))
    if not isinstance(given, str):
        return given if isinstance(given, Dataset) else None
    if given == "digits":
        from sklearn.datasets import load_digits

        X, y = load_digits(return_X_y=True)
        return Dataset(X, y, "digits")
    return synthetic() if given == "synthetic" else None


def _shards(given: Any, agreement: int | None) -> Shards:
    if isinstance(given, str | os.PathLike):
        return find_shards(given, agreement)
    return Shards("table" if is_table(given) else "array", [])


def _given(value: Any, role: str, rows: Rows) -> tuple[Any, str, list[Path]]:
    """The values for a role, the words for where they came from, and any files read."""
    if is_table(value) and not isinstance(value, list):
        return *joined([read_memory(value, "the argument")], None, role, rows), []
    if not isinstance(value, str | int | os.PathLike):
        table = Table(f"The {role}", {role: column_of(value)})
        return role_values([table], role, role), "the argument", []
    if isinstance(value, str) and value.lower() == "none":
        return None, "", []
    path, column = str(value), None
    if not exists(path):
        path, _, column = path.rpartition(":")
    if not exists(path):
        names = [name for name in rows.tables[0].columns if name != "array"]
        raise InputError(
            f"{value}, given for the {role}, is not there"
            + (f", as a file or among the columns {listed(names, 12)}." if names else ".")
        )
    shards = find_shards(path)
    files = shards.companions.get(role, shards.files)
    return *read_sidecar(files, column, role, rows), shards.paths


def _reading(
    shards: Shards, tables: list[Table], layout: Layout, said: dict[str, str]
) -> tuple[str, ...]:
    """One line that says what was taken as what, if there was anything to decide."""
    names, files = layout.vectors, shards.files
    if not files and names == ["array"]:
        return ()
    source = "the array" if names == ["array"] else listed(names)
    if len(names) > 3:
        source = f"the {len(names):,} columns {quoted(names[0])} to {quoted(names[-1])}"
    parts = [f"vectors from {source}"] * bool(names)
    parts += [f"{role} from {place}" for role, place in said.items()]
    parts += sorted({table.remark for table in tables} - {""})
    parts += ["no labels"] * ("labels" not in said)
    keys = " ".join(place.partition(", matched by ")[2] for place in said.values())
    ignored = [name for name in layout.ignored if quoted(name) not in keys]
    ignored += [file.name for file in shards.others]
    passed = [listed(ignored)] * bool(ignored) + sorted({t.skipped for t in tables} - {""})
    what = shards.name
    if files and files[0].name != shards.name:
        span = f"{len(files):,} files, {files[0].name} to " * (len(files) > 1) + files[-1].name
        what += f" ({span})"
    return (f"Read {what}: {', '.join(parts)}{'; ignored ' * bool(passed)}{', '.join(passed)}.",)


def _row_name(tables: list[Table], sizes: list[int], row: int) -> str:
    table, row = locate(tables, sizes, row)
    return f"{row}" + f" of {table.name}" * (len(tables) > 1)
