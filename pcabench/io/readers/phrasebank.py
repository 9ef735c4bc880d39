"""Financial PhraseBank as released: a sentence, "@" and a sentiment on each line."""

import re
from pathlib import PurePath

import pyarrow as pa

from pcabench.errors import InputError
from pcabench.io.file import File, Table

_LINE = re.compile(r"(.*)@\s*(positive|negative|neutral)\s*", re.IGNORECASE | re.DOTALL)
_LEVELS = {f"sentences_{n}agree": n for n in (50, 66, 75)} | {"sentences_allagree": 100}


def is_phrasebank(lines: list[str]) -> bool:
    return 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) > len(lines)


def read_phrasebank(file: File, data: bytes) -> Table:
    rows = []
    for number, line in enumerate(data.decode().split("\n"), 1):
        if match := _LINE.fullmatch(line):
            rows.append((match[1], match[2].lower()))
        elif line.strip():
            raise file.fault(f"line {number:,} does not end in @positive, @negative or @neutral")
    texts, labels = (pa.chunked_array([column]) for column in zip(*rows, strict=True))
    return Table(file.name, {"sentence": texts, "label": labels}, written=True)


def at_agreement(files: list[File], agreement: int | None, name: str) -> File | None:
    """The file for this share of annotators in agreement, if these are PhraseBank's files."""
    stems = {file: PurePath(file.stem).name.casefold() for file in files}
    found = {_LEVELS[stem]: file for file, stem in stems.items() if stem in _LEVELS}
    if agreement is None and len(found) < 2:
        return None
    if not found:
        raise InputError(f"--agreement chooses a file of Financial PhraseBank; {name} has none.")
    if agreement is None or agreement not in found:
        raise InputError(
            f"{name} holds Financial PhraseBank. Choose how many per cent of its annotators "
            f"agree, with --agreement {' or '.join(map(str, sorted(found)))}."
        )
    return found[agreement]
