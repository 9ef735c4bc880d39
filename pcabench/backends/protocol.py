"""What a backend must do. Subclass `Backend` to inherit the behaviour of a CPU library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any, ClassVar, Literal, Protocol

from pcabench.data.sources.base import ArraySource, Source
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import HOST, Array, HostArray, Place, is_sparse, to_host
from pcabench.runtime.budget import need_memory, spare_bytes
from pcabench.runtime.resources import Resources

type Task = Literal["pca", "svd", "logistic"]
TASK_NAMES = {"pca": "PCA", "svd": "truncated SVD", "logistic": "logistic regression"}

# A library needs the rows, and at least once as much again for a centred copy or the scores.
_LIBRARY_COPIES = 2
# Beyond this, picking rows block by block costs less than the fresh memory for a copy.
_MOST_COPIED_BYTES = 2**26
_HELD_SHARE = 0.25

type Options = Mapping[str, Any]
"""A backend's own keyword arguments, fit for JSON. No options means its default settings."""
type Ladder = list[Options]
"""One solver's settings, from the quickest and roughest to the slowest and most exact."""


@dataclass(frozen=True)
class Problem:
    """The size of a fit. `outputs` counts components, or classes."""

    task: Task
    rows: int
    dims: int
    outputs: int
    sparse: bool = False
    centred: bool = False
    """The columns are known to have zero means, as PCA scores do."""


@dataclass(frozen=True, eq=False)
class Training:
    """What a logistic regression is given besides its features, on the backend's device."""

    labels: Array
    """Class codes from 0 to `classes` - 1, each of them present."""
    classes: int
    C: float
    weights: Array | None = None
    start: LinearModel | None = None
    """A hint that may be ignored: a model on the same or fewer leading columns."""
    variances: HostArray | None = None
    """A hint that may be ignored: the features are PCA scores with these variances."""


class Backend(Protocol):
    """Constructing one must import nothing heavy; its methods import what they need."""

    name: ClassVar[str]
    summary: ClassVar[str]
    tasks: ClassVar[tuple[Task, ...]] = ("pca", "svd", "logistic")
    device: ClassVar[Literal["cpu", "gpu"]] = "cpu"
    streams: ClassVar[bool] = False
    """It takes a `Source` wherever it takes rows, and may return one as their scores."""
    remote: ClassVar[bool] = False
    """It computes in other processes, so the memory of this one says nothing about it."""
    modules: ClassVar[tuple[str, ...]] = ()
    """The top-level modules that it needs; their versions are recorded."""
    extra: ClassVar[str] = ""
    """The extra of pcabench that installs them."""
    environment: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """Variables that its worker process must start with."""
    runs_engine: ClassVar[bool] = False
    """Its fits are pcabench's own, so `tol` is a variance shortfall or an objective gap."""
    twin: ClassVar[str] = ""
    """For one that can use a GPU, the CPU backend that it is compared with like for like."""
    stand_in: ClassVar[str] = ""
    """A CPU backend with the same algorithms and options, which takes as many iterations."""
    float32_only: ClassVar[bool] = False
    """It computes in float32, whatever it is given."""
    forms_covariance: ClassVar[bool] = False
    """Its decompositions cost what the columns' covariance does, even with fewer rows."""
    _resources: Resources | None = None

    @property
    def resources(self) -> Resources:
        """Those that it was given, or else the current ones."""
        return self._resources or Resources.current()

    @resources.setter
    def resources(self, resources: Resources) -> None:
        self._resources = resources

    def why_missing(self) -> str | None:
        """Which of its modules is not installed, if any. This imports nothing."""
        missing = [module for module in self.modules if find_spec(module) is None]
        return f"{missing[0]} is not installed" if missing else None

    def why_unavailable(self) -> str | None:
        """Why it cannot run here, or None if it can. This imports its modules."""
        if reason := self.why_missing():
            return reason
        for module in self.modules:
            try:
                import_module(module)
            except Exception as error:  # beside the wrong release of another, it may raise anything
                cause = str(error).strip().partition("\n")[0]
                return f"{module} does not import ({type(error).__name__}: {cause})"
        return None

    def load(self) -> dict[str, str]:
        """Import the library and set up a process that is ours alone. Returns what to record."""
        return {}

    def card(self) -> str | None:
        """The name of the GPU that it computes on."""
        return None

    @property
    def place(self) -> Place:
        return HOST

    def upload(self, X: Array) -> Array:
        """Vectors on the device, in a type that the library computes in.

        float16 becomes float32 for every library; left alone, some would choose float64.
        """
        return self.place.cast(X, Place.of(X).work_dtype(X.dtype))

    def admit(self, X: Array, rows: HostArray | None = None) -> Array:
        """`upload` these ascending rows of an array or of `LazyRows`, streaming where it must."""
        if rows is None and not isinstance(X, LazyRows):
            return self.upload(X)
        count = X.shape[0] if rows is None else len(rows)
        size = 0 if is_sparse(X) else count * X.shape[1] * HOST.work_dtype(X.dtype)().itemsize
        if not self.streams:
            cure = "The backends numpy, cupy, torch and dask stream them instead."
            purpose = f"Fitting {count:,} rows with {self.name}"
            need_memory(_LIBRARY_COPIES * size, purpose, cure, self.resources)
        elif isinstance(X, LazyRows):
            return self.upload(X.source if rows is None else X.source.select(rows))
        elif size > _MOST_COPIED_BYTES:
            streamed = size > _HELD_SHARE * spare_bytes(self.resources)
            return self.upload(ArraySource(X, rows=rows, streamed=streamed))
        return self.upload(X[slice(None) if rows is None else rows])

    def spare_bytes(self) -> int:
        """The memory that is free for rows that it will read many times."""
        return spare_bytes(self.resources)

    def keep(self, source: Source) -> Array:
        """Rows that fit its memory, in the form that is quickest to read again."""
        return source.gather()

    def download(self, x: Array) -> HostArray:
        return to_host(x)

    def wait(self) -> None:
        """Return once the device has finished everything that it was given."""
        return

    def device_peak(self, work: Callable[[], object]) -> int | None:
        """Do `work`, and return the most device memory that it held, in bytes."""
        work()
        return None

    def check_limits(self, problem: Problem) -> None:
        """Raise UnsupportedError for a size that its library cannot take. This imports nothing."""
        return

    def ladders(self, problem: Problem) -> list[Ladder]:
        """The settings worth trying on this problem, the likeliest winner first."""
        return []

    def accurate(self, problem: Problem) -> Options:
        """Settings for when the answer matters more than the time."""
        return {}

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        raise self.lacks("pca")

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        raise self.lacks("svd")

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        """Scores on the device, for a decomposition that this backend fitted."""
        raise self.lacks("pca")

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        raise self.lacks("logistic")

    def predict(self, X: Array, model: LinearModel, options: Options) -> Array:
        """Class codes on the device, for a model that this backend fitted."""
        raise self.lacks("logistic")

    def lacks(self, task: Task) -> UnsupportedError:
        return UnsupportedError(f"{self.name} has no {TASK_NAMES[task]}.")


def device_of(backend: Backend, facts: Mapping[str, str]) -> Literal["cpu", "gpu"]:
    """Where it ran, by what `load` returned in its worker.

    A backend that finds its device at run time would have to import its library to say.
    """
    return "gpu" if "gpu" in facts or type(backend).device == "gpu" else "cpu"


def may_use_gpu(backend: Backend) -> bool:
    """It needs a GPU, or takes one if it finds one. Asking imports nothing."""
    return type(backend).device != "cpu"


def tolerances(loosest: float, tightest: float) -> list[float]:
    """A descending 1-2-5 grid of tolerances."""
    grid = [float(f"{digit}e{power}") for power in range(8, -16, -1) for digit in (5, 2, 1)]
    return [tol for tol in grid if tightest <= tol <= loosest]
