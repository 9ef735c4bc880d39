"""Time and memory on data that stays on disk.

    python -m bench.scripts.large_speed FOLDER [CASE ...]

FOLDER gets 9 GB of synthetic shards, which later calls reuse. Each case runs in a process of its
own, and its figures replace those of that case in results/large_speed.json.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import pcabench
from pcabench.measure.clock import Clock, sample
from pcabench.measure.machine import describe_machine
from pcabench.runtime.budget import held_bytes
from pcabench.runtime.threads import ordered_map

RESULT = Path(__file__).parents[2] / "results" / "large_speed.json"
DIMS, COMPONENTS, SHARD_ROWS = 768, 128, 100_000
SETS = {
    "npy-float16-4M": (4_000_000, "float16"),
    "npy-float32-400k": (400_000, "float32"),
    "parquet-float32-400k": (400_000, "float32"),
}


def make(folder: Path, name: str) -> None:
    rows, dtype = SETS[name]
    folder.mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, rows, SHARD_ROWS)):
        path = folder / f"part-{number}.{name.split('-')[0]}"
        if path.exists():
            continue
        made = pcabench.synthetic(SHARD_ROWS, DIMS, dtype=dtype, skip=start)
        if path.suffix == ".npy":
            np.save(folder / f"labels-{number}.npy", made.y)
            np.save(path, made.X)
        else:
            vectors = pa.FixedSizeListArray.from_arrays(made.X.ravel(), DIMS)
            pq.write_table(pa.table({"embedding": vectors, "label": made.y}), path)
    os.sync()


def shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*"))


def set_cache(folder: Path, warm: bool) -> None:
    for path in shards(folder):
        with path.open("rb") as file:
            if not warm:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while warm and file.read(2**23):
                pass


def batches(path: Path) -> Iterator[np.ndarray]:
    """A shard by its own library, in the quickest way found."""
    if path.suffix == ".npy":
        yield np.load(path)
        return
    with pq.ParquetFile(path, memory_map=True, pre_buffer=False) as file:
        for batch in file.iter_batches(1024, columns=["embedding"], use_threads=False):
            yield batch[0].flatten().to_numpy().reshape(-1, DIMS)


def read(folder: Path) -> Callable[[], object]:
    return lambda: list(ordered_map(lambda path: sum(map(len, batches(path))), shards(folder)))


def in_memory(folder: Path) -> Callable[[], object]:
    X = np.asarray(pcabench.load(folder).X)
    return partial(pcabench.PCA(COMPONENTS).fit, X)


def streamed(folder: Path) -> Callable[[], object]:
    import pcabench.io.load

    return partial(pcabench.PCA(COMPONENTS).fit, folder)


def incremental(folder: Path) -> Callable[[], object]:
    """Batches of 20,000 rows, in float32."""
    from sklearn.decomposition import IncrementalPCA

    def fit() -> object:
        pca = IncrementalPCA(COMPONENTS, copy=False)
        for shard in (np.concatenate(list(batches(path))) for path in shards(folder)):
            for start in range(0, len(shard), 20_000):
                pca.partial_fit(shard[start : start + 20_000].astype(np.float32))
        return pca

    return fit


def sweep(folder: Path) -> Callable[[], object]:
    from pcabench.cli import main

    out = str(folder.with_name("sweep"))
    return partial(main, ["sweep", str(folder), "--memory", "2GB", "--out", out, "--overwrite"])


WORKS = {work.__name__: work for work in (read, in_memory, streamed, incremental, sweep)}
CASES = [
    *(
        f"{name}/{w}/{cache}"
        for name in SETS
        for w in ("read", "streamed")
        for cache in ("cold", "warm")
    ),
    *(f"{name}/in_memory/warm" for name in SETS),
    "npy-float32-400k/incremental/warm",
    "npy-float16-4M/sweep/cold",
    "npy-float16-4M/sweep/warm",
]


def time_here(root: Path, case: str) -> dict[str, Any]:
    name, work, cache = case.split("/")
    call, from_disk = WORKS[work](root / name), []

    def timed_pass() -> dict[str, float]:
        set_cache(root / name, cache == "warm")
        before, clock = psutil.Process().io_counters().read_bytes, Clock()
        with clock.stage("seconds"):
            try:
                call()
            except SystemExit as stop:
                if stop.code:
                    raise
        from_disk.append(psutil.Process().io_counters().read_bytes - before)
        return clock.seconds

    return {**sample(timed_pass, most=5, seconds=5), "bytes_from_disk": from_disk[-1]}


def measure(root: Path, case: str) -> dict[str, Any]:
    """The peak is the anonymous memory of the process and its children, looked at every 10 ms."""
    command = [sys.executable, "-m", __spec__.name, "--here", str(root), case]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        peak, family, looks = 0, [child.pid], 0
        while child.poll() is None:
            if (looks := looks + 1) % 50 == 0:
                family = [child.pid, *(other.pid for other in child.children(recursive=True))]
            peak = max(peak, sum(map(held_bytes, family)))
            time.sleep(0.01)
        *said, found = child.stdout.read().splitlines()
    if child.returncode:
        raise SystemExit(f"{case} failed.")
    sys.stderr.writelines(f"{line}\n" for line in said)
    return json.loads(found) | {"peak_bytes": peak}


def main(root: Path, cases: list[str]) -> None:
    for case in cases or CASES:
        name = case.split("/")[0]
        make(root / name, name)
        if case == name:  # only the data was asked for
            continue
        found = measure(root, case) | {"cpu": describe_machine().cpu}
        print(f"{case}: {median(found['seconds']):.2f} s, {found['peak_bytes'] / 1e6:,.0f} MB")
        stored = json.loads(RESULT.read_text()) if RESULT.exists() else {}
        RESULT.write_text(json.dumps(stored | {case: found}, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    if sys.argv[1] == "--here":
        print(json.dumps(time_here(Path(sys.argv[2]), sys.argv[3])))
    else:
        main(Path(sys.argv[1]), sys.argv[2:])
