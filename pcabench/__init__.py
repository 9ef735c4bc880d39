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
    "use_scheduler": "data.sources.cluster",
    "list_backends": "studies.backends",
    "run": "studies.run.study",
    "sweep": "studies.sweep.study",
    "transform": "studies.transform.study",
    "load_model": "studies.sweep.model",
    "sweep_html": "report.sweep.page",
    "pick": "studies.pick",
    "embed": "studies.embed.study",
    "alternatives": "studies.alternatives.study",
    "alternatives_html": "report.alternatives.page",
    "inspect": "studies.inspect.study",
    "inspect_html": "report.inspect.page",
    "memory_budget": "runtime.budget",
    "compare": "studies.compare.study",
    "read_results": "measure.table",
    "write_report": "report.run.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcabench' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"pcabench.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
