"""The backends in the terminal: which can run here, and how to get the others."""

from typing import Any

from rich.console import Console

from pcabench.report.terminal import say, table


def print_backends(out: Console, found: list[dict[str, Any]]) -> None:
    rows = [[b["name"], _where(b), " ".join(b["tasks"]), b["summary"]] for b in found]
    table(out, ["backend", "runs here", "does", "what it is"], rows, left=range(4))
    for backend in found:
        if not backend["available"]:
            say(out, f"{backend['name']}: {backend['reason']}.")
        if backend["install"]:
            say(out, f"    {backend['install']}")
    if any("13]" in backend["install"] for backend in found):
        say(out, "With a CUDA 12 driver, use the extras cuda12 and cuml-cu12.")


def _where(backend: dict[str, Any]) -> str:
    device = backend["facts"].get("gpu", f"the {backend['device'].upper()}")
    return f"yes, on {device}" if backend["available"] else "no"
