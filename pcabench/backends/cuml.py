"""cuML on the GPU. Importing cuML replaces CuPy's allocator for the whole process."""

from collections.abc import Callable
from typing import Any

from pcabench.backends import cuml_rules
from pcabench.backends.centring import fit_rows
from pcabench.backends.cuda import CudaBackend
from pcabench.backends.fitted import decomposition_of, model_of
from pcabench.backends.protocol import Ladder, Options, Problem, Training
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.runtime.arrays import Array, is_sparse

# RMM would start with half of the free memory, and leave little for a second process.
_FIRST_POOL_BYTES = 2**27
_pooled_cards: set[int] = set()


def pool_memory() -> str:
    """Give cuML a memory pool, as CuPy has one, or we would be timing cudaMalloc. Returns its kind.

    A resource other than RMM's default is the user's choice, and so is any that is set later.
    Live arrays keep the resource that they came from, which `rmm.reinitialize` would destroy.
    """
    import cuml  # noqa: F401
    import cupy
    from rmm import mr

    card, resource = cupy.cuda.Device().id, mr.get_current_device_resource()
    if card not in _pooled_cards and type(resource) is mr.CudaMemoryResource:
        resource = mr.PoolMemoryResource(resource, initial_pool_size=_FIRST_POOL_BYTES)
        mr.set_current_device_resource(resource)
    _pooled_cards.add(card)
    return "RMM pool" if type(resource) is mr.PoolMemoryResource else type(resource).__name__


class CumlDevice(CudaBackend):
    modules = ("cuml", "cupy")
    extra = "cuml-cu13"
    forms_covariance = True

    def load(self) -> dict[str, str]:
        return {"allocator": pool_memory(), **super().load()}

    def device_peak(self, work: Callable[[], object]) -> int | None:
        from rmm import statistics

        with statistics.statistics():
            work()
            return statistics.get_statistics().peak_bytes


class CumlBackend(CumlDevice):
    name = "cuml"
    summary = "cuML on the GPU"
    twin = "sklearn"

    def check_limits(self, problem: Problem) -> None:
        cuml_rules.check_limits(problem)

    def ladders(self, problem: Problem) -> list[Ladder]:
        return cuml_rules.ladders(problem)

    def accurate(self, problem: Problem) -> Options:
        return cuml_rules.accurate(problem)

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        pca = _estimator(Problem("pca", X.shape[0], X.shape[1], k, is_sparse(X)), options)
        call(pca.fit, options, _private_copy(X))
        return decomposition_of(pca, pca.svd_solver, centred=True)

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        svd = _estimator(Problem("svd", X.shape[0], X.shape[1], k, is_sparse(X)), options)
        call(svd.fit, options, X)
        return decomposition_of(svd, svd.algorithm, centred=False)

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        return call(
            fitted.native.transform, options, X if fitted.mean is None else _private_copy(X)
        )

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        problem = Problem("logistic", X.shape[0], X.shape[1], training.classes, is_sparse(X))
        model = _estimator(problem, options, training.C, weighted=training.weights is not None)
        fit_rows(model, lambda rows: call(model.fit, options, rows, training.labels), X, options)
        return model_of(model, "qn")

    def predict(self, X: Array, model: LinearModel, options: Options) -> Array:
        return call(model.native.predict, options, X)


def _estimator(problem: Problem, options: Options, C: float = 1.0, weighted: bool = False) -> Any:
    import cuml

    cuml_rules.check_limits(problem, weighted=weighted)
    pool_memory()
    kind = getattr(cuml, cuml_rules.CLASS_NAMES[problem.task])
    return kind(**cuml_rules.arguments(problem, options, C))


def call(method: Callable[..., Any], options: Options, *arrays: Array) -> Any:
    import sklearn

    with sklearn.config_context(assume_finite=options.get("assume_finite", False)):
        return method(*arrays)


def _private_copy(X: Array) -> Array:
    """cuML's PCA centres a Fortran-ordered input in place, whatever `copy` says.

    It would make this same copy of a C-ordered input, so nothing is added to its time.
    """
    return X.copy(order="F")
