"""Python 3.12 evaluates annotations at import, so a module can fail there and on no later one."""

import pkgutil
from importlib import import_module

import pcabench

OPTIONAL = {"cloudpickle", "cupy", "dask", "distributed", "torch", "transformers"}


def test_every_module_imports_or_lacks_only_an_optional_library():
    lacking = set()
    for found in pkgutil.walk_packages(pcabench.__path__, "pcabench."):
        try:
            if not found.name.endswith("__main__"):
                import_module(found.name)
        except ModuleNotFoundError as error:
            lacking.add(error.name)
    assert lacking <= OPTIONAL
