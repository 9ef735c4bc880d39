"""Accuracy against wall-clock time for PCA, SVD and logistic regression on CPU and GPU."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package and `pcabench --help` stay instant.
_HOMES = {
    "PCA": "estimators.decomposition",
    "TruncatedSVD": "estimators.decomposition",
    "LogisticRegression": "estimators.logistic",
    "InputError": "errors",
    "load": "io.load",
    "synthetic": "data.synthetic",
    "use_scheduler": "data.cluster",
    "list_backends": "studies.backends",
    "run": "studies.run",
    "sweep": "studies.sweep",
    "transform": "studies.transform",
    "load_model": "studies.sweep_model",
    "sweep_html": "report.sweep_page",
    "pick": "studies.pick",
    "embed": "studies.embed",
    "alternatives": "studies.alternatives",
    "alternatives_html": "report.alternatives_page",
    "inspect": "studies.inspect.study",
    "inspect_html": "report.inspect.page",
    "memory_budget": "data.budget",
    "compare": "studies.compare",
    "read_results": "measure.table",
    "write_report": "report.run_page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcabench' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"pcabench.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
