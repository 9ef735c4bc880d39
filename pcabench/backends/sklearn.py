"""scikit-learn on the CPU."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import metadata
from typing import Any, ClassVar

from pcabench.backends.centring import CENTRE, fit_rows, with_centring
from pcabench.backends.fitted import decomposition_of, model_of
from pcabench.backends.protocol import Backend, Ladder, Options, Problem, Training, tolerances
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.runtime.arrays import Array

# The data has been checked once, so a tuned call need not scan it for NaN again.
UNCHECKED = {"assume_finite": True}
MANY_ITERATIONS = {"max_iter": 10_000}
POWER_ITERATIONS = (1, 2, 3, 4, 6, 9, 14)
ARPACK_TOLERANCES = (5e-1, 3e-1, 2e-1, 1e-1, 1e-2, 1e-4)


@cache
def is_sklearn_1_9() -> bool:
    """The release that scikit-learn-intelex needs: it has no `alpha` and no coordinate descent."""
    return metadata.version("scikit-learn").startswith("1.9.")


def penalty(C: float) -> dict[str, float]:
    """Our C as the argument of scikit-learn's LogisticRegression."""
    return {"C": C} if is_sklearn_1_9() else {"alpha": 1 / C}


class SklearnBackend(Backend):
    name = "sklearn"
    summary = "scikit-learn on the CPU"
    modules: ClassVar[tuple[str, ...]] = ("sklearn", "scipy", "numpy")
    penalty = staticmethod(penalty)

    def classes(self) -> tuple[Any, Any]:
        """The library's PCA and LogisticRegression."""
        from sklearn.decomposition import PCA
        from sklearn.linear_model import LogisticRegression

        return PCA, LogisticRegression

    def load(self) -> dict[str, str]:
        self.classes()
        is_sklearn_1_9()  # it reads a file, which belongs to start-up
        return super().load()

    @contextmanager
    def calling(self, options: Options) -> Iterator[dict[str, Any]]:
        """Configure the library for one call, and yield the estimator's own arguments."""
        import sklearn
        from sklearn.exceptions import ConvergenceWarning

        arguments = {key: value for key, value in options.items() if key != CENTRE}
        unchecked = arguments.pop("assume_finite", False)
        with sklearn.config_context(assume_finite=unchecked), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the record carries it
            warnings.filterwarnings("ignore", "(?i).*line search")  # it ran out of digits
            yield arguments

    def ladders(self, problem: Problem) -> list[Ladder]:
        found = {"pca": pca_ladders, "svd": _svd_ladders, "logistic": logistic_ladders}
        return [
            [{**options, **UNCHECKED} for options in each] for each in found[problem.task](problem)
        ]

    def accurate(self, problem: Problem) -> Options:
        arpack_can = problem.outputs < min(problem.rows, problem.dims)
        if problem.task == "pca" and problem.sparse:
            return {"svd_solver": "arpack" if arpack_can else "covariance_eigh"}
        if problem.task == "pca":  # covariance_eigh cancels digits when the mean is large
            return {"svd_solver": "full"}
        if problem.task == "logistic":
            return {"solver": "newton-cg", "tol": 1e-6, **MANY_ITERATIONS}
        return {"algorithm": "arpack"} if arpack_can else {}

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        with self.calling(options) as arguments:
            pca = self.classes()[0](k, random_state=0, **arguments).fit(X)
            return decomposition_of(pca, pca._fit_svd_solver, centred=True)

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        from sklearn.decomposition import TruncatedSVD

        if "svd" not in self.tasks:
            raise self.lacks("svd")
        with self.calling(options) as arguments:
            svd = TruncatedSVD(k, random_state=0, **arguments).fit(X)
            return decomposition_of(svd, svd.algorithm, centred=False)

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        with self.calling(options):
            return fitted.native.transform(X)

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        with self.calling(options) as arguments:
            model = self.classes()[1](**self.penalty(training.C), **arguments)
            fit = partial(model.fit, y=training.labels, sample_weight=training.weights)
            fit_rows(model, fit, X, options)
            return model_of(model, getattr(model, "solver_", model.solver))

    def predict(self, X: Array, model: LinearModel, options: Options) -> Array:
        with self.calling(options):
            return model.native.predict(X)


def pca_ladders(problem: Problem) -> list[Ladder]:
    """A solver is left out only where its operation count rules it out."""
    rows, dims, k = problem.rows, problem.dims, problem.outputs
    short = min(rows, dims)
    ladders: list[Ladder] = []
    if dims <= (2048 if problem.sparse else 2 * rows):
        ladders.append([{"svd_solver": "covariance_eigh"}])
    if not problem.sparse:
        ladders += _randomized(problem, "svd_solver", "iterated_power")
    if k < (short if problem.sparse else short // 4):
        ladders.append([{"svd_solver": "arpack", "tol": tol} for tol in ARPACK_TOLERANCES])
    if rows <= 2 * dims and not problem.sparse:
        ladders.append([{"svd_solver": "full"}])
    return ladders


def _randomized(problem: Problem, solver: str, iterations: str) -> list[Ladder]:
    """More oversampling than the default of ten can save several iterations."""
    spare = [{}, {"n_oversamples": problem.outputs // 2}] if problem.outputs >= 48 else [{}]
    return [
        [{solver: "randomized", iterations: n, **own} for n in POWER_ITERATIONS] for own in spare
    ]


def _svd_ladders(problem: Problem) -> list[Ladder]:
    ladders = _randomized(problem, "algorithm", "n_iter")
    if problem.outputs < min(problem.rows, problem.dims):
        ladders.append([{"algorithm": "arpack", "tol": tol} for tol in ARPACK_TOLERANCES])
    return ladders


def logistic_ladders(problem: Problem) -> list[Ladder]:
    solvers = ["lbfgs", "newton-cg"]
    unknowns = problem.dims * (1 if problem.outputs == 2 else problem.outputs)
    # Not newton-cd: one of its steps can take many minutes, and cannot be interrupted.
    if unknowns <= 2500:  # enough for the solvers that form the Hessian
        solvers += (
            ["newton-cholesky"] if is_sklearn_1_9() else ["newton-cholesky", "newton-cd-gram"]
        )
    ladders: list[Ladder] = [
        [{"solver": solver, "tol": tol, **MANY_ITERATIONS} for tol in tolerances(5e-2, 1e-9)]
        for solver in solvers
    ]
    return with_centring(problem, ladders)
