"""How well `pcabench pick` predicts shapes that its calibration never saw.

    python -m bench.scripts.pick_evidence calibrate FOLDER
    python -m bench.scripts.pick_evidence measure FOLDER [NUMBER ...]
    python -m bench.scripts.pick_evidence report FOLDER --out results/pick-evidence.json

A shape is first predicted from the calibration alone. Every backend then runs at the predicted
settings in a fresh process, under the referee, and the median of three passes is the truth.
None of these shapes was used in designing the model.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from statistics import median

from pcabench.data.synthetic import synthetic
from pcabench.io.outputs import refuse_existing, write_text
from pcabench.measure.clock import time_once
from pcabench.measure.records import RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.measure.store import read_runs
from pcabench.studies.pick import pick
from pcabench.studies.pick.evidence import gather
from pcabench.studies.pick.model import Model
from pcabench.studies.pick.runner import RouteRunner, problem_of
from pcabench.studies.pick.shape import Shape

SHAPES = (
    Shape(320_000, 768, 64, 3),
    Shape(600_000, 384, 32, 2),
    Shape(200_000, 512, 256),
    Shape(100_000, 768, 160, 4, "float16"),
    Shape(50_000, 1536, 96, 3),
    Shape(20_000, 3072, 48),
    Shape(60_000, 448, 80, 30),
    Shape(70_000, 896, 24, 0, "float64"),
    Shape(900_000, 100, 20),
    Shape(180_000, 320, 40, 8),
    Shape(4_000, 2048, 200, 5),
    Shape(300_000, 600, 72, 0, "float16"),
    Shape(25_000, 700, 300, 2),
)
REPEATS, CLOSE = 3, 1.1
# A backend predicted to take this long is not run. It counts in no figure.
MOST_SECONDS = 5.0


def calibrate(folder: Path) -> None:
    shape = {"rows": 1000, "dims": 10, "components": 2}
    seconds, _ = time_once(lambda: pick(**shape, recalibrate=True, save=folder / "calibration"))
    write_text(folder / "calibration-seconds.json", json.dumps(seconds))


def measure(folder: Path, number: int) -> None:
    shape, runs = SHAPES[number], read_runs(folder / "calibration")
    models = {each.backend.name: Model(each) for each in gather(runs)}
    ranking = pick(**asdict(shape), results=folder / "calibration").ranking
    problem = problem_of(synthetic(shape.rows, shape.dims, shape.classes, shape.dtype, seed=1), 1.0)
    settings = RunSettings.for_workers(runs[0].settings.threads, None, 600)
    scorer, found = Scorer(problem), []
    for predicted in ranking:
        entry = {"backend": predicted.backend, "predicted": predicted.seconds, "low": predicted.low}
        entry |= {
            "high": predicted.high,
            "predicted_bytes": predicted.peak_bytes,
            "status": "not run",
        }
        if predicted.seconds < MOST_SECONDS:
            costs = models[predicted.backend].costs(shape)
            with RouteRunner(predicted.backend, scorer, settings) as runner:
                cell = runner.follow(shape, costs.reduce, costs.train, REPEATS)
            entry |= {"status": cell.status, "measured": cell.seconds, "passes": cell.totals}
            entry["measured_bytes"] = shape.bytes + (cell.host_peak_bytes or 0)
        found.append(entry)
    record = {"shape": asdict(shape), "backends": found}
    write_text(folder / f"shape-{number:02}.json", json.dumps(record))


def summary(shapes: list[dict], without: str | None = None) -> dict:
    races = [
        [each for each in shape["backends"] if each.get("measured") and each["backend"] != without]
        for shape in shapes
    ]
    cells = [each for race in races for each in race]
    errors = [abs(each["predicted"] / each["measured"] - 1) for each in cells]
    memory = [abs(each["predicted_bytes"] / each["measured_bytes"] - 1) for each in cells]
    over_fastest = [
        race[0]["measured"] / min(each["measured"] for each in race if each["status"] == "ok")
        for race in races
    ]
    return {
        "shapes": len(races),
        "predictions": len(cells),
        "median_error": median(errors),
        "largest_error": max(errors),
        "within_interval": sum(each["low"] <= each["measured"] <= each["high"] for each in cells),
        "missed_target": sum(each["status"] != "ok" for each in cells),
        "median_memory_error": median(memory),
        "largest_memory_error": max(memory),
        "chosen_within_10_percent": sum(ratio <= CLOSE for ratio in over_fastest),
        "chosen_over_fastest": over_fastest,
    }


def report(folder: Path) -> dict:
    runs = read_runs(folder / "calibration")
    shapes = [json.loads(path.read_text()) for path in sorted(folder.glob("shape-*.json"))]
    return {
        "machine": asdict(runs[0].machine),
        "versions": {name: v for info in runs[0].backends for name, v in info.versions.items()},
        "calibration_seconds": json.loads((folder / "calibration-seconds.json").read_text()),
        "calibration_values": max(run.settings.rows[-1] * run.data.dims for run in runs),
        "all": summary(shapes),
        "without_engine": summary(shapes, without="numpy"),
        "shapes": shapes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["calibrate", "measure", "report"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("numbers", type=int, nargs="*", help="which shapes; by default all")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--overwrite", action="store_true")
    given = parser.parse_args()
    if given.step == "calibrate":
        calibrate(given.folder)
    elif given.step == "measure":
        for number in given.numbers or range(len(SHAPES)):
            measure(given.folder, number)
    else:
        refuse_existing(given.out, overwrite=given.overwrite)
        found = report(given.folder)
        print(json.dumps({key: found[key] for key in ("all", "without_engine")}, indent=1))
        if given.out:
            write_text(given.out, json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main()
