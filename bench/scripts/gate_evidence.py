"""Count how often `pcabench compare` and `asv continuous` raise false alarms and catch faults.

    python -m bench.scripts.gate_evidence live|asv [--minutes M] [--only PLANT,PLANT]
    python -m bench.scripts.gate_evidence count

The first form copies this checkout into a scratch repository, commits planted faults on top, and
runs the trials that are still to do. `count` judges the stored results and writes the totals.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from statistics import median

import pcabench
from pcabench.io.outputs import write_text
from pcabench.measure.machine import describe_machine

GATE = ["--backends", "numpy", "--components", "64,256"]
ASV_WORK = r"(PCA.time_fit|Pipeline.time_total|Pipeline.track_test_error)\('numpy', 8000,"
FAULTY_CELL = "numpy, 8,000 rows, pca 64"

_SLOWER = """
import time
_fit = NumpyBackend.fit_pca
def _slower(self, X, k, options):
    began = time.perf_counter()
    fitted = _fit(self, X, k, options)
    end = began + 1.15 * (time.perf_counter() - began)
    while k == 64 and time.perf_counter() < end:
        pass
    return fitted
NumpyBackend.fit_pca = _slower
"""
_LESS_ACCURATE = """
_predict = NumpyBackend.predict
def _careless(self, X, model, options):
    said = _predict(self, X, model, options)
    if X.shape[1] == 64:
        said[::33] = (said[::33] + 1) % 3
    return said
NumpyBackend.predict = _careless
"""
# The code that is added to the backend, and the metric that has to show it.
PLANTS = {
    "identical": ("", None),
    "slower": (_SLOWER, "fit"),
    "less-accurate": (_LESS_ACCURATE, "accuracy"),
    "vanished": ("NumpyBackend.modules = ('gone',)\n", "status"),
}
TRIALS = {
    "live": dict(zip(PLANTS, (40, 20, 10, 10), strict=True)),
    "asv": dict(zip(PLANTS, (5, 3, 1, 1), strict=True)),
}


def planted_repository(folder: Path) -> Path:
    """A frozen copy, so that trials on different days are trials of the same gate."""
    if folder.exists():
        return folder
    draft = folder.with_suffix(".part")
    shutil.rmtree(draft, ignore_errors=True)
    for name in ("pcabench", "bench"):
        shutil.copytree(name, draft / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (*Path().glob("asv.conf.json"), "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(file, draft)

    def git(*arguments: str) -> None:
        who = ["-c", "user.name=pcabench", "-c", "user.email=pcabench@example.invalid"]
        subprocess.run(["git", *who, *arguments], cwd=draft, check=True, capture_output=True)

    git("init", "--initial-branch=base")
    git("add", ".")
    git("commit", "--message=base")
    for plant, (code, _) in PLANTS.items():
        git("switch", "--create", plant)
        with (draft / "pcabench" / "backends" / "engine.py").open("a") as file:
            file.write(code)
        git("commit", "--all", "--allow-empty", f"--message={plant}")
        git("switch", "base")
    return draft.rename(folder)


def run_trials(tool: str, scratch: Path, minutes: float, only: list[str]) -> None:
    repository = planted_repository(scratch / f"{tool}-repository")
    end, counts = time.monotonic() + 60 * minutes, TRIALS[tool]
    # Each kind is spread evenly over the whole series, and so meets the same machine.
    order = sorted((n / counts[plant], plant, n) for plant in only for n in range(counts[plant]))
    for _, plant, number in order:
        folder = scratch / tool / f"{plant}-{number}"
        if (folder / "trial.json").exists():
            continue
        if time.monotonic() > end:
            return
        if tool == "live":
            command = ["pcabench", "compare", "base", plant, *GATE, "--json"]
            command += ["--out", str(folder), "--overwrite"]
        else:
            command = ["asv", "continuous", "base", plant, "--bench", ASV_WORK]
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=repository,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = round(time.monotonic() - began, 1)
        trial = {
            "exit": done.returncode,
            "seconds": seconds,
            "out": done.stdout,
            "err": done.stderr,
        }
        write_text(folder / "trial.json", json.dumps(trial))
        print(f"{tool} {plant} {number}: exit {done.returncode} after {seconds} s", flush=True)
    print("All done.")


def planted(plant: str, ruling: dict) -> list[dict]:
    wanted = FAULTY_CELL, PLANTS[plant][1]
    return [check for check in ruling["checks"] if (check["cell"], check["metric"]) == wanted]


def outcome(plant: str, ruling: dict) -> str:
    """An alarm counts as a catch only if it names the planted fault."""
    caught = any(check["verdict"] == "worse" for check in planted(plant, ruling))
    return "caught" if caught else ruling["verdict"]


def count(scratch: Path) -> dict:
    def trials(tool: str, plant: str) -> list[tuple[Path, dict]]:
        folders = (scratch / tool / f"{plant}-{n}" for n in range(TRIALS[tool][plant]))
        files = (folder / "trial.json" for folder in folders)
        return [(file.parent, json.loads(file.read_text())) for file in files if file.exists()]

    def seconds(found: list[tuple[Path, dict]]) -> list[float]:
        return [trial["seconds"] for _, trial in found]

    bases = [folder / "base.json" for folder, _ in trials("live", "identical")]
    totals = {}
    for plant in PLANTS:
        live, asv = trials("live", plant), trials("asv", plant)
        rulings = [json.loads(t["out"] or '{"verdict": "error", "checks": []}') for _, t in live]
        # A stored head meets a base from half the series away, and no file serves twice in a row
        # of the table.
        pairs = [
            (
                bases[(n * len(bases) // len(live) + len(bases) // 2) % len(bases)],
                folder / "head.json",
            )
            for n, (folder, _) in enumerate(live)
        ]
        totals[plant] = {
            "live": Counter(outcome(plant, ruling) for ruling in rulings),
            **{
                name: Counter(
                    outcome(plant, pcabench.compare(*pair, slower=slower).as_dict())
                    for pair in pairs
                )
                for name, slower in (("stored", None), ("stored --slower 10", 10))
            },
            "asv continuous": Counter(("pass", "worse", "error")[t["exit"]] for _, t in asv),
            "median live seconds": median(seconds(live) or [0]),
            "median asv seconds": median(seconds(asv) or [0]),
            "live trials with an alarm on the time or memory of another cell": sum(
                any(
                    check["verdict"] == "worse" and check["cell"] != FAULTY_CELL and check["ratio"]
                    for check in ruling["checks"]
                )
                for ruling in rulings
            ),
            "live seconds": seconds(live),
            "planted figure, base and head": [
                [check["base"], check["head"]]
                for ruling in rulings
                for check in planted(plant, ruling)
            ],
        }
    return {"machine": asdict(describe_machine()), "gate": GATE, "trials": totals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=[*TRIALS, "count"])
    parser.add_argument("--minutes", type=float, default=600, help="start no trial after this long")
    parser.add_argument("--only", default=",".join(PLANTS), help="some of: %(default)s")
    parser.add_argument("--scratch", type=Path, default=Path(".cache/gate-evidence"))
    parser.add_argument("--out", type=Path, default=Path("results/gate-evidence.json"))
    given = parser.parse_args()
    if given.step != "count":
        run_trials(given.step, given.scratch.resolve(), given.minutes, given.only.split(","))
        return
    totals = count(given.scratch)
    write_text(given.out, json.dumps(totals, indent=1) + "\n")
    for plant, found in totals["trials"].items():
        print(plant, {name: dict(n) for name, n in found.items() if isinstance(n, Counter)})


if __name__ == "__main__":
    main()
