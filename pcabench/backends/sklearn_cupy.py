"""scikit-learn's array API dispatch, on the GPU."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from pcabench.backends.cuda import CudaBackend
from pcabench.backends.protocol import Ladder, Options, Problem
from pcabench.backends.sklearn import MANY_ITERATIONS, SklearnBackend, is_sklearn_1_9
from pcabench.errors import UnsupportedError


class DispatchingSklearn(SklearnBackend):
    """The solvers that stay on an array's own device: no ARPACK and no TruncatedSVD."""

    tasks = ("pca", "logistic")
    environment = MappingProxyType({"SCIPY_ARRAY_API": "1"})

    def why_unavailable(self) -> str | None:
        reason = super().why_unavailable()
        if not reason and os.environ.get("SCIPY_ARRAY_API") != "1":
            return "SCIPY_ARRAY_API=1 must be set before Python starts"
        return reason

    @contextmanager
    def calling(self, options: Options) -> Iterator[dict[str, Any]]:
        import sklearn

        # Never the global setting, which would also change how NumPy inputs are solved.
        with sklearn.config_context(array_api_dispatch=True), super().calling(options) as arguments:
            warnings.filterwarnings("ignore", "Array API does not support LU")  # QR serves
            yield arguments

    def ladders(self, problem: Problem) -> list[Ladder]:
        staying = {"covariance_eigh", "full", "randomized", "lbfgs"}
        if not is_sklearn_1_9():
            staying.add("newton-cg")
        return [
            ladder
            for ladder in super().ladders(problem)
            if ladder[0].get("solver", ladder[0].get("svd_solver")) in staying
        ]

    def accurate(self, problem: Problem) -> Options:
        if problem.sparse:
            raise UnsupportedError(f"{self.name} takes no sparse data.")
        if problem.task == "logistic":
            return {"tol": 1e-6, **MANY_ITERATIONS}
        return super().accurate(problem)


class SklearnCupyBackend(DispatchingSklearn, CudaBackend):
    name = "sklearn-cupy"
    summary = "scikit-learn's array API dispatch on the GPU"
    modules = ("cupy", "sklearn", "scipy")
    extra = "cuda13"
    twin = stand_in = "sklearn"
