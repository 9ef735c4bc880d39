"""Which backends can run here, and how to get the others."""

from dataclasses import asdict
from typing import Any

from pcabench.backends.registry import backend_names, get_backend
from pcabench.extras import install_command
from pcabench.measure.probe import probe
from pcabench.measure.records import BackendInfo


def list_backends() -> list[dict[str, Any]]:
    """Start each installed backend in a process of its own, and say how that went."""
    return [
        {**asdict(info), "available": info.state == "available", "install": how_to_install(info)}
        for info in probe(backend_names())
    ]


def how_to_install(info: BackendInfo) -> str:
    extra = get_backend(info.name).extra if info.state == "missing" else ""
    return install_command(extra) if extra and "not installed" in info.reason else ""
