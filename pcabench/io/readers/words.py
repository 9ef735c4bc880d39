"""GloVe and word2vec text: a token and its values on each line, perhaps under a line of sizes."""

import io
import re
from itertools import islice
from operator import itemgetter
from statistics import mode

import pyarrow as pa

from pcabench.io.file import File, Text, first_lines
from pcabench.io.numbers import NUMBER
from pcabench.io.table import Table, text_column

_SIZES = re.compile(r"\s*([0-9]+) ([0-9]+)\s*")
_FRACTION = re.compile(rb"-?\d*\.\d{3,}(e[-+]\d+)?")


def word_vector_width(lines: list[str]) -> int | None:
    """The number of values on a line, if these are the first lines of such a file."""
    sizes = _SIZES.fullmatch(lines[0])
    rows = [re.split("[ \t]+", line.strip(" \t")) for line in lines[bool(sizes) :]]
    dims = mode(len(row) - 1 for row in rows) if rows else 0
    if sizes:  # most tokens may have spaces in them
        dims = min(dims, int(sizes[2]))
    if dims < 2 or not all(map(NUMBER.fullmatch, rows[0][-dims:][:20] + rows[0][-1:])):
        return None
    if sizes:
        return int(sizes[2])
    words = sum(not NUMBER.fullmatch(row[0]) for row in rows)
    return dims if 2 * words > len(rows) and lines[0].count("\t") < 2 else None


def read_words(file: File, text: Text) -> Table:
    head = first_lines(text)
    dims, sizes = word_vector_width(head) or 0, _SIZES.fullmatch(head[0])
    lines = enumerate((raw.strip(b" \t\n") for raw in io.BufferedReader(pa.BufferReader(text))), 1)
    tokens, vectors = [], []
    for number, line in islice(filter(itemgetter(1), lines), bool(sizes), None):
        token, _, values = line.replace(b"\t", b" ", 1).partition(b" ")
        if values.count(b" ") != dims - 1:  # a token may have spaces in it
            token, *fields = line.rsplit(None, min(dims, len(line)))
            if len(fields) < dims or _FRACTION.fullmatch(b"".join(token.split()[1:][-1:])):
                count = len(line.split()) - 1
                raise file.fault(f"line {number:,} has {count:,} values where {dims:,} are due")
            values = b" ".join(fields)
        tokens.append(token)
        vectors.append(b"[%b]" % values)
    if sizes and (announced := int(sizes[1])) != len(tokens):
        raise file.fault(f"its first line announces {announced:,} rows, but {len(tokens):,} follow")
    role = "token" if 2 * len(set(tokens)) > len(tokens) else "label"
    return Table(file.name, {role: text_column(tokens), "vector": text_column(vectors)}, True)
