"""`pcabench backends`."""

from pcabench.cli.options import AsJson, print_json


def backends(as_json: AsJson = False) -> None:
    """List the backends, which of them can run here, and how to get the others."""
    from pcabench.report.backends import print_backends
    from pcabench.report.terminal import console
    from pcabench.studies.backends import list_backends

    found = list_backends()
    if as_json:
        print_json({"backends": found})
    else:
        print_backends(console(), found)
