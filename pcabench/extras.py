"""Optional dependencies, and the command that installs them."""

import json
from functools import cache
from importlib import import_module, metadata
from typing import Any

from pcabench.errors import UnavailableError


def need(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        cure = f"Install it with: {install_command(extra)}"
        raise UnavailableError(f"{purpose} needs {module}. {cure}") from error


@cache
def install_command(extra: str) -> str:
    """How to add an extra, from the git URL that pcabench came from or from a checkout."""
    try:
        origin = json.loads(metadata.distribution("pcabench").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "vcs_info" in origin:
        return f'pip install "pcabench[{extra}] @ git+{origin["url"]}"'
    return f'pip install ".[{extra}]" (in a checkout of pcabench)'
