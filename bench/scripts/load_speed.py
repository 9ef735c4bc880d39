"""Time `pcabench.load`, data check included, beside the usual ways to read the same file.

    python -m bench.scripts.load_speed FOLDER [--only npy,parquet] [--out results/load_speed.json]

The files, about 3 GB, are written to FOLDER once. Each sample is taken in a fresh process,
after its imports and a tiny read, with the file in the page cache. The readers take turns.
"""

import argparse
import ast
import json
import statistics
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pcabench import load, synthetic
from pcabench.io.outputs import replacing, write_text
from pcabench.measure.clock import time_once
from pcabench.measure.machine import describe_machine
from pcabench.measure.memory import host_peak

DIMS = 768
SLOW_SECONDS = 10  # a reader that takes longer is sampled once


def save_npy(path, X, y):
    with path.open("wb") as out:
        np.save(out, X)


def save_parquet(path, X, y):
    pd.DataFrame({"embedding": list(X), "label": y}).to_parquet(path)


def save_groups(path, X, y):
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(X.ravel()), DIMS)
    table = pa.table({"embedding": vectors, "label": y})
    pq.write_table(table, path, row_group_size=5000, use_dictionary=False)


def save_lists(path, X, y):
    pd.DataFrame({"embedding": [str(row.tolist()) for row in X], "label": y}).to_csv(path)


def parsed_cells(parse):
    return lambda path: np.array(pd.read_csv(path).embedding.map(parse).tolist(), np.float32)


READERS = {
    "pcabench.load": lambda path: load(path).X,
    "numpy.load": np.load,
    "pyarrow.parquet.read_table": pq.read_table,
    "pyarrow ParquetFile.read": lambda path: pq.ParquetFile(path).read(),
    "pandas, ast.literal_eval": parsed_cells(ast.literal_eval),
    "pandas, json.loads": parsed_cells(json.loads),
}
PARQUET = ["pyarrow.parquet.read_table", "pyarrow ParquetFile.read"]
CASES = {
    "npy": (".npy", save_npy, 20_000, ["numpy.load"]),
    "parquet": (".parquet", save_parquet, 20_000, PARQUET),
    "parquet-groups": (".parquet", save_groups, 20_000, PARQUET),
    "csv-lists": (".csv", save_lists, 5_000, ["pandas, ast.literal_eval", "pandas, json.loads"]),
}


def prepared(folder, case, rows):
    suffix, save = CASES[case][:2]
    path = folder / f"{case}-{rows}{suffix}"
    if not path.exists():
        data = synthetic(rows, DIMS)
        with replacing(path) as scratch:
            save(scratch, data.X, data.y)
    return path


def sample(reader, path, tiny):
    """Seconds, and the most bytes added to the process. Mapped pages of a .npy are not counted."""
    READERS[reader](tiny)
    load(np.eye(4096, 2))  # starts the threads, as the tiny file does for Arrow

    timed = partial(time_once, partial(READERS[reader], path))
    if path.suffix != ".npy":
        (seconds, _), peak = host_peak(timed)
        return seconds, peak
    seconds = timed()[0]
    tracemalloc.start()
    timed()
    return seconds, tracemalloc.get_traced_memory()[1]


def measured(folder, case, rows, repeats):
    path, tiny = prepared(folder, case, rows), prepared(folder, case, 100)
    if not repeats:
        return
    np.testing.assert_array_equal(load(path).X, synthetic(rows, DIMS).X, strict=True)
    samples = {reader: [] for reader in ("pcabench.load", *CASES[case][3])}
    for _ in range(repeats):
        for reader, taken in samples.items():
            if not taken or taken[0][0] < SLOW_SECONDS:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    taken.append(pool.submit(sample, reader, path, tiny).result())
    for reader, taken in samples.items():
        seconds, peaks = zip(*taken, strict=True)
        yield {
            "rows": rows,
            "file_mb": round(path.stat().st_size / 1e6),
            "reader": reader,
            "seconds": round(statistics.median(seconds), 4),
            "peak_mb": round(max(peaks) / 1e6, 1),
            "samples": [round(value, 4) for value in seconds],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(CASES))
    parser.add_argument("--repeats", type=int, default=3, help="0 only writes the files")
    parser.add_argument("--out", type=Path, help="JSON file in which to update these cases")
    arguments = parser.parse_args()
    out = arguments.out
    results = json.loads(out.read_text()) if out and out.exists() else {}
    results["machine"] = asdict(describe_machine())
    results["versions"] = {library.__name__: library.__version__ for library in (np, pd, pa)}
    for case in arguments.only.split(","):
        results[case] = []
        for rows in (CASES[case][2], 10 * CASES[case][2]):
            for line in measured(arguments.folder, case, rows, arguments.repeats):
                results[case].append(line)
                print(case, *line.values(), sep="\t", flush=True)
    if out:
        write_text(out, json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
