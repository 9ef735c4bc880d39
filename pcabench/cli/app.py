"""The commands. Each imports its study only when it runs."""

from importlib import import_module
from typing import Annotated

import typer

from pcabench import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# In the order of the help. Each is the function of its name in the file of its name.
_COMMANDS = "run sweep transform pick embed alternatives inspect report compare backends"
for name in _COMMANDS.split():
    app.command()(getattr(import_module(f"{__package__}.{name}"), name))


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
