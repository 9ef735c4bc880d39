"""Why the network answers as it does: SHAP values, LIME and partial dependence."""

from functools import partial
from typing import Any

import numpy as np

from pcabench.errors import UnavailableError
from pcabench.methods import views
from pcabench.runtime.arrays import HostArray
from pcabench.studies.inspect.models import LinearClassifier, NetworkClassifier
from pcabench.studies.inspect.records import Attribution, Dependence, Explained, Lime, Shap
from pcabench.studies.inspect.space import Space, floats, top_indices

_SHAP_ROWS = 100
_BACKGROUND = 32
# SHAP's cost grows with the square of the components, so the least used ones act as one.
_MOST_SHAP_COMPONENTS = 96
_SWITCHES_A_ROW = 400
_DEPENDENCE_ROWS = 500
_DEPENDENCE_COMPONENTS = 4
_DEPENDENCE_CLASSES = 3


def _by_component(positions: HostArray, values: HostArray) -> dict[str, float]:
    return {str(at + 1): float(value) for at, value in zip(positions, values, strict=True)}


class Explainer:
    """Notes in `missing` each library that is not installed."""

    def __init__(
        self, space: Space, network: NetworkClassifier, reliance: HostArray, missing: dict[str, str]
    ) -> None:
        self._space, self._network, self._missing = space, network, missing
        self._ranked = top_indices(reliance, _MOST_SHAP_COMPONENTS)
        self._followed = np.sort(self._ranked)
        self._shares = network.probabilities(space.points)
        self._answers = self._shares.argmax(axis=1)

    def shap(self) -> Shap | None:
        rows = self._space.some(self._space.held_out, _SHAP_ROWS)
        try:
            found = [self._shap(row, _BACKGROUND) for row in rows]
        except UnavailableError as error:
            self._missing["SHAP"] = str(error)
            return None
        sizes = np.abs([[*one.values.values(), one.others] for one in found]).mean(axis=0)
        background = min(_BACKGROUND, len(self._space.training))
        return Shap(
            len(rows), background, _by_component(self._followed, sizes[:-1]), float(sizes[-1])
        )

    def _shap(self, row: int, background: int) -> Attribution:
        """The last column that SHAP sees names the row whose other components are used."""
        space, followed, answer = self._space, self._followed, self._answers[row]
        rng = np.random.default_rng([space.seed, row])  # so that errors cancel over the rows
        drawn = rng.choice(space.training, min(background, len(space.training)), replace=False)
        table = space.points[[row, *drawn]]
        # shap takes values within 1e-8 of each other as equal, which weak components can be.
        spread = np.sqrt(space.fitted.variances[followed]) / space.unit
        columns = np.column_stack([table[:, followed] / spread, np.arange(len(table))])

        def output(mixed: HostArray) -> HostArray:
            points = table[mixed[:, -1].astype(np.intp)]
            points[:, followed] = mixed[:, :-1] * spread
            return self._network.log_odds(points, answer)

        orders = int(np.clip(_SWITCHES_A_ROW // (2 * columns.shape[1]), 2, 6))
        seed = int(rng.integers(2**32))
        values, base = views.shap_values(output, columns[0], columns[1:], orders, seed)
        total = float(self._network.log_odds(table[:1], answer)[0])
        return Attribution(base, _by_component(followed, values[:-1]), float(values[-1]), total)

    def _lime(self, row: int) -> Lime | None:
        space, output = self._space, partial(self._network.log_odds, answers=self._answers[row])
        try:
            values, fit = views.lime_values(
                output, space.points[row], space.points[space.training], space.seed
            )
        except UnavailableError as error:
            self._missing["LIME"] = str(error)
            return None
        return Lime(floats(values), fit)

    def representative_rows(self) -> dict[int, str]:
        """Held-out rows, each with the reason to look at it."""
        space, held = self._space, self._space.held_out
        assert space.data.codes is not None
        confidence = self._network.log_odds(space.points[held], self._answers[held])
        order = held[top_indices(confidence, len(held))]
        right = space.fold.present[self._answers[order]] == space.data.codes[order]
        picks = {"surest": order[right], "surest mistake": order[~right], "least sure": order[::-1]}
        chosen: dict[int, str] = {}
        for reason, rows in picks.items():
            if len(rows):
                chosen.setdefault(int(rows[0]), reason)
        return chosen

    def explain(self, row: int, reason: Any, linear: LinearClassifier) -> Explained:
        space, answer = self._space, self._answers[row]
        added = linear.contributions(np.array([row]), np.array([answer]))[0]
        base, total = float(linear.base[answer]), float(linear.logits[row, answer])
        return Explained(
            example=space.example(row),
            reason=reason,
            trained_on=row in space.training,
            answer=space.class_name(space.fold.present[answer]),
            probability=float(self._shares[row, answer]),
            linear_answer=space.class_name(space.fold.present[linear.logits[row].argmax()]),
            exact=Attribution(base, _by_component(np.arange(space.k), added), 0.0, total),
            shap=None if "SHAP" in self._missing else self._shap(row, 4 * _BACKGROUND),
            lime=self._lime(row),
        )

    def dependence(self) -> tuple[Dependence, ...]:
        space, found = self._space, []
        rows = space.some(space.held_out, _DEPENDENCE_ROWS)
        for at in self._ranked[:_DEPENDENCE_COMPONENTS]:
            low, high = np.quantile(space.points[space.training, at], [0.01, 0.99])
            grid = np.linspace(low, high, 21)
            points, curves = space.points[rows], np.empty((self._shares.shape[1], len(grid)))
            for step, value in enumerate(grid):
                points[:, at] = value
                curves[:, step] = self._network.probabilities(points).mean(axis=0)
            moving = top_indices(np.ptp(curves, axis=1), _DEPENDENCE_CLASSES)
            named = {space.class_name(space.fold.present[c]): floats(curves[c]) for c in moving}
            found.append(Dependence(int(at) + 1, len(rows), floats(grid * space.unit), named))
        return tuple(found)
