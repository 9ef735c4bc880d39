"""Options that several commands share, and how their values are read."""

import functools
import inspect
import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pcabench.errors import InputError

RESULTS_FOLDER = Path("pcabench-results")
_KEYWORD = inspect.Parameter.KEYWORD_ONLY

AsJson = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Csv = Annotated[Path | None, Option(metavar="FILE", help="Also write the table as CSV.")]
Folder = Annotated[
    Path | None,
    Option(metavar="DIR", help="Folder for the results. [default: under pcabench-results]"),
]
Page = Annotated[
    Path | None,
    Option(metavar="FILE", help="The page to write. [default: a new one in pcabench-results]"),
]
Metric = Annotated[
    str,
    Option(
        metavar="auto|accuracy|macro_f1",
        help="Score to compare by; auto takes macro_f1 for imbalanced classes.",
    ),
]
Components = Annotated[str | None, Option(metavar="K,K", help="Component counts.")]
Penalty = Annotated[
    str, Option("--C", "-C", metavar="C", help="Inverse penalty; auto chooses on validation rows.")
]
Seed = Annotated[int, Option(help="Seed for everything that is drawn at random.")]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="Stay within this, such as 2GB. [default: 80% of what is free]"),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="The dask backend's scheduler. [default: a local cluster]"),
]
Using = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Make features from texts: bow, tfidf, cbow, skipgram, glove:FILE, or a Hugging Face "
        "model's name or folder.",
    ),
]

DATA_HELP = "Vectors: a file, a folder of shards, a pattern in quotes, or digits."

Reading = dict[str, Any]
"""The options of `load` that the user gave, by name."""


def _per_row(what: str) -> Any:
    text = (
        f"{what}: a column or dotted path, a file, FILE:COLUMN, or none. A file is matched by a "
        "shared key, or else by position. [default: found by name]"
    )
    return Annotated[str | None, Option(metavar="COLUMN|FILE", help=text)]


_READING = {
    "labels": _per_row("Labels"),
    "split": _per_row("train, validation or test for each row"),
    "groups": _per_row("Groups that no split may divide"),
    "texts": _per_row("The text of each row"),
    "vectors": Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="A column, array or dotted path, 'dim_*', or FIRST:LAST. [default: found]",
        ),
    ],
    "header": Annotated[
        bool | None, Option(help="Whether a CSV file names its columns. [default: found]")
    ],
    "agreement": Annotated[
        int | None, Option(metavar="50|66|75|100", help="Which file of Financial PhraseBank.")
    ],
    "drop_nonfinite": Annotated[
        bool | None, Option("--drop-nonfinite", help="Drop rows with NaN or infinity.")
    ],
}


def reads_data(*only: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Put the options of `load`, or `only` these, in place of a command's `reading` parameter."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        names = only or tuple(_READING)

        @functools.wraps(command)
        def wrapped(**values: Any) -> None:
            reading = {name: value for name in names if (value := values.pop(name)) is not None}
            command(**values, reading=reading)

        parameters = []
        for own in inspect.signature(command).parameters.values():
            added = [own.replace(name=n, annotation=_READING[n], default=None) for n in names]
            parameters += added if own.name == "reading" else [own]
        return _taking(parameters, wrapped)

    return decorate


def with_memory(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --memory, and run it within that budget."""

    @functools.wraps(command)
    def wrapped(memory: str | None, **values: Any) -> None:
        from pcabench.runtime.budget import memory_budget

        with memory_budget(memory):
            command(**values)

    own = inspect.Parameter("memory", _KEYWORD, default=None, annotation=Memory)
    return _taking([*inspect.signature(command).parameters.values(), own], wrapped)


def with_scheduler(command: Callable[..., None]) -> Callable[..., None]:
    """Give --scheduler to a command that has --backend or --backends."""

    @functools.wraps(command)
    def wrapped(scheduler: str | None, **values: Any) -> None:
        from pcabench.data.sources.cluster import use_scheduler

        if scheduler is not None and values.get("backend") == "auto":
            values["backend"] = "dask"
        named = values.get("backend") or values.get("backends") or "dask"
        if scheduler is not None and "dask" not in map(str.strip, named.split(",")):
            raise InputError(f"--scheduler is for the backend dask, not for {named}.")
        with use_scheduler(scheduler), ExitStack() as stack:
            if scheduler is not None or values.get("backend") == "dask":
                from pcabench.backends.registry import usable_backend
                from pcabench.data.sources.cluster.rows import loading_onto

                backend = usable_backend("dask")
                backend.load()  # a wrong address is refused before any data is read
                if "backend" in values:  # with several backends, each needs the rows itself
                    stack.enter_context(loading_onto(backend.upload))
            command(**values)

    own = inspect.Parameter("scheduler", _KEYWORD, default=None, annotation=Scheduler)
    return _taking([*inspect.signature(command).parameters.values(), own], wrapped)


def _taking(
    parameters: list[inspect.Parameter], command: Callable[..., None]
) -> Callable[..., None]:
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    command.__dict__["__signature__"] = inspect.Signature(
        [p.replace(kind=_KEYWORD) for p in parameters]
    )
    return command


def loaded(data: str | None, reading: Reading) -> Any:
    """Load the data, and tell whoever watches what was read before any fit starts."""
    from pcabench.io.load import load
    from pcabench.report.terminal import console, say

    if data in (None, "synthetic"):  # each study makes that at the size it needs
        if reading:
            raise InputError(f"--{next(iter(reading)).replace('_', '-')} needs data to go with it.")
        return data
    dataset = load(data, **reading)
    if (errors := console(stderr=True)).is_terminal:  # a log has them in the result
        for note in dataset.notes:
            say(errors, note)
    return dataset


def said(dataset: Any) -> tuple[str, ...]:
    """The notes that `loaded` put on the same screen that the result goes to."""
    from pcabench.report.terminal import console

    one_screen = console().is_terminal and console(stderr=True).is_terminal
    return getattr(dataset, "notes", ()) if one_screen else ()


def whole_numbers(text: str | None, option: str) -> list[int] | None:
    """A list such as 500,20k,1M or 1e6."""
    if text is None:
        return None
    numbers = []
    for item in text.split(","):
        try:
            value = float(item.strip().lower().replace("k", "e3").replace("m", "e6"))
        except ValueError:
            value = 0.5
        if not value.is_integer() or item.strip().startswith("00"):
            raise InputError(
                f"{option} takes whole numbers with commas between them, such as 64,256 or "
                f"20k,1M, not {text!r}."
            )
        numbers.append(int(value))
    return numbers


def penalty(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text  # "auto", or a mistake that the study names


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))
