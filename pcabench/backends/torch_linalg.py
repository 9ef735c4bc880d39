"""What torch itself offers: `pca_lowrank`, `svd_lowrank` and `torch.linalg`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pcabench.backends.protocol import Ladder, Options, Problem
from pcabench.backends.sklearn import POWER_ITERATIONS
from pcabench.backends.torch_device import TorchDevice
from pcabench.engine.records import Decomposition, with_standard_signs
from pcabench.runtime.arrays import Array, fetch


class TorchLinalgBackend(TorchDevice):
    """As shipped, it is `pca_lowrank(X, q=k)`. The option `oversamples` is added to `q`."""

    name = "torch-linalg"
    summary = "torch's pca_lowrank and linalg on its accelerator, or on the CPU"
    tasks = ("pca", "svd")
    twin = "sklearn"

    def ladders(self, problem: Problem) -> list[Ladder]:
        """A solver is left out only where its operation count rules it out."""
        rows, dims = problem.rows, problem.dims
        covariance: list[Ladder] = [[{"solver": "eigh"}]] if dims <= 2 * rows else []
        lowrank: list[Ladder] = [
            [{"solver": "lowrank", "niter": n, "oversamples": spare} for n in POWER_ITERATIONS]
            for spare in sorted({10, max(10, problem.outputs // 2)})
        ]
        complete: list[Ladder] = [[{"solver": "svd"}]] if rows <= 2 * dims else []
        return [*covariance, *lowrank, *complete]

    def accurate(self, problem: Problem) -> Options:
        return {"solver": "svd"}

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        return _decompose(X, k, options, centre=True)

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        return _decompose(X, k, options, centre=False)

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        mean, axes = fitted.native
        scores = X @ axes.to(X.dtype).T
        return scores if fitted.mean is None else scores.sub_(axes @ mean)


@contextmanager
def _seeded(device: Any) -> Iterator[None]:
    """So that the fit that is scored is the one that is timed. The caller's generator is kept."""
    import torch

    on_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        (torch.default_generator if on_cpu else torch.get_device_module(device)).manual_seed(0)
        yield


def _decompose(X: Array, k: int, options: Options, *, centre: bool) -> Decomposition:
    import torch

    rows, solver = len(X), options.get("solver", "lowrank")
    spread, mean = torch.var_mean(X, dim=0, correction=int(centre))
    if solver == "lowrank":
        lowrank = torch.pca_lowrank if centre else torch.svd_lowrank
        q = min(k + options.get("oversamples", 0), *X.shape)
        with _seeded(X.device):
            _, values, vectors = lowrank(X, q=q, niter=options.get("niter", 2))
        axes = vectors.T
    elif solver == "eigh":
        moved = X - mean if centre else X
        squares, vectors = torch.linalg.eigh(moved.T @ moved)
        values, axes = squares.flip(0).clamp(min=0).sqrt(), vectors.flip(1).T
    else:
        _, values, axes = torch.linalg.svd(X - mean if centre else X, full_matrices=False)

    host_mean, spread, values, found = fetch([mean, spread, values[:k], axes[:k]])
    found = with_standard_signs(found)
    variances = values**2 / (rows - 1) if centre else values**2 / rows - (found @ host_mean) ** 2
    return Decomposition(
        mean=host_mean if centre else None,
        axes=found,
        variances=np.maximum(variances, 0),
        singular_values=values,
        total_variance=float(spread.sum()),
        solver=solver,
        native=(mean, torch.asarray(found, device=X.device)),
    )
