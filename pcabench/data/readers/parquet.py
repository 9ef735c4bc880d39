"""Parquet."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pcabench.data.readers.file import File, Table, arrow_columns


def read_parquet(file: File) -> Table:
    with _opened(file) as opened:
        return Table(file.name, arrow_columns(opened.read()))


def parquet_pieces(file: File, rows: int) -> Iterator[Table]:
    """The file as tables of at most `rows` rows, each read when it is asked for."""
    with _opened(file) as opened:
        start = 0
        for group in range(opened.num_row_groups):
            for batch in opened.iter_batches(rows, [group]):
                yield Table(file.name, arrow_columns(batch), first_row=start)
                start += len(batch)


def _opened(file: File) -> Any:
    return pq.ParquetFile(file.path if file.is_plain else pa.BufferReader(file.read()))
