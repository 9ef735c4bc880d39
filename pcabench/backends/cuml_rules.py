"""cuML's arguments and limits, as pure functions that need neither cuML nor a GPU.

cuML's constructors accept any value and only fail inside `fit`, so the allowed values are
kept here.
"""

from dataclasses import replace
from typing import Any

from pcabench.backends.centring import CENTRE, with_centring
from pcabench.backends.protocol import TASK_NAMES, Ladder, Options, Problem, Task, tolerances
from pcabench.errors import UnsupportedError

CLASS_NAMES: dict[Task, str] = {
    "pca": "PCA",
    "svd": "TruncatedSVD",
    "logistic": "LogisticRegression",
}
SOLVERS = ("full", "jacobi")
_INT32 = 2**31
_OPTIONS: dict[Task, set[str]] = {
    "pca": {"solver", "tol"},
    "svd": {"solver", "tol"},
    "logistic": {"tol", "max_iter", "lbfgs_memory"},
}


def arguments(problem: Problem, options: Options, C: float = 1.0) -> dict[str, Any]:
    """The constructor's arguments. Options are translated, never forwarded."""
    given = {key: value for key, value in options.items() if key not in ("assume_finite", CENTRE)}
    if unknown := set(given) - _OPTIONS[problem.task]:
        raise UnsupportedError(f"cuML's {TASK_NAMES[problem.task]} has no {min(unknown)!r}.")
    if problem.task == "logistic":
        # With a normalised penalty the objective is scikit-learn's, so C passes unchanged.
        fixed = {"C": C, "penalty": "l2", "solver": "qn", "penalty_normalized": True}
        return {**given, **fixed, "output_type": "cupy"}
    solver = given.pop("solver", "full")
    if solver not in SOLVERS:
        raise UnsupportedError(f"cuML has no solver {solver!r}, only {' and '.join(SOLVERS)}.")
    # cuML whitens by the row count of the batch being transformed, not of the training set.
    # `Decomposition.whitening` gives the right factors.
    own = (
        {"svd_solver": solver, "whiten": False} if problem.task == "pca" else {"algorithm": solver}
    )
    return {**given, **own, "n_components": problem.outputs, "output_type": "cupy"}


def incremental_arguments(problem: Problem, options: Options) -> dict[str, Any]:
    """IncrementalPCA's. It drops all but its components after each batch, unless `keep_all`.

    A batch has `rows_a_column` times as many rows as there are columns; cuML's own is 5.
    """
    if unknown := set(options) - {"keep_all", "rows_a_column", "assume_finite"}:
        raise UnsupportedError(f"cuML's IncrementalPCA has no {min(unknown)!r}.")
    rows = min(problem.rows, options.get("rows_a_column", 5) * problem.dims)
    check_limits(replace(problem, rows=rows))
    kept = min(rows, problem.dims) if options.get("keep_all") else problem.outputs
    return {"n_components": kept, "batch_size": rows, "whiten": False}


def incremental_ladders() -> list[Ladder]:
    """Each batch costs a complete SVD in any case, so keeping all of it adds little."""
    return [
        [{"rows_a_column": n, "keep_all": keep, "assume_finite": True} for keep in (False, True)]
        for n in (40, 5)
    ]


def check_limits(problem: Problem, *, weighted: bool = False) -> None:
    """Refuse what cuML would get wrong silently, or crash on."""
    rows, dims, outputs = problem.rows, problem.dims, problem.outputs
    if rows * dims >= _INT32 and not problem.sparse:
        raise UnsupportedError(
            f"cuML indexes with 32 bits, and {rows:,} x {dims:,} is 2^31 values or more."
        )
    if problem.task == "logistic":
        if weighted:
            raise UnsupportedError(
                "cuML ignores weights with three or more classes and misscales them with two."
            )
        if rows * outputs >= _INT32:
            raise UnsupportedError(
                f"cuML indexes with 32 bits, and {rows:,} rows x {outputs:,} classes is too many."
            )
    elif problem.sparse:
        raise UnsupportedError(f"cuML's {TASK_NAMES[problem.task]} is run on dense data only.")
    elif dims * dims >= _INT32:
        raise UnsupportedError(f"cuML needs a {dims:,} x {dims:,} matrix, past its 32-bit limit.")
    elif min(rows, dims) < 2 or outputs > min(rows, dims):
        raise UnsupportedError(f"cuML cannot find {outputs} components in {rows} x {dims} data.")


def ladders(problem: Problem) -> list[Ladder]:
    """cuML's logistic tol is relative to the objective, so only the referee can compare it."""
    unchecked = {"assume_finite": True}
    if problem.task == "logistic":
        grids: list[Ladder] = [
            [
                {"tol": tol, "max_iter": 10_000, "lbfgs_memory": memory, **unchecked}
                for tol in tolerances(1e-1, 1e-8)
            ]
            for memory in (5, 20)
        ]
        return with_centring(problem, grids)
    return [
        [{"solver": "full", **unchecked}],
        [{"solver": "jacobi", "tol": tol, **unchecked} for tol in (1e-3, 1e-5, 1e-7)],
    ]


def accurate(problem: Problem) -> Options:
    return {"tol": 1e-6, "max_iter": 10_000} if problem.task == "logistic" else {}
