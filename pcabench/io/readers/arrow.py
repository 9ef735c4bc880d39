"""Arrow's own files (also called Feather), and its streams, which `datasets` saves."""

import pyarrow as pa

from pcabench.io.file import File
from pcabench.io.table import Table, arrow_columns


def read_arrow(file: File) -> Table:
    opened = pa.ipc.open_file if file.read(6) == b"ARROW1" else pa.ipc.open_stream
    table = opened(file.buffer()).read_all()
    table.validate(full=True)  # the buffers are used as they lie in the file
    return Table(file.name, arrow_columns(table))
