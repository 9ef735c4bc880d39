"""Intel's extension for scikit-learn, held to the calls that it accelerates itself."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pcabench.backends.centring import with_centring
from pcabench.backends.protocol import Ladder, Options, Problem, tolerances
from pcabench.backends.sklearn import MANY_ITERATIONS, UNCHECKED, SklearnBackend, is_sklearn_1_9
from pcabench.errors import UnsupportedError


class _RefuseFallback(logging.Filter):
    """The library's log is the only public sign that it is about to run scikit-learn instead."""

    cause = ""

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if "patching failed with cause" in message:
            self.cause = " " + message.partition(" - ")[2]
        if "fallback to original" in message:
            raise UnsupportedError(f"sklearnex would fall back to scikit-learn.{self.cause}")
        return False


class SklearnexBackend(SklearnBackend):
    name = "sklearnex"
    summary = "Intel's oneDAL extension for scikit-learn"
    tasks = ("pca", "logistic")
    modules = ("sklearnex", "sklearn", "scipy")
    extra = "peers"

    def why_missing(self) -> str | None:
        reason = super().why_missing()
        if reason and sys.version_info >= (3, 15):
            return "scikit-learn-intelex has no build for this Python, only for 3.14"
        return reason

    def why_unavailable(self) -> str | None:
        if reason := super().why_unavailable():
            return reason
        try:
            self.classes()  # the package itself imports beside any scikit-learn
        except ImportError as error:
            if is_sklearn_1_9():
                return f"sklearnex does not import ({error})"
            return "scikit-learn-intelex needs scikit-learn 1.9, which is not installed"
        return None

    @staticmethod
    def penalty(C: float) -> dict[str, float]:
        return {"C": C}

    def classes(self) -> tuple[Any, Any]:
        from sklearnex.decomposition import PCA
        from sklearnex.linear_model import LogisticRegression

        return PCA, LogisticRegression

    @contextmanager
    def calling(self, options: Options) -> Iterator[dict[str, Any]]:
        self.classes()  # importing sets up the logger
        logger, guard = logging.getLogger("sklearnex"), _RefuseFallback()
        level = logger.level
        logger.setLevel(logging.DEBUG)
        logger.addFilter(guard)
        try:
            with super().calling(options) as arguments:
                yield arguments
        finally:
            logger.removeFilter(guard)
            logger.setLevel(level)

    def ladders(self, problem: Problem) -> list[Ladder]:
        if problem.task == "pca" and problem.dims > 2 * problem.rows:
            return []  # its eigensolver alone would outlast any other library's whole fit
        if problem.task == "pca":  # it never writes to X, so the copy is only a cost
            return [[{"svd_solver": "covariance_eigh", "copy": False, **UNCHECKED}]]
        # Its tol applies to the summed loss, where scikit-learn's applies to the mean.
        rungs = tolerances(5e-2 * problem.rows, 1e-9 * problem.rows)
        lbfgs = {"solver": "lbfgs", **MANY_ITERATIONS, **UNCHECKED}
        return with_centring(problem, [[{"tol": tol, **lbfgs} for tol in rungs]])

    def accurate(self, problem: Problem) -> Options:
        return MANY_ITERATIONS if problem.task == "logistic" else {"svd_solver": "covariance_eigh"}
