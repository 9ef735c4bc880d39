"""How often a default sweep hands over a model that loses more than its tolerance on fresh rows.

python -m bench.scripts.verdict_evidence [--trials 100] [--follow-up 10]

Labels are drawn from a known logistic model, so a model's score on fresh rows is an expectation
over the true class probabilities, and has no label noise. In the first `--follow-up` trials, an
undecided sweep is repeated with the further rows that it asked for.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import numpy as np
from scipy.special import softmax
from sklearn.pipeline import make_pipeline

import pcabench
from pcabench.data.dataset import Dataset
from pcabench.data.splits import make_splits
from pcabench.runtime.arrays import HostArray

FRESH_ROWS = 40_000
MOST_FOLLOW_UP_ROWS = 150_000


@dataclass(frozen=True)
class World:
    rows: int
    dims: int
    classes: int
    decay: float
    """The variance of axis j is j^-decay."""
    signal: Literal["fading", "leading", "even", "hidden"]
    """Where the labels depend on the axes. "hidden" is "leading" and, just enough to cost a little
    over a point, the weakest axis: then every count is wrong by a hair."""
    bias: float = 0.0
    """Added to the first class's logit."""

    def __str__(self) -> str:
        classes = f"{self.classes}{', imbalanced' * bool(self.bias)}"
        return f"{self.rows:,} x {self.dims} | {classes} | {self.decay:g} | {self.signal}"

    def weights(self, rng: np.random.Generator) -> HostArray:
        axis = np.arange(self.dims)
        size = {"fading": np.exp(-3 * axis / self.dims), "even": np.ones(self.dims)}.get(
            self.signal, np.where(axis < 4, 1.0, 0.0)
        )
        size[-1] += 0.45 * (self.signal == "hidden")
        directions = rng.standard_normal((self.dims, self.classes))
        directions -= directions.mean(axis=1, keepdims=True)
        directions /= directions.std(axis=1, keepdims=True)
        return directions * size[:, None] * np.log2(self.classes + 1) / np.linalg.norm(size)

    def draw(
        self, rows: int, weights: HostArray, rng: np.random.Generator
    ) -> tuple[HostArray, HostArray]:
        """Vectors, and their class probabilities."""
        latent = rng.standard_normal((rows, self.dims), np.float32)
        logits = latent @ weights + self.bias * (np.arange(self.classes) == 0)
        deviations = np.arange(1, self.dims + 1, dtype=np.float32) ** (-self.decay / 2)
        return latent * deviations, softmax(logits, axis=1)


WORLDS = (
    World(300, 24, 2, 1, "fading"),
    World(1_500, 24, 2, 1, "fading"),
    World(1_500, 24, 2, 1, "hidden"),
    World(1_500, 48, 2, 2, "leading"),
    World(1_500, 32, 5, 0.3, "fading"),
    World(1_500, 32, 3, 1, "even"),
    World(1_500, 256, 3, 1, "fading"),
    World(6_000, 32, 2, 1, "fading", bias=3),
    World(6_000, 32, 2, 1, "hidden", bias=3),
    World(6_000, 48, 3, 1, "hidden"),
    World(6_000, 48, 20, 1, "fading"),
    World(30_000, 32, 2, 2, "fading"),
    World(30_000, 32, 2, 1, "hidden"),
)


def expected_score(model: Any, X: HostArray, chances: HostArray, metric: str) -> float:
    said, classes = model.predict(X), chances.shape[1]
    right = np.bincount(said, chances[np.arange(len(said)), said], classes)
    if metric == "accuracy":
        return float(right.sum() / len(said))
    return float(np.mean(2 * right / (chances.sum(axis=0) + np.bincount(said, minlength=classes))))


def trial(world: World, seed: int, follow_up: bool = False) -> dict[str, Any]:
    rng = np.random.default_rng([seed, world.rows, world.dims, world.classes])
    weights = world.weights(rng)

    def labelled(rows: int) -> Dataset:
        X, chances = world.draw(rows, weights, rng)
        return Dataset(X, rng.multinomial(1, chances).argmax(axis=1))

    data, fresh = labelled(world.rows), world.draw(FRESH_ROWS, weights, rng)
    found = pcabench.sweep(data)
    record, training = found.record, make_splits(data, 0).training

    def score_at(k: int) -> float:
        model = make_pipeline(pcabench.PCA(k), pcabench.LogisticRegression(C=record.row(k).C))
        return expected_score(model.fit(data.X[training], data.y[training]), *fresh, record.metric)

    least = score_at(world.dims) - record.tolerance
    outcome = {
        "verdict": found.verdict,
        "saved fails": expected_score(found.model, *fresh, record.metric) < least,
        "estimate fails": score_at(found.k) < least,
        "saved width": found.k_saved / world.dims,
        "estimate width": found.k / world.dims,
    }
    if follow_up and 0 < (record.more_rows or 0) < MOST_FOLLOW_UP_ROWS:
        again = pcabench.sweep(labelled(world.rows + record.more_rows))
        outcome["settled"] = again.verdict != "undecided"
    return outcome


def table_row(name: str, trials: list[dict[str, Any]]) -> str:
    verdicts = Counter(one["verdict"] for one in trials)
    cells = [name, *(str(verdicts[verdict]) for verdict in ("reduce", "undecided", "keep"))]
    for model in ("saved", "estimate"):
        cells.append(str(sum(one[f"{model} fails"] for one in trials)))
        cells.append(f"{fmean(one[f'{model} width'] for one in trials):.0%}")
    if settled := [one["settled"] for one in trials if "settled" in one]:
        cells.append(f"{sum(settled)} of {len(settled)} settled")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--follow-up", type=int, default=10)
    options, every = parser.parse_args(), []
    print("| Rows | Classes | Decay | Signal | reduce | undecided | keep | ", end="")
    print("Saved: fails | width | Estimate: fails | width |")
    for world in WORLDS:
        trials = [trial(world, seed, seed < options.follow_up) for seed in range(options.trials)]
        print(table_row(str(world), trials), flush=True)
        every += trials
    print(table_row("All | | |", every))


if __name__ == "__main__":
    main()
