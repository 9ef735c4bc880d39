"""Options that several commands share, and how their values are read."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pcabench.errors import InputError

RESULTS_FOLDER = Path("pcabench-results")

AsJson = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Csv = Annotated[Path | None, Option(metavar="FILE", help="Also write the table as CSV.")]
Labels = Annotated[str | None, Option(metavar="FILE", help="One label a line, or a .npy file.")]
Split = Annotated[
    str | None, Option(metavar="FILE", help="train, validation or test for each row.")
]
Groups = Annotated[
    str | None, Option(metavar="FILE", help="A group for each row; a group is never split.")
]
Components = Annotated[str | None, Option(metavar="K,K", help="Component counts.")]
Penalty = Annotated[
    str, Option("--C", "-C", metavar="C", help="Inverse penalty; auto chooses on validation rows.")
]
Seed = Annotated[int, Option(help="Seed for everything that is drawn at random.")]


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
