"""cuML on the GPU. Importing cuML replaces CuPy's allocator for the whole process."""

from collections.abc import Callable
from typing import Any

from pcabench.backends import cuml_rules
from pcabench.backends.cuda import CudaBackend
from pcabench.backends.fitted import decomposition_of, model_of
from pcabench.backends.protocol import Ladder, Options, Problem, Training
from pcabench.data.arrays import Array, is_sparse
from pcabench.engine.records import Decomposition, LinearModel


class CumlBackend(CudaBackend):
    name = "cuml"
    summary = "cuML on the GPU"
    modules = ("cuml", "cupy")
    extra = "cuml-cu13"

    def load(self) -> dict[str, str]:
        import cuml  # noqa: F401
        import rmm

        # CuPy pools its memory as shipped. Without a pool here we would be timing cudaMalloc.
        rmm.reinitialize(pool_allocator=True)
        return {**super().load(), "allocator": "RMM pool"}

    def device_peak(self, work: Callable[[], object]) -> int | None:
        from rmm import statistics

        with statistics.statistics():
            work()
            return statistics.get_statistics().peak_bytes

    def ladders(self, problem: Problem) -> list[Ladder]:
        return cuml_rules.ladders(problem)

    def accurate(self, problem: Problem) -> Options:
        return cuml_rules.accurate(problem)

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        pca = _estimator(Problem("pca", X.shape[0], X.shape[1], k, is_sparse(X)), options)
        _call(pca.fit, options, _private_copy(X))
        return decomposition_of(pca, pca.svd_solver, centred=True)

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        svd = _estimator(Problem("svd", X.shape[0], X.shape[1], k, is_sparse(X)), options)
        _call(svd.fit, options, X)
        return decomposition_of(svd, svd.algorithm, centred=False)

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        return _call(
            fitted.native.transform, options, X if fitted.mean is None else _private_copy(X)
        )

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        problem = Problem("logistic", X.shape[0], X.shape[1], training.classes, is_sparse(X))
        model = _estimator(problem, options, training.C, weighted=training.weights is not None)
        _call(model.fit, options, X, training.labels)
        return model_of(model, "qn")

    def predict(self, X: Array, model: LinearModel, options: Options) -> Array:
        return _call(model.native.predict, options, X)


def _estimator(problem: Problem, options: Options, C: float = 1.0, weighted: bool = False) -> Any:
    import cuml

    cuml_rules.check_limits(problem, weighted=weighted)
    kind = getattr(cuml, cuml_rules.CLASS_NAMES[problem.task])
    return kind(**cuml_rules.arguments(problem, options, C))


def _call(method: Callable[..., Any], options: Options, *arrays: Array) -> Any:
    import sklearn

    with sklearn.config_context(assume_finite=options.get("assume_finite", False)):
        return method(*arrays)


def _private_copy(X: Array) -> Array:
    """cuML's PCA centres a Fortran-ordered input in place, whatever `copy` says.

    It would make this same copy of a C-ordered input, so nothing is added to its time.
    """
    return X.copy(order="F")
