"""CSV, TSV and numbers between spaces. Every cell stays text until its column has a meaning.

Python's csv module reads the first records, which show the delimiter, a title and the header.
Arrow reads the table.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pcabench.data.limits import MOST_CELL_BYTES, MOST_DIMS, check_width
from pcabench.errors import InputError
from pcabench.io.file import BLANKS, File, Text, arrow_buffer, count, first_lines
from pcabench.io.kinds import Column, kind_of_text
from pcabench.io.names import is_id, role_of
from pcabench.io.numbers import NUMBER
from pcabench.io.table import Table, named

_HEAD_RECORDS, _HEAD_BYTES = 50, 1 << 20
_NAME = re.compile(r"[\w#.()/-]*( [\w#.()/-]+){0,2}")
_ONLY_A_LIST = re.compile(r"\[[-+.,\de ]+\] *|\{[-+.,:\de ]*\}(/\d+)? *")
_OPEN_LIST = re.compile(r"\s*(\[+\s*(np\.\w+\()?|\{(\d+:)?)-?\d[\d.e+)-]*\s*")


class _Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True


class _Record(NamedTuple):
    line: int
    offset: int
    cells: list[str]


def read_delimited(file: File, text: Text, header: bool | None, delimiters: str = "") -> Table:
    before = csv.field_size_limit(MOST_CELL_BYTES)
    try:
        delimiter, head = _sniffed(file, text, delimiters or "\t;|, ")
        if (width := _usual_width(head)[0]) > 1.01 * MOST_DIMS:  # labels and ids are no dimensions
            check_width(width, file.name)
        cells = [record.cells for record in head]
        titles = next(
            (i for i in range(len(head)) if not _is_title(cells[i:], width, delimiter)), 0
        )
        for record in head[titles : titles + 2]:
            if any(map(_OPEN_LIST.fullmatch, record.cells)):
                raise file.fault(f"the list in line {record.line:,} needs quotes around it")
        names = _names(cells[titles:], width, header, file)
        if not (body := head[titles + bool(names) :]):
            raise InputError(f"{file.name} has a header but no rows.")
        columns = _columns(file, text, delimiter, body[0], names, len(names) or width)
    finally:
        csv.field_size_limit(before)
    for unwanted in filter(None, ([""] * len(columns), names)):  # where files were joined, say
        columns = _without_rows(columns, unwanted)
    skipped = f"{titles} line{'s' * (titles > 1)} above the table" if titles else ""
    return Table(file.name, named(zip(names or range(width), columns, strict=True)), True, skipped)


def _without_rows(columns: list[Column], cells: list[str]) -> list[Column]:
    same = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        same &= pc.match_substring_regex(
            column, rf"^[ \t]*{re.escape(cell.strip())}[ \t]*$"
        ).to_numpy()
        if not same.any():
            return columns
    return [column.filter(~same) for column in columns]


def _records(
    file: File, text: Text, dialect: _Dialect, start: _Record | None = None
) -> Iterator[_Record]:
    """The records that are not blank. From a `start`, faulty quoting is an error."""
    stream, before = io.BufferedReader(pa.BufferReader(text)), start.line - 1 if start else 0
    line, offset = before + 1, stream.seek(start.offset if start else 0)
    lines = (raw.decode() for raw in stream)
    reader = csv.reader(
        (line.strip(BLANKS) + "\n" for line in lines) if dialect.delimiter == " " else lines,
        delimiter=dialect.delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        strict=start is not None,
    )
    try:
        for cells in reader:
            if any(cell.strip(BLANKS) for cell in cells):
                yield _Record(line, offset, cells)
            line, offset = before + reader.line_num + 1, stream.tell()
    except csv.Error as error:
        cause = "a quotation mark that is not closed, or it was cut off"
        if "limit" in str(error):
            cause = f"a cell over the limit of {MOST_CELL_BYTES:,} bytes"
        raise file.fault(f"line {line:,} has {cause}") from None


def _sniffed(file: File, text: Text, delimiters: str) -> tuple[str, list[_Record]]:
    """The delimiter that gives the first records the most even width, and those records."""
    dialects = [*map(_Dialect, delimiters), *[_Dialect("\t", False)] * ("\t" in delimiters)]
    heads: dict[_Dialect, list[_Record]] = {dialect: [] for dialect in dialects}
    for dialect, head in heads.items():
        with suppress(*[InputError] * (dialect.delimiter != ",")):  # it may be the wrong one
            for record in _records(file, text, dialect):
                head.append(record)
                if len(head) == _HEAD_RECORDS or (len(head) > 6 and record.offset > _HEAD_BYTES):
                    break
    if not heads[_Dialect(",")]:
        raise InputError(f"{file.name} is empty.")

    def fit(dialect: _Dialect) -> tuple[float, bool]:
        """In a tie, the one that leaves no other delimiter in a cell, or else the earlier."""
        width, share = _usual_width(heads[dialect])
        if width < 2:
            return 0, False
        last = heads[dialect][-1].cells
        if dialect.delimiter == " " and (kind_of_text(last) != "numbers" or last[0][-1:] == ","):
            return 0, False
        words = [cell for cell in last[:20] + last[-20:] if kind_of_text([cell]) == "text"]
        return share, not any(re.search("[\t;|,]", cell) for cell in words)

    best = max(heads, key=fit)
    tabs = heads.get(_Dialect("\t"))
    lists = tabs and _ONLY_A_LIST.fullmatch(first_lines(text)[-1])
    lone = file.suffix == ".tsv" and len(heads[best][0].cells) == 1 and best.delimiter != "\t"
    if lists or lone or not fit(best)[0]:  # a single column
        best = _Dialect("\t" if lists or file.suffix == ".tsv" else ",")
    return best.delimiter, heads[best]


def _usual_width(head: list[_Record]) -> tuple[int, float]:
    """The most common number of cells, and the share of records that have it."""
    counts = Counter(len(record.cells) for record in head)
    width = max(counts, key=lambda n: (counts[n], n), default=0)
    return width, counts[width] / max(len(head), 1)


def _has_numbers(cells: list[str]) -> bool:
    lists = (kind_of_text([cell]).endswith("vectors") for cell in cells[:20])
    return kind_of_text(cells) == "numbers" or any(lists)


def _is_title(rows: list[list[str]], width: int, delimiter: str) -> bool:
    """Whether the first of these rows stands above the table."""
    cells, filled = rows[0], [cell for cell in rows[0] if cell.strip(BLANKS)]
    if cells[0].startswith("#") and (len(cells) != width or delimiter == " "):
        return True
    if _has_numbers(cells) or width == 1:
        return False
    if filled == cells[:1]:
        return True
    if any(map(role_of, filled[:20])):
        return False
    sparse = len(filled) <= 3 and 2 * len(filled) <= width and cells[0] in filled
    numeric = list(map(_has_numbers, rows[1:4]))
    above_header = numeric == [False, True, True] and any(map(role_of, rows[1][:20]))
    return sparse or len(cells) < width - 1 or above_header


def _names(rows: list[list[str]], width: int, header: bool | None, file: File) -> list[str]:
    """The header, if there is one."""
    if len(rows) > 1 and len(rows[0]) == width - 1 and not _has_numbers(rows[0]):
        # R leaves out the name of its index, and some programs end each row with a delimiter.
        return ["", *rows[0]] if rows[1][-1].strip() else [*rows[0], ""]
    if header or (header is None and _has_header(rows, file)):
        return [rows[0][0].removeprefix("#"), *rows[0][1:]]
    return []


def _has_header(rows: list[list[str]], file: File) -> bool:
    first = [cell.strip() for cell in rows[0]]
    ends = sorted({*range(len(first))[:20], *range(len(first))[-20:]})
    below = {i: [row[i].strip() for row in rows[1:] if i < len(row)] for i in ends}
    kinds = {i: kind_of_text(cells) for i, cells in below.items()}
    numeric = [i for i in ends if kinds[i] not in ("text", "empty")]
    words = [i for i in ends if kind_of_text([first[i]]) == "text" and first[i] not in below[i]]
    if any(role_of(first[i]) or is_id(first[i]) for i in words):
        return True
    if not numeric:
        return all(map(_NAME.fullmatch, first)) and len(words) == len(list(filter(None, first)))
    if 2 * len(set(words) & set(numeric)) >= len(numeric):
        return True

    # pandas numbers the columns of a bare matrix: 0,1,2,...
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    values = [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in numbers]
    if not numbers or values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return False
    if len(numbers) == 1:
        return not first[0] or any(kinds[i] != "numbers" for i in numeric if first[i] in numbers)
    if not (digits := all(map(str.isdigit, numbers))) and len(numbers) < 3:
        return False
    unlike = digits and not all(re.fullmatch(r"-?\d*", c) for i in numeric for c in below[i])
    if len(numbers) < 10 and len(numbers) == len(first) and not unlike:
        raise InputError(
            f"The first row of {file.name}, {','.join(first)}, may be a header or data. "
            "Say which with --header or --no-header."
        )
    return True


def _columns(
    file: File, text: Text, delimiter: str, start: _Record, names: list[str], width: int
) -> list[Column]:
    """Arrow reads a regular file. Any other is first written again, or its fault is found."""
    needed = max((at + 1 for at, name in enumerate(names) if name.strip()), default=width)
    body = text[start.offset :]
    line, quotes = "".join(first_lines(body[: 1 << 16])[:1]), count(body, '"')

    def read(dialect: _Dialect) -> list[Column]:
        padded = delimiter == " " and re.search("  |^ | $", line)
        if not (padded or (dialect.quoted and (quotes % 2 or f'{delimiter} "' in line))):
            with suppress(pa.ArrowInvalid):
                return _parsed(body, dialect, width)
        out = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
        writer = csv.writer(out)
        for number, _, cells in _records(file, text, dialect, start):
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                raise file.fault(
                    f"line {number:,} has {len(cells):,} cells where {width:,} are due"
                )
            writer.writerow((cells + [""] * (width - needed))[:width])
        return _parsed(arrow_buffer(out.detach().getbuffer()), _Dialect(","), width)

    if delimiter == "\t" and quotes:  # much TSV has no quoting, so a line that fits is a row
        with suppress(InputError):
            return _unquoted(read(_Dialect("\t", False)))
    return read(_Dialect(delimiter))


def _unquoted(columns: list[Column]) -> list[Column]:
    """Quotation marks belong to the text, unless all stand where a CSV writer would put them."""
    regular = (pc.match_substring_regex(c, r'^([^"]*| *"([^"]|"")*" *)$') for c in columns)
    if not all(pc.all(flags).as_py() for flags in regular):
        return columns
    inner = (pc.replace_substring_regex(column, '^ *"(.*)" *$', r"\1") for column in columns)
    return [pc.replace_substring(column, '""', '"') for column in inner]


def _parsed(text: Text, dialect: _Dialect, width: int) -> list[Column]:
    types = dict.fromkeys(map(str, range(width)), pa.string())
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=list(types), block_size=4 * MOST_CELL_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quoted and '"', newlines_in_values=True
        ),
        pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
    ).columns
