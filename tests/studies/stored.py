"""Made-up results whose cells were timed in several processes, and asv's files for the same."""

import json
import math
from dataclasses import replace

from pcabench.measure.records import Process
from pcabench.measure.store import save_run
from tests.measure import made_up

SPREAD = (1.0, 1.01, 0.99, 1.005, 0.995)


def cell(
    backend="numpy", seconds=1.0, accuracy=0.8, *, spread=SPREAD, pace=0.01, memory=1e8, **more
):
    made = made_up.cell(backend, seconds, accuracy, **more)
    processes = tuple(
        Process(
            {stage: tuple(factor * t for t in times) for stage, times in made.samples.items()},
            int(memory),
            made.device_peak_bytes,
            pace,
        )
        for factor in spread
    )
    return replace(made, processes=processes)


def saved(path, *cells, **about):
    save_run(made_up.run(*cells, **about), path)
    return path


VERSION = "generator=1 dims=32 classes=3 seed=0 C=1.0 test_rows=5000 threads=1"
_UNITS = {
    "fits.Pipeline.time_total": "seconds",
    "fits.Pipeline.track_host_memory": "bytes",
    "fits.Pipeline.track_test_error": "test error",
    "fits.Pipeline.track_objective_gap": "objective gap",
}


def asv(folder, commit, cells, *, cpu="Made-up CPU", pace=0.01, rounds=5, version=VERSION):
    """`cells` gives numpy and sklearn their seconds and test error, or "skipped" or "failed"."""
    parameters = [["'numpy'", "'sklearn'"], ["1000"], ["16"]]
    index, results = {"version": 2}, {}
    for name, unit in _UNITS.items():
        timed = unit == "seconds"
        names = ["backend", "rows", "components"]
        index[name] = {"name": name, "unit": unit, "param_names": names, "rounds": 5}
        index[name] |= {"repeat": 2} if timed else {}
        values, samples = [], []
        for given in cells:
            if isinstance(given, str):
                values.append(math.nan if given == "skipped" else None)
                samples.append(None)
                continue
            values.append(
                {"seconds": given[0], "bytes": 1e8, "test error": given[1]}.get(unit, 1e-4)
            )
            each = [values[-1] * f for f in SPREAD[:rounds] for _ in range(1 + timed)]
            samples.append(each if unit in ("seconds", "bytes") else None)
        results[name] = [values, parameters, version, samples]
    index["machine.track_pace"] = {"name": "pace", "unit": "seconds", "rounds": 5}
    results["machine.track_pace"] = [[pace], [], "1", [[pace] * rounds]]
    machine = {"machine": "box", "cpu": cpu, "num_cpu": "2", "ram": "8GB", "python": "3.11"}
    document = {
        "version": 2,
        "commit_hash": commit * 40,
        "date": ord(commit) * 1000,
        "params": {**machine, "os": "Linux", "arch": "x86_64"},
        "result_columns": ["result", "params", "version", "samples"],
        "results": results,
    }
    (folder / "box").mkdir(parents=True, exist_ok=True)
    (folder / "benchmarks.json").write_text(json.dumps(index))
    (path := folder / "box" / f"{commit * 8}-existing.json").write_text(json.dumps(document))
    return path
