"""The files that `sweep` and `alternatives` write, and the lines that name them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from pcabench.io.outputs import write_text
from pcabench.measure.table import write_csv
from pcabench.report.terminal import console, say


class Result(Protocol):
    @property
    def table(self) -> Any: ...

    def document(self) -> dict[str, Any]: ...


def write_result(found: Result, page: str, paths: Mapping[str, Path], csv: Path | None) -> None:
    """`paths` holds those of the "Figures" and of the "Report"."""
    write_text(paths["Figures"], json.dumps(found.document(), indent=1, allow_nan=False))
    write_text(paths["Report"], page)
    if csv is not None:
        write_csv(found.table, csv)


def with_files(found: Result, paths: Mapping[str, Path]) -> dict[str, Any]:
    """The document for `--json`."""
    files = {title.lower(): str(path) for title, path in paths.items()}
    return {**found.document(), "files": files}


def print_paths(paths: Mapping[str, Path], *, stderr: bool) -> None:
    for title, path in paths.items():
        say(console(stderr=stderr), f"{title}: {path}")
