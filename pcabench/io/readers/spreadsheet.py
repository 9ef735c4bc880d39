"""Excel and OpenDocument workbooks."""

import csv
import io

from pcabench.errors import listed
from pcabench.io.file import File, arrow_buffer
from pcabench.io.names import role_of
from pcabench.io.readers.delimited import read_delimited
from pcabench.io.table import Table


def read_spreadsheet(file: File, header: bool | None = None) -> Table:
    """The sheet is read as its CSV export would be, with a title and a header or without."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        for name in book.sheet_names
    }
    names = [name for name, rows in sheets.items() if rows]
    headed = [n for n in names if any(role_of(str(c)) for row in sheets[n][:5] for c in row)]
    if len(chosen := headed or names) != 1:
        several = f"it has the sheets {listed(chosen)}. Save one in a file of its own"
        raise file.fault(several if chosen else "its sheets are empty")
    rows = ([_shown(cell) for cell in row] for row in sheets[chosen[0]])
    csv.writer(out := io.StringIO(), lineterminator="\n").writerows(rows)
    return read_delimited(file, arrow_buffer(out.getvalue().encode()), header, delimiters=",")


def _shown(cell: object) -> object:
    """A sheet holds 7 as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
