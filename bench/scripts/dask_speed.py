"""PCA on one local cluster: the dask backend against dask-ml, and against a covariance by hand.

    pip install dask-ml
    python bench/scripts/dask_speed.py [CASE ...] --out results/dask_speed.json

Each peer gets its fastest chunk size and solver among those whose answer the referee accepts.
dask-ml leaves its mean lazy, and computing that is not counted against it.
"""

import argparse
import json
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.linalg
from dask_ml.decomposition import PCA
from distributed import Client, LocalCluster, wait

import pcabench
from pcabench.data.sources.base import ArraySource
from pcabench.engine.records import Decomposition
from pcabench.measure.clock import time_once
from pcabench.measure.machine import describe_machine, versions
from pcabench.measure.referee.decomposition import DecompositionReferee
from pcabench.runtime.threads import cpu_count

REPEATS = 3
POWER_ITERATIONS = range(6)  # beyond these, its float32 products lose digits and then overflow
CHUNKS_A_WORKER = (1, 4)
Candidate = tuple[Callable[[], Any], dict[str, Any]]


@dataclass(frozen=True)
class Case:
    rows: int
    dims: int
    components: int
    shards: int = 0
    """The number of .npy files, or 0 for a Dask array that is already in the workers' memory."""


CASES = {
    "small": Case(20_000, 384, 32),
    "medium": Case(100_000, 768, 128),
    "wide": Case(30_000, 1536, 256),
    "shards": Case(400_000, 384, 64, shards=8),
}


def ours(X: Any, k: int, backend: str = "dask") -> Any:
    fitted = pcabench.PCA(k, backend=backend).fit(X)
    return fitted.mean_, fitted.components_, fitted.explained_variance_


def dask_ml(X: Any, k: int, **settings: Any) -> Any:
    fitted = PCA(k, random_state=0, **settings).fit(X.copy())  # it centres its argument in place
    return fitted.mean_, fitted.components_, fitted.explained_variance_


def by_hand(X: Any, k: int) -> Any:
    mean = X.mean(axis=0, dtype=np.float64).compute()

    def scatter(chunk: Any) -> Any:
        moved = chunk - mean.astype(chunk.dtype)
        return (moved.T @ moved)[None]

    rows, dims = X.shape
    parts = X.map_blocks(scatter, chunks=(1, dims, dims), new_axis=2, dtype=X.dtype)
    covariance = parts.sum(axis=0).compute() / (rows - 1)
    values, vectors = scipy.linalg.eigh(covariance, driver="evd")
    return mean, vectors.T[::-1][:k], values[::-1][:k]


def persisted_first(fit: Callable[[Any], Any], X: Any) -> Any:
    return fit(X.persist())


def forget(folder: Path) -> None:
    """Drop these files from the page cache."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Race:
    def __init__(self, case: Case, client: Client, folder: Path) -> None:
        self.case, self.client, self.folder = case, client, folder
        self.X = pcabench.synthetic(case.rows, case.dims, 0).X
        self.referee = DecompositionReferee(ArraySource(self.X), centre=True)
        for i, part in enumerate(np.split(self.X, case.shards) if case.shards else []):
            np.save(folder / f"part-{i}.npy", part)

    def array(self, chunks: int) -> Any:
        parts = np.split(self.X, chunks)
        if self.case.shards:
            pieces = [dask.delayed(np.load)(path) for path in sorted(self.folder.iterdir())]
        else:
            pieces = self.client.scatter(parts, hash=False)
        X = da.concatenate([da.from_delayed(p, parts[0].shape, self.X.dtype) for p in pieces])
        if not self.case.shards:
            wait(X := X.persist())
        return X

    def shortfall(self, answer: Any) -> float | None:
        """None if the referee does not accept the answer."""
        mean, axes, variances = map(np.asarray, answer)
        fitted = Decomposition(mean, axes, variances, variances, 0.0, "")
        score = self.referee.score(fitted, self.case.components)
        return score.shortfall if score.met else None

    def fastest(self, candidates: Iterable[Candidate]) -> dict[str, Any]:
        """Each is timed once, and the fastest that the referee accepts is timed again."""
        tried = []
        for work, settings in candidates:
            seconds, answer = time_once(work)
            tried.append(
                (work, {"seconds": seconds, "shortfall": self.shortfall(answer), **settings})
            )
        accepted = (each for each in tried if each[1]["shortfall"] is not None)
        work, first = min(accepted, key=lambda each: each[1]["seconds"])
        samples = [first["seconds"], *(time_once(work)[0] for _ in range(REPEATS - 1))]
        found = {**first, "seconds": median(samples), "tried": [each[1] for each in tried]}
        if self.case.shards:
            forget(self.folder)
            found["cold_seconds"] = time_once(work)[0]
        return found

    def layouts(self, fit: Callable[..., Any], **settings: Any) -> Iterator[Candidate]:
        fit = partial(fit, k=self.case.components, **settings)
        if self.case.shards:
            X = self.array(self.case.shards)
            yield partial(fit, X), {**settings, "persisted": False}
            yield partial(persisted_first, fit, X), {**settings, "persisted": True}
        else:
            for chunks in (each * cpu_count() for each in CHUNKS_A_WORKER):
                yield partial(fit, self.array(chunks)), {**settings, "chunks": chunks}

    def dask_mls(self, X: Any) -> Iterator[Candidate]:
        """The exact solver, and the randomized one with the fewest iterations that will do."""
        seconds = math.inf
        for work, settings in self.layouts(dask_ml, svd_solver="tsqr"):
            began = time.perf_counter()
            yield work, settings
            seconds = min(seconds, time.perf_counter() - began)
        for count in POWER_ITERATIONS:
            settings = {"svd_solver": "randomized", "iterated_power": count}
            spent, answer = time_once(partial(dask_ml, X, self.case.components, **settings))
            if self.shortfall(answer) is not None:
                yield from self.layouts(dask_ml, **settings)
            if self.shortfall(answer) is not None or spent > 1.5 * seconds:
                return

    def run(self) -> dict[str, Any]:
        k, X = self.case.components, self.array(self.case.shards or 4 * cpu_count())
        given, local = (self.folder, self.folder) if self.case.shards else (X, self.X)
        ours(given, k)  # the workers import pcabench
        found = {
            "dask": self.fastest([(partial(ours, given, k), {})]),
            "numpy": self.fastest([(partial(ours, local, k, "numpy"), {})]),
            "by_hand": self.fastest(self.layouts(by_hand)),
            "dask_ml": self.fastest(self.dask_mls(X)),
        }
        ratio = found["dask_ml"]["seconds"] / found["dask"]["seconds"]
        return {**asdict(self.case), **found, "ratio": ratio}


def main(cases: list[str], out: Path | None) -> None:
    document = json.loads(out.read_text()) if out and out.exists() else {"cases": {}}
    document["machine"] = asdict(describe_machine())
    document["versions"] = versions(("pcabench", "dask", "dask_ml", "numpy"))
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            n_workers=cpu_count(), threads_per_worker=1, dashboard_address=None, **local
        ) as cluster,
        Client(cluster) as client,
    ):
        for name in cases or CASES:
            with tempfile.TemporaryDirectory() as folder:
                document["cases"][name] = Race(CASES[name], client, Path(folder)).run()
            print(json.dumps({name: document["cases"][name]}), flush=True)
            if out:
                out.write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--out", type=Path, help="a JSON file to add these cases to")
    main(**vars(parser.parse_args()))
