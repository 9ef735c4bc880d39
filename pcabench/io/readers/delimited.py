"""CSV, TSV and numbers between spaces. Every cell stays text until its column has a meaning."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pcabench.data.limits import MOST_CELL_BYTES, MOST_DIMS, check_width
from pcabench.errors import InputError
from pcabench.io.file import Column, File, Table, named
from pcabench.io.names import is_id, role_of
from pcabench.io.numbers import NUMBER
from pcabench.io.vectors import kind_of_text

# In a tie the earlier wins: between semicolons or tabs, commas are decimal or inside a list.
_DELIMITERS = "\t;|,"
_HEAD_RECORDS, _HEAD_BYTES = 50, 1 << 20
_BLOCK_BYTES = 4 * MOST_CELL_BYTES
_NAME = re.compile(r"[\w#.()/-]*( [\w#.()/-]+){0,2}")
_ONLY_A_LIST = re.compile(rb"\[[-+.,\de ]+\] *(\n|$)")
_OPEN_LIST = re.compile(r"\s*\[+\s*(np\.\w+\()?-?\d[\d.e+)-]*\s*")


@dataclass(frozen=True)
class _Record:
    line: int
    offset: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def read_delimited(file: File, data: bytes, header: bool | None) -> Table:
    before = csv.field_size_limit(MOST_CELL_BYTES)
    try:
        delimiter, head = _sniffed(file, data)
        width = _usual_width(head)[0]
        if width > 1.01 * MOST_DIMS:  # whatever else is among the columns
            check_width(width, file.name)
        titles = next((i for i in range(len(head)) if not _is_title(head[i:], width, delimiter)), 0)
        rows = head[titles:]
        for record in rows[:2]:
            if any(map(_OPEN_LIST.fullmatch, record.cells)):
                raise file.fault(f"the list in line {record.line:,} needs quotes around it")
        if len(rows) > 1 and len(rows[0].cells) == width - 1 and not _has_numbers(rows[0]):
            names = ["", *rows[0].cells]  # R leaves out the name of its index
            if not rows[1].cells[-1].strip():  # each row ends in a delimiter
                names = [*rows[0].cells, ""]
        elif header or (header is None and _has_header(rows, file)):
            names = [rows[0].cells[0].removeprefix("#"), *rows[0].cells[1:]]
        else:
            names = []
        start = rows[bool(names) :][:1]
        if not start:
            raise InputError(f"{file.name} has a header but no rows.")
        columns = _columns(file, data, delimiter, start[0], names, len(names) or width)
    finally:
        csv.field_size_limit(before)
    skipped = f"{titles} line{'s' * (titles > 1)} above the table" if titles else ""
    table = Table(file.name, named(zip(names or range(width), columns, strict=True)), True, skipped)
    return _without_rows(table, [""] * len(columns), names)


def _without_rows(table: Table, *unwanted: list[str]) -> Table:
    """Drop rows that equal one of these: blank ones, and the header where files were joined."""
    columns = table.columns
    for cells in filter(None, unwanted):
        rows = np.arange(len(next(iter(columns.values()))))
        keep = np.ones(len(rows), bool)
        for column, cell in zip(columns.values(), cells, strict=True):
            if not len(rows):
                break
            rows = rows[pc.binary_length(column).to_numpy()[rows] <= len(cell.encode()) + 8]
            found = pc.utf8_trim_whitespace(column.take(rows) if len(rows) else column[:0])
            rows = rows[pc.equal(found, cell.strip()).to_numpy()]
        if len(rows):
            keep[rows] = False
            columns = {name: column.filter(keep) for name, column in columns.items()}
    return replace(table, columns=columns)


def _records(
    file: File, data: bytes, delimiter: str, start: _Record | None = None, quotes: str = "lax"
) -> Iterator[_Record]:
    """The records that are not blank."""
    stream, before = io.BytesIO(data), start.line - 1 if start else 0
    line, offset = before + 1, stream.seek(start.offset if start else 0)
    lines = (raw.decode() for raw in stream)
    reader = csv.reader(
        (text.strip() + "\n" for text in lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if quotes == "none" else csv.QUOTE_MINIMAL,
        strict=quotes == "strict",
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield _Record(line, offset, cells)
            line, offset = before + reader.line_num + 1, stream.tell()
    except csv.Error as error:
        cause = "a quotation mark that is not closed, or it was cut off"
        if "limit" in str(error):
            cause = f"a cell over the limit of {MOST_CELL_BYTES:,} bytes"
        raise file.fault(f"line {line:,} has {cause}") from None


def _sniffed(file: File, data: bytes) -> tuple[str, list[_Record]]:
    """The delimiter that gives the first records the most even width, and those records."""
    heads: dict[str, list[_Record]] = {}
    for delimiter in _DELIMITERS + " ":
        head = heads[delimiter] = []
        try:
            for record in _records(file, data, delimiter):
                head.append(record)
                if len(head) == _HEAD_RECORDS or (len(head) > 6 and record.offset > _HEAD_BYTES):
                    break
        except InputError:
            if delimiter == ",":  # it comes last; any other may just be the wrong one
                raise
    if not heads[","]:
        raise InputError(f"{file.name} is empty.")

    def evenness(delimiter: str) -> float:
        width, share = _usual_width(heads[delimiter])
        return share * (width > 1)

    if heads["\t"] and _ONLY_A_LIST.match(data, heads[","][-1].offset):
        return "\t", heads["\t"]
    best = max(_DELIMITERS, key=evenness)
    spaced = heads[" "][-1].cells if heads[" "] else []
    rival = evenness(best) and (best != "," or any(cell.endswith(",") for cell in spaced))
    if not rival and evenness(" ") >= evenness(best) and kind_of_text(spaced) == "numbers":
        best = " "
    best = best if evenness(best) else ","
    return best, heads[best]


def _usual_width(head: list[_Record]) -> tuple[int, float]:
    """The most common number of cells, and the share of records that have it."""
    counts = Counter(len(record.cells) for record in reversed(head))
    width = max(counts, key=lambda n: (counts[n], n), default=0)
    return width, counts[width] / max(len(head), 1)


def _has_numbers(record: _Record) -> bool:
    return kind_of_text(record.cells) == "numbers" or any(
        kind_of_text([cell]).endswith("vectors") for cell in record.cells[:20]
    )


def _is_title(records: list[_Record], width: int, delimiter: str) -> bool:
    """Whether the first of these records stands above the table."""
    cells, filled = records[0].cells, records[0].filled
    if cells[0].startswith("#") and (len(cells) != width or delimiter == " "):
        return True
    if _has_numbers(records[0]) or width == 1:
        return False
    if len(filled) == 1 and filled[0] == cells[0]:
        return True
    if any(map(role_of, filled[:20])):
        return False
    sparse = len(filled) <= 3 and 2 * len(filled) <= width and cells[0] in filled
    numeric = [_has_numbers(record) for record in records[1:4]]
    above_header = numeric == [False, True, True] and any(map(role_of, records[1].filled[:20]))
    return sparse or len(cells) < width - 1 or above_header


def _has_header(rows: list[_Record], file: File) -> bool:
    first = [cell.strip() for cell in rows[0].cells]
    ends = sorted({*range(len(first))[:20], *range(len(first))[-20:]})
    below = {i: [row.cells[i].strip() for row in rows[1:] if i < len(row.cells)] for i in ends}
    kinds = {i: kind_of_text(cells) for i, cells in below.items()}
    numeric = [i for i in ends if kinds[i] not in ("text", "empty")]
    words = [i for i in ends if kind_of_text([first[i]]) == "text" and first[i] not in below[i]]
    if any(role_of(first[i]) or is_id(first[i]) for i in words):
        return True
    if not numeric:
        short = all(map(_NAME.fullmatch, first))
        return short and len(words) == len(list(filter(None, first)))
    if 2 * len(set(words) & set(numeric)) >= len(numeric):
        return True

    # pandas numbers the columns of a bare matrix: 0,1,2,...
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    values = [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in numbers]
    if not numbers or values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return False
    if len(numbers) == 1:
        return not first[0] or any(kinds[i] != "numbers" for i in numeric if first[i] in numbers)
    body = [cell for i in numeric for cell in below[i]]
    if not all(map(str.isdigit, numbers)) and len(numbers) < 3:
        return False
    unlike = all(map(str.isdigit, numbers)) and not all(re.fullmatch(r"-?\d*", c) for c in body)
    if len(numbers) < 10 and first[0] and len(numbers) == len(first) and not unlike:
        raise InputError(
            f"The first row of {file.name}, {','.join(first)}, may be a header or data. "
            "Say which with --header or --no-header."
        )
    return True


def _columns(
    file: File, data: bytes, delimiter: str, start: _Record, names: list[str], width: int
) -> list[Column]:
    """Arrow reads a regular file. Any other is first written again, or its fault is found."""
    line = data[start.offset : data.find(b"\n", start.offset)]
    quotes = data.count(b'"')
    irregular = quotes % 2 or (quotes and delimiter == "\t") or f'{delimiter} "'.encode() in line
    if not (irregular or (delimiter == " " and (b"  " in data or line != line.strip()))):
        try:
            return _parsed(pa.py_buffer(data)[start.offset :], delimiter, width)
        except pa.ArrowInvalid:
            pass
    needed = max((at + 1 for at, name in enumerate(names) if name.strip()), default=width)

    def rewritten(quotes: str) -> list[Column]:
        out = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
        writer = csv.writer(out)
        for record in _records(file, data, delimiter, start, quotes):
            cells = record.cells
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                raise file.fault(
                    f"line {record.line:,} has {len(cells):,} cells where {width:,} are due"
                )
            writer.writerow((cells + [""] * (width - needed))[:width])
        return _parsed(pa.py_buffer(out.detach().getbuffer()), ",", width)

    try:
        return rewritten("strict")
    except InputError:
        if delimiter != "\t":
            raise
        return rewritten("none")  # much TSV has no quoting, and quotation marks in its text


def _parsed(data: pa.Buffer, delimiter: str, width: int) -> list[Column]:
    names = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    ).columns
