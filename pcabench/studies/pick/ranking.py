"""Rank the backends on one question, and find where the GPU overtakes the CPU."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from pcabench.errors import UnsupportedError
from pcabench.runtime.budget import readable_size
from pcabench.studies.pick.forecast import forecast
from pcabench.studies.pick.model import Model
from pcabench.studies.pick.records import Crossover, Excluded, Prediction, Question

_FEWEST_ROWS, _MOST_ROWS = 1_000, 100_000_000
_STEPS = 21


def rank(models: Sequence[Model], question: Question) -> tuple[list[Prediction], list[Excluded]]:
    ranking, excluded = [], []
    for model in models:
        try:
            found = forecast(model, question)
        except UnsupportedError as error:
            excluded.append(Excluded(model.evidence.backend.name, str(error).rstrip(".")))
            continue
        if not found.met_target:
            excluded.append(Excluded(found.backend, "it missed the quality target", found))
        elif not found.fits:
            needs = f"it would need about {readable_size(found.peak_bytes)} of memory"
            if found.device_peak_bytes:
                needs += f" and {readable_size(found.device_peak_bytes)} on the card"
            excluded.append(Excluded(found.backend, f"{needs}, which does not fit", found))
        else:
            ranking.append(found)
    return sorted(ranking, key=lambda found: found.seconds), excluded


def crossover(models: Sequence[Model], question: Question) -> Crossover | None:
    """The rows at which the GPU first gets ahead, with all else as asked."""

    @cache
    def leaders(rows: float) -> tuple[Prediction, Prediction] | None:
        growth, read = rows / question.shape.rows, question.read_seconds
        shape = replace(question.shape, rows=round(rows))
        asked = replace(question, shape=shape, read_seconds=read and read * growth)
        best = {found.device: found for found in reversed(rank(models, asked)[0])}
        return (best["gpu"], best["cpu"]) if len(best) == 2 else None

    def ahead(rows: float) -> bool:
        return (pair := leaders(rows)) is not None and pair[0].seconds < pair[1].seconds

    def change(fewer: float, more: float) -> int:
        while more > 1.02 * fewer:
            middle = math.sqrt(fewer * more)
            fewer, more = (middle, more) if ahead(middle) == ahead(fewer) else (fewer, middle)
        return round(float(f"{more:.2g}"))

    if len({m.evidence.info.device for m in models if m.evidence.observations}) < 2:
        return None
    fewest = max(_FEWEST_ROWS, question.shape.components, question.shape.classes)
    grid = np.geomspace(fewest, max(_MOST_ROWS, question.shape.rows), _STEPS).tolist()
    if not (sizes := [rows for rows in grid if leaders(rows)]):
        return None
    changes = [change(a, b) for a, b in pairwise(sizes) if ahead(a) != ahead(b)]
    turns = iter([round(sizes[0]), *changes] if ahead(sizes[0]) else changes)
    first, again = next(turns, None), next(turns, None)
    gpu, cpu = next(filter(None, map(leaders, (first or sizes[-1], *sizes))))
    extrapolated = gpu.extrapolated or cpu.extrapolated
    return Crossover(
        first, again, round(sizes[0]), round(sizes[-1]), gpu.backend, cpu.backend, extrapolated
    )
