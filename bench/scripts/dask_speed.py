"""PCA on one local cluster: the dask backend against dask-ml, and against a covariance by hand.

    pip install dask-ml
    python bench/scripts/dask_speed.py [CASE ...] --out results/dask_speed.json

Each peer gets its fastest chunk size and solver among those whose answer the referee accepts.
dask-ml leaves its mean lazy, and computing that is not counted against it.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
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
from pcabench.data.source import ArraySource
from pcabench.data.threads import cpu_count
from pcabench.engine.records import Decomposition
from pcabench.measure.clock import settle
from pcabench.measure.machine import describe_machine, versions
from pcabench.measure.referee.decomposition import DecompositionReferee

REPEATS = 3
POWER_ITERATIONS = (0, 1, 2, 3, 4, 6, 9)
CHUNKS_A_WORKER = (1, 4)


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


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    settle()
    began = time.perf_counter()
    answer = work()
    return time.perf_counter() - began, answer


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

    def measure(self, work: Callable[[], Any], **settings: Any) -> dict[str, Any]:
        samples, answers = zip(*(timed(work) for _ in range(REPEATS)), strict=True)
        found = {"seconds": median(samples), "shortfall": self.shortfall(answers[-1]), **settings}
        if self.case.shards:
            forget(self.folder)
            found["cold_seconds"] = timed(work)[0]
        return found

    def layouts(self, fit: Callable[[Any], Any]) -> Iterator[tuple[Callable[[], Any], dict]]:
        if self.case.shards:
            X = self.array(self.case.shards)
            yield partial(fit, X), {"persisted": False}
            yield partial(persisted_first, fit, X), {"persisted": True}
        else:
            for chunks in (each * cpu_count() for each in CHUNKS_A_WORKER):
                yield partial(fit, self.array(chunks)), {"chunks": chunks}

    def best(self, fit: Callable[[Any], Any], **settings: Any) -> dict[str, Any]:
        work, layout = min(self.layouts(fit), key=lambda candidate: timed(candidate[0])[0])
        return self.measure(work, **settings, **layout)

    def run(self) -> dict[str, Any]:
        k, X = self.case.components, self.array(self.case.shards or 4 * cpu_count())
        given = self.folder if self.case.shards else X
        ours(given, k)
        found = {
            "dask": self.measure(partial(ours, given, k)),
            "numpy": self.measure(
                partial(ours, self.folder if self.case.shards else self.X, k, "numpy")
            ),
            "by_hand": self.best(partial(by_hand, k=k)),
        }
        ladder = ({"svd_solver": "randomized", "iterated_power": n} for n in POWER_ITERATIONS)
        rung = next(
            (each for each in ladder if self.shortfall(dask_ml(X, k, **each)) is not None), None
        )
        exact = partial(dask_ml, k=k, svd_solver="tsqr")
        tsqr = timed(partial(exact, X))[0]  # once is enough to see that it is far behind
        peer = self.best(partial(dask_ml, k=k, **rung), **rung) if rung else None
        if peer is None or tsqr < 1.5 * peer["seconds"]:
            tried = [peer, self.best(exact, svd_solver="tsqr")]
            peer = min(filter(None, tried), key=lambda each: each["seconds"])
        ratio = peer["seconds"] / found["dask"]["seconds"]
        return {**asdict(self.case), **found, "dask_ml": peer, "tsqr_seconds": tsqr, "ratio": ratio}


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
