"""`pcabench backends`."""

from typing import Any

from pcabench.cli.options import AsJson, print_json


def backends(as_json: AsJson = False) -> None:
    """List the backends, which of them can run here, and how to get the others."""
    from pcabench.report.terminal import console, say, table
    from pcabench.studies.backends import list_backends

    found = list_backends()
    if as_json:
        print_json({"backends": found})
        return
    out = console()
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
