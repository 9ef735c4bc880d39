"""A text on each line: alone, with fastText's label, or with Financial PhraseBank's."""

import re
from collections.abc import Callable

from pcabench.io.file import File, Text, lines_of
from pcabench.io.names import is_id, role_of
from pcabench.io.table import Table, text_column

# In prose a space follows a comma or a semicolon, and in a table it seldom does.
_BETWEEN_CELLS = [re.compile(mark) for mark in (r"\t", r"\|", r";(?! |$)", r",(?! |$|\d{3}\b)")]
_PHRASEBANK = re.compile(r"(.*)@\s*(positive|negative|neutral)\s*", re.IGNORECASE)
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def is_prose(lines: list[str]) -> bool:
    """Whether these first lines are mostly letters, and not the rows of a table."""
    names = re.split(r"\s*[\t|;,]\s*", lines[0].replace('"', ""))
    if len(names) > 1 and " " not in "".join(names) and any(role_of(n) or is_id(n) for n in names):
        return False
    if any(sum(bool(m.search(line)) for line in lines) > 0.8 * len(lines) for m in _BETWEEN_CELLS):
        return False
    return _most(lines, lambda line: sum(map(str.isalpha, line)) >= sum(map(str.isdigit, line)))


def is_phrasebank(lines: list[str]) -> bool:
    return _most(lines, _PHRASEBANK.fullmatch)


def is_fasttext(lines: list[str]) -> bool:
    return _most(lines, lambda line: _FASTTEXT_LABEL.search(line) and len(line.split()) > 1)


def _most(lines: list[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(line)) for line in lines) > len(lines)


def read_texts(file: File, text: Text, header: bool | None) -> Table:
    lines = [line for _, line in lines_of(text)]
    titled = role_of(lines[0]) == "texts" if header is None else header
    return Table(file.name, {"text": text_column(lines[titled:])}, True, "its header" * titled)


def read_phrasebank(file: File, text: Text) -> Table:
    sentences, labels = [], []
    for number, line in lines_of(text):
        if not (match := _PHRASEBANK.fullmatch(line)):
            raise file.fault(f"line {number:,} does not end in @positive, @negative or @neutral")
        sentences.append(match[1])
        labels.append(match[2].lower())
    return Table(
        file.name, {"sentence": text_column(sentences), "label": text_column(labels)}, True
    )


def read_fasttext(file: File, text: Text) -> Table:
    texts, labels = [], []
    for number, line in lines_of(text):
        if len(found := _FASTTEXT_LABEL.findall(line)) != 1:
            raise file.fault(f"line {number:,} has {len(found)} labels, and each row needs one")
        texts.append(_FASTTEXT_LABEL.sub("", line))
        labels += found
    return Table(file.name, {"text": text_column(texts), "label": text_column(labels)}, True)
