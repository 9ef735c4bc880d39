"""A method's hyperparameters, and the coordinate search that chooses them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

type Params = dict[str, Any]


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    values: tuple[Any, ...]
    """In order, so that neighbours behave alike."""
    first: tuple[int, ...]
    """The positions that are always tried. The first of them is the default."""


def defaults(settings: Sequence[Hyperparameter]) -> Params:
    return {setting.name: setting.values[setting.first[0]] for setting in settings}


def coordinate_search(
    settings: Sequence[Hyperparameter], score: Callable[[Params], float]
) -> Params:
    """Vary one hyperparameter at a time until no neighbour scores higher. Ties keep the earlier."""
    seen: dict[tuple[Any, ...], float] = {}

    def remembered(chosen: Params) -> float:
        if (key := tuple(chosen.values())) not in seen:
            seen[key] = score(chosen)
        return seen[key]

    def best_of(held: Params, setting: Hyperparameter, positions: Sequence[int]) -> Params:
        inside = [at for at in positions if 0 <= at < len(setting.values)]
        return max(
            [held, *({**held, setting.name: setting.values[at]} for at in inside)], key=remembered
        )

    best, before = defaults(settings), None
    remembered(best)
    while best != before:
        opening, before = before is None, best
        for setting in settings:
            if opening:
                best = best_of(best, setting, setting.first)
            at = setting.values.index(best[setting.name])
            best = best_of(best, setting, (at - 1, at + 1))
    return best
