"""Settings that can be carried from the shape where they were measured to another."""

import json
from dataclasses import dataclass, replace

from pcabench.backends.protocol import Backend, Options, Problem, may_use_gpu
from pcabench.measure.records import Solve
from pcabench.measure.workload import Choice
from pcabench.studies.pick.shape import Method, Work

# The options that change along a tolerance grid. The others name its solver.
_POWER_KEYS = {"iterated_power", "n_iter", "niter"}
# By default, faiss trains on a sample of so many rows a column.
_SAMPLE_KEY, _DEFAULT_SAMPLE = "max_points_per_d", 1000
_LEVEL_KEYS = {"tol", _SAMPLE_KEY, "keep_all", *_POWER_KEYS}
# scikit-learn's tol=2e-4, which leaves synthetic embeddings a gap of a fifth of the target.
_TRAINING_LEVEL = 7


@dataclass(frozen=True)
class Route:
    """One way to run one half of the pipeline."""

    fixed: str = "{}"
    """As JSON, the options that are the same at every shape."""
    level: int | None = None
    """Its place on the tolerance grid of those options, or None if they are all there is."""
    threads: int | None = None

    @property
    def solver(self) -> "Route":
        """The same for every level of its grid."""
        return self if self.level is None else replace(self, level=0)

    def choice(self, backend: Backend, problem: Problem) -> Choice | None:
        """None where the backend does not offer this solver."""
        if self.level is None:
            return Choice(json.loads(self.fixed), self.threads)
        for grid in backend.ladders(problem):
            if _fixed(grid[0]) == self.fixed:
                return Choice(grid[min(self.level, len(grid) - 1)], self.threads)
        return None


def _fixed(options: Options) -> str:
    return json.dumps({key: options[key] for key in sorted(options.keys() - _LEVEL_KEYS)})


def standard_routes(backend: Backend, problem: Problem) -> list[Route]:
    """Each solver at a setting that should meet the target unwatched, the likeliest first.

    Our engine runs at its defaults, which are stricter than the target. Training is on PCA scores.
    """
    grids = [] if backend.runs_engine else backend.ladders(replace(problem, centred=True))
    if problem.task == "logistic":
        return [Route(_fixed(grid[0]), _TRAINING_LEVEL) for grid in grids] or [Route()]
    return [
        Route(_fixed(grid[0]), -2 if _POWER_KEYS & grid[0].keys() else -1) for grid in grids
    ] or [Route()]


def route_of(backend: Backend, problem: Problem, solve: Solve, threads: int) -> Route | None:
    """The route that a cell took, or None if its settings suited only its own rows.

    `threads` is all that the run had.
    """
    fewer = solve.threads if solve.threads < threads else None
    options, grids = solve.options, backend.ladders(problem)
    if backend.runs_engine:
        return None if options or fewer else Route()
    if not options and any(_SAMPLE_KEY in grid[0] for grid in grids):
        options = {_SAMPLE_KEY: min(_DEFAULT_SAMPLE, -(-problem.rows // problem.dims))}
    if not options:  # a library may choose its solver by the shape, so the solver is named
        named = {
            key: value
            for grid in grids
            for key, value in grid[0].items()
            if value == solve.solver and problem.task != "logistic"
        }
        return Route(_fixed(named), None, fewer)
    grid = next((grid for grid in grids if options in grid), None)
    if grid is None:
        return None
    route = Route(_fixed(options), grid.index(options))
    if problem.task != "logistic":
        route = replace(route, level=grid.index(options) - len(grid))
        if route.level != -1 and route not in standard_routes(backend, problem):
            return None
    return replace(route, threads=fewer)


def work_of(backend: Backend, route: Route) -> Work:
    named = {str(value) for value in json.loads(route.fixed).values()}
    method: Method = "short side"
    if named & {"randomized", "arpack", "lowrank"}:
        method = "iterative"
    elif named & {"covariance_eigh", "eigh"} or backend.forms_covariance:
        method = "covariance"
    elif backend.runs_engine:
        method = "leading"
    local_engine = backend.runs_engine and not (may_use_gpu(backend) or backend.remote)
    return Work(method, backend.streams, backend.float32_only, local_engine)
