"""The `pcabench` command. Each command imports its study only when it runs."""

import sys
from typing import Annotated

import typer

from pcabench import __version__
from pcabench.cli import backends, compare, report, run, sweep, transform
from pcabench.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.run,
    sweep.sweep,
    transform.transform,
    report.report,
    compare.compare,
    backends.backends,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pcabench {__version__}")
        raise typer.Exit


@app.callback()
def _pcabench(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Accuracy against wall-clock time for PCA, SVD and logistic regression on CPU and GPU."""


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="pcabench")
    except (InputError, OSError, MemoryError) as error:
        from pcabench.report.words import printable

        print(f"pcabench: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        sys.exit(2)
