"""Is a reduced space any good? One file a view; `study` puts them together."""

from pcabench.studies.inspect.study import inspect

__all__ = ["inspect"]
