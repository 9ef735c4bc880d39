"""The tables of a data set, one after another, and the matrix of their vectors."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from pcabench.data.arrays import is_sparse
from pcabench.data.disk import DiskRows
from pcabench.data.threads import ordered_map
from pcabench.errors import InputError
from pcabench.io.file import File, Table
from pcabench.io.names import listed
from pcabench.io.numbers import fits_float32
from pcabench.io.readers.formats import read_table
from pcabench.io.readers.memory import read_memory
from pcabench.io.roles import Layout, find_column
from pcabench.io.shards import Shards, by_split, placed
from pcabench.io.vectors import blocks_of, is_text


def tables_of(
    given: Any,
    shards: Shards,
    vectors: str | None,
    header: bool | None,
    reader: Callable[[File, bool | None], Iterable[Table]] | None = None,
) -> Iterator[Table]:
    """Tables with the same columns, whose rows follow one another."""

    def read() -> Iterator[Table]:
        if not shards.files:
            yield read_memory(given)
        for file in shards.files:
            for table in reader(file, header) if reader else [read_table(file, header)]:
                yield placed(table, file) if len(shards.files) > 1 else table

    count = 0
    for whole in read():
        for table in [whole] if vectors and find_column(whole, vectors) else by_split(whole):
            if any(getattr(c, "shape", None) == () or _has_rows(c) for c in table.columns.values()):
                count += 1
                yield table
    if not count:
        raise InputError(f"{shards.name} has no rows.")


def _has_rows(column: Any) -> bool:
    if isinstance(column, InputError):
        return True
    return bool(column.shape[0] if hasattr(column, "shape") else len(column))


def stacked(tables: list[Table], layout: Layout, width: int | None = None) -> tuple[Any, list[int]]:
    """All rows as one matrix, and how many came from each table."""
    for table in tables:
        if absent := [
            n for n in (*layout.vectors, *layout.roles.values()) if n not in table.columns
        ]:
            raise InputError(f"{table.name} lacks {listed(absent)}, which the first shard has.")
    if not layout.vectors:
        if "texts" not in layout.roles:
            for column in tables[0].columns.values():
                if isinstance(column, InputError):
                    raise column
            raise InputError(
                f"{tables[0].name} has no vectors or texts in {listed(tables[0].columns, 12)}. "
                "Name the column with --vectors or --texts."
            )
        sizes = [len(table.columns[layout.roles["texts"]]) for table in tables]
        return np.empty((sum(sizes), 0), np.float32), sizes

    parts = [blocks_of(table, layout.vectors) for table in tables]
    for table, part in zip(tables, parts, strict=True):
        if not part[0].shape[1]:
            raise InputError(f"{table.name} holds vectors without values.")
        if part[0].shape[1] != (width := width or part[0].shape[1]):
            raise InputError(
                f"{table.name} has {part[0].shape[1]:,} values a row, but the rows before it "
                f"have {width:,}."
            )
    sizes = [sum(block.shape[0] for block in part) for part in parts]
    blocks = list(chain.from_iterable(parts))
    dtype = np.result_type(*{block.dtype for block in blocks})
    if all(isinstance(block, DiskRows) for block in blocks):
        return DiskRows([part for block in blocks for part in block.parts], dtype), sizes
    if all(table.written or is_text(table.columns[layout.vectors[0]]) for table in tables):
        pieces = [b[at : at + 256] for b in blocks for at in range(0, len(b), 256)]
        dtype = np.dtype(np.float32 if all(ordered_map(fits_float32, pieces)) else np.float64)
    if len(blocks) == 1:
        return blocks[0].astype(dtype, copy=False), sizes
    if any(map(is_sparse, blocks)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks)), "csr"), sizes
    return np.concatenate(blocks, dtype=dtype, casting="unsafe"), sizes
