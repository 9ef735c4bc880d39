"""The figures of docs/finetuning.md: `pcabench alternatives` on PhraseBank, over three seeds.

    python -m bench.scripts.finetuning_evidence Sentences_50Agree.txt FOLDER [--out FILE]

Races that FOLDER holds already are not run again, so it can be stopped and started at will.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEACHER, STUDENT = "fine-tuned all-MiniLM-L6-v2", "distilled to 2 layers"
WORDS = ("--augment", "substitution:amount=0.2", "--augment", "insertion:amount=0.2")
RACES = {
    "networks": ["--fine-tune", ENCODER, "--distil", "2"],
    "words": ["--using", "tfidf", "--using", ENCODER, *WORDS],
    "translation": ["--using", "tfidf", "--augment", "back-translation:amount=0.05"],
}
SEEDS = (0, 1, 2)


def race(data, folder, name, seed):
    command = [sys.executable, "-m", "pcabench", "alternatives", data, *RACES[name]]
    command += ["--reducers", "pca", "--bytes", "512", "--seed", str(seed)]
    places = ["--models", folder / "models", "--out", folder / f"{name}-{seed}", "--overwrite"]
    subprocess.run([*command, *places], check=True, stdout=sys.stderr)


def finished(folder, name, seed):
    path = folder / f"{name}-{seed}/alternatives.json"
    record = json.loads(path.read_text()) if path.exists() else {"interrupted": True}
    return None if record["interrupted"] else record


def figures(records):
    """For one seed, by point. A point that several races have counts from the first."""
    points = {}
    for point in (point for record in records for point in record["points"]):
        if point["status"] == "ok" and point["name"] not in points:
            costs = ("train_seconds", "augment_seconds", "inference_seconds", "model_bytes")
            points[point["name"]] = {
                "accuracy": point["test_accuracy"]["value"],
                "macro_f1": point["test_macro_f1"]["value"],
                **{cost: point[cost] for cost in costs if point[cost] is not None},
            }
    for name, own in points.items():
        if " + " in name:
            plain = points[name.partition(" + ")[0]]
            own |= {
                f"{score}_gain": own[score] - plain[score] for score in ("accuracy", "macro_f1")
            }
    teacher, student = points[TEACHER], points[STUDENT]
    student["share_of_teachers_macro_f1"] = student["macro_f1"] / teacher["macro_f1"]
    student["times_teachers_speed"] = teacher["inference_seconds"] / student["inference_seconds"]
    return points


def summary(values):
    """The mean, and half the width of Student's 95% interval for it."""
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    half = stdtrit(len(values) - 1, 0.975) * error
    rounded = [float(f"{value:.5g}") for value in (np.mean(values), half, *values)]
    return {"mean": rounded[0], "half_width": rounded[1], "seeds": rounded[2:]}


def evidence(folder):
    names = [name for name in RACES if all(finished(folder, name, seed) for seed in SEEDS)]
    records = [[finished(folder, name, seed) for name in names] for seed in SEEDS]
    by_seed = [figures(races) for races in records]
    facts = ("data", "hardware", "versions", "training_rows", "validation_rows", "test_rows")
    return {
        **{fact: records[0][0][fact] for fact in facts},
        "races": {name: RACES[name] for name in names},
        "seeds": SEEDS,
        "copies": [
            list(
                dict.fromkeys(note for race in races for note in race["notes"] if " gave " in note)
            )
            for races in records
        ],
        "points": {
            name: {figure: summary([seed[name][figure] for seed in by_seed]) for figure in first}
            for name, first in by_seed[0].items()
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, help="write the figures here too")
    parser.add_argument("--most", type=int, help="run at most this many races now")
    given = parser.parse_args()
    left = [(n, seed) for n in RACES for seed in SEEDS if not finished(given.folder, n, seed)]
    for name, seed in left[: given.most]:
        race(given.data, given.folder, name, seed)
    if not all(finished(given.folder, "networks", seed) for seed in SEEDS):
        return
    found = evidence(given.folder)
    for name, point in found["points"].items():
        shown = (f"{key} {v['mean']:.4g} ± {v['half_width']:.2g}" for key, v in point.items())
        print(f"{name}: {', '.join(shown)}")
    if given.out:
        given.out.write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main()
