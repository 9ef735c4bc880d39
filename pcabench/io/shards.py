"""The files behind a path (itself, or the shards of a folder, zip or pattern), and their tables."""

import glob
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pcabench.errors import InputError, listed, quoted
from pcabench.io.file import File, blaming
from pcabench.io.kinds import Column, kind_of
from pcabench.io.names import SPLITS, role_of, without_split
from pcabench.io.readers.formats import BINARY, TEXT, read_table
from pcabench.io.readers.memory import read_memory
from pcabench.io.readers.sparse import aligned
from pcabench.io.table import Table, row_count

_SPLIT_ORDER = {None: 0, "train": 0, "validation": 1, "test": 2}
_AGREEMENTS = {f"sentences_{n}agree": n for n in (50, 66, 75)} | {"sentences_allagree": 100}
_PAPERWORK = re.compile(r"readme|licen[cs]e|state|dataset_(info|dict)s?|config", re.IGNORECASE)
_SERIAL = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d+|[^/]*=[^/]*/")


@dataclass(frozen=True)
class Shards:
    name: str
    files: list[File]
    companions: dict[str, list[File]] = field(default_factory=dict)
    """Files beside the shards that are named for a role, such as labels.txt."""
    others: list[File] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        """Of the shards and their companions."""
        return [file.path for file in chain(self.files, *self.companions.values())]


def exists(given: str | os.PathLike[str]) -> bool:
    return bool(_matches(given))


def find_shards(given: str | os.PathLike[str], agreement: int | None = None) -> Shards:
    paths = _matches(given)
    if not paths:
        raise InputError(f"{given} is not there.")
    path = paths[0]
    name, mixed = Path(os.path.abspath(given if len(paths) > 1 else path)).name, False  # noqa: PTH100
    if len(paths) > 1:
        root = os.path.commonpath([path.absolute().parent for path in paths])
        files = [File(p, p.absolute().relative_to(root).as_posix()) for p in paths if p.is_file()]
    elif mixed := path.is_dir():
        files = [File(p, p.relative_to(path).as_posix()) for p in path.rglob("*") if p.is_file()]
    elif not path.is_file():
        raise InputError(f"{given} is not a regular file. Save its content to one.")
    elif mixed := path.suffix.lower() == ".zip":
        with blaming(File(path, name)), zipfile.ZipFile(path) as archive:
            files = [File(path, inner, zipped=True) for inner in archive.namelist()]
    else:
        files = [File(path, name)]
    if chosen := _at_agreement(files, agreement, name):
        return Shards(name, [chosen])
    return _sorted_out(files, name) if mixed else Shards(name, _in_order(files, name))


def _matches(given: str | os.PathLike[str]) -> list[Path]:
    path = os.path.expanduser(given)  # noqa: PTH111 - Path's raises on an unknown user
    if os.path.exists(path):  # noqa: PTH110 - Path's raises on a name that is too long
        return [Path(path)]
    return [Path(match) for match in glob.glob(path, recursive=True)]  # noqa: PTH207


def _at_agreement(files: list[File], agreement: int | None, name: str) -> File | None:
    """The file for this share of annotators in agreement, if these are PhraseBank's files."""
    stems = {file: PurePath(file.stem).name.casefold() for file in files}
    found = {_AGREEMENTS[stem]: file for file, stem in stems.items() if stem in _AGREEMENTS}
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


def _sorted_out(found: list[File], name: str) -> Shards:
    """The one series of files in a folder that holds the data, and what goes with it."""
    series = defaultdict(list)
    for file in found:
        path = PurePath(file.stem)
        hidden = any(part.startswith((".", "_")) for part in path.parts)
        if file.suffix in (*BINARY, *TEXT) and not hidden and not _PAPERWORK.fullmatch(path.name):
            stem = _SERIAL.sub("", without_split(file.stem)[0]).strip("_-./ ")
            series[stem, file.suffix].append(file)
    beside = {key: role for key in series if (role := role_of(key[0]))}
    main = [key for key in series if key not in beside]
    main = main or [key for key in series if beside[key] == "texts"] or list(series)
    main = [key for key in main if key[1] in BINARY] or main
    if not main:
        raise InputError(f"{name} holds no file in a format that pcabench reads.")
    if len(main) > 1:
        raise InputError(
            f"{name} holds files that are not shards of one set: "
            f"{listed(sorted(series[key][0].name for key in main))}. Give one file, or a pattern "
            "in quotes, such as 'folder/part-*.parquet'."
        )
    files = _in_order(series.pop(main[0]), name)
    roles = [beside.get(key) for key in series]
    companions = {
        role: _in_order(series.pop(key), name)
        for key, role in beside.items()
        if roles.count(role) == 1 and key in series
    }
    return Shards(name, files, companions, [file for rest in series.values() for file in rest])


def _in_order(files: list[File], name: str) -> list[File]:
    """Training files first, and shard 2 before shard 10."""

    def key(file: File) -> tuple[int, list[int | str], str]:
        parts = re.split(r"([0-9]+)", file.name.casefold())
        natural = [int(part) if at % 2 else part for at, part in enumerate(parts)]
        return _SPLIT_ORDER[without_split(file.name)[1]], natural, file.name

    if not files:
        raise InputError(f"{name} matches folders only. Give one folder, or a pattern for files.")
    return sorted(files, key=key)


def gap_notes(files: list[File]) -> list[str]:
    """Whether shards that are numbered in steps of one, or "of" a total, are all there."""
    series = defaultdict(list)
    for file in files:
        if match := re.match(r"(\D*)([0-9]+)(?:-of-([0-9]+))?", file.name):
            series[match[1], int(match[3] or 0)].append(int(match[2]))
    notes = []
    for (start, total), numbers in series.items():
        steps = {after - before for before, after in pairwise(sorted(numbers))}
        if len(numbers) < total or (min(steps, default=0) == 1 and max(steps) > 1):
            notes.append(f"Some shards named {quoted(start + '...')} seem to be missing.")
    return notes if len(files) > 1 else []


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
                yield _placed(table, file) if len(shards.files) > 1 else table

    parts = (p for t in read() for p in ([t] if vectors and t.find(vectors) else _by_split(t)))
    tables = (table for table in parts if any(map(row_count, table.columns.values())))
    if (first := next(tables, None)) is None:
        raise InputError(f"{shards.name} has no rows.")
    return iter(aligned([first, *tables])) if first.open_ended else chain([first], tables)


def _placed(table: Table, file: File) -> Table:
    """A shard with what its path says: a split, and columns such as label=cat/."""
    pairs = re.findall(r"([^/=]+)=([^/]*)/", file.name)
    if pairs and table.columns:
        rows = max(map(row_count, table.columns.values()))
        more = {key: pa.chunked_array([pa.repeat(unquote(value), rows)]) for key, value in pairs}
        table = replace(table, columns=more | table.columns)
    return replace(table, split=without_split(file.name)[1])


def _by_split(table: Table) -> list[Table]:
    """Columns named like X_train and X_test, or train.text and test.text, as a table a split."""
    parts: dict[str | None, dict[str, Column]] = defaultdict(dict)
    for name, column in table.columns.items():
        rest, split = without_split(name)
        parts[split][rest or "vectors"] = column
    loose = parts.pop(None, {})
    nested = any(name.partition(".")[0] in SPLITS and "." in name for name in table.columns)
    if len(parts) < 2 or min(map(_content, parts.values())) + nested <= _content(loose):
        return [table]
    table = replace(table, skipped=listed(loose) or table.skipped)
    return [
        replace(table, name=f"{table.name} ({split})", columns=parts[split], split=split)
        for split in sorted(parts, key=_SPLIT_ORDER.__getitem__)
    ]


def _content(columns: dict[str, Column]) -> int:
    """Vectors outrank texts, and texts outrank numbers."""
    kinds = set(map(kind_of, columns.values()))
    return 2 if kinds & {"vectors", "whole vectors"} else int("text" in kinds)
