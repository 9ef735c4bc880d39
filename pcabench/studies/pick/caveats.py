"""What a prediction took for granted, and what its measurements cannot tell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pcabench.measure.records import Run
from pcabench.runtime.budget import readable_size
from pcabench.studies.pick.evidence import Evidence
from pcabench.studies.pick.records import Prediction, Question
from pcabench.studies.pick.sample import Opened
from pcabench.studies.run.summary import drifts

_UNSTEADY = 1.5
_SIZES = {"rows": "row count", "dims": "width", "components": "k", "classes": "class count"}


def on_calibration(runs: Sequence[Run]) -> Iterator[str]:
    together = replace(runs[0], cells=tuple(cell for run in runs for cell in run.cells))
    if (spread := math.exp(min(drifts(together)))) > _UNSTEADY:
        yield (
            f"The machine's own speed varied by {spread:.1f}x during the calibration. "
            "Use --recalibrate when it is idle."
        )


def on_results(known: Sequence[Evidence]) -> Iterator[str]:
    sparse: dict[str, list[str]] = {}
    for each in known:
        seen = {s: {getattr(o.shape, s) for o in each.observations} - {0} for s in _SIZES}
        single = [f"one {_SIZES[s]} ({min(v):,})" for s, v in seen.items() if len(v) == 1]
        if single:
            sparse.setdefault(", ".join(single), []).append(each.backend.name)
    for only, names in sparse.items():
        yield (
            f"The results for {', '.join(dict.fromkeys(names))} have only {only}, and cannot show "
            "how the time changes from there. Operation counts stand in, with wider intervals."
        )
    if streamed := [each.backend.name for each in known if each.on_disk]:
        yield f"The results for {', '.join(streamed)} include reading from that machine's disk."
    if any(each.reducer == "svd" for each in known):
        yield "These results time truncated SVD and no PCA, so the answer is for truncated SVD."


def on_failures(known: Sequence[Evidence]) -> Iterator[str]:
    for each in known:
        if each.observations and each.trouble:
            name, failure = each.backend.name, each.trouble.rstrip(".")
            yield f"{name} is predicted from the configurations that ran. One ended as {failure}."


def about_data(
    question: Question, runs: Sequence[Run], opened: Opened | None, ranking: Sequence[Prediction]
) -> str:
    shape = question.shape
    if opened is not None:
        count = len(opened.sample.X)
        rows = "all the rows" if count == shape.rows else f"a sample of {count:,} rows"
        what = f"Iterations at C={question.C:g} and quality are" if shape.classes else "Quality is"
        return f"{what} as a pilot found on {rows}."
    names = {"synthetic embeddings" if run.data.synthetic else run.data.name for run in runs}
    like = f"Your data behaves like the measured data ({', '.join(sorted(names))})"
    if not shape.classes:
        return f"{like}."
    penalties = " or ".join(sorted({f"{run.settings.C:g}" for run in runs if run.settings.C}))
    counts = ", ".join(f"{each.iterations} for {each.backend}" for each in ranking)
    return (
        f"{like} at C={penalties}, with {shape.classes:,} classes. "
        + f"Training then takes about these iterations: {counts}. " * bool(counts)
        + "Give the data to have them counted."
    )


def about_reading(question: Question, opened: Opened | None, ranking: Sequence[Prediction]) -> str:
    if opened is not None and question.read_seconds is not None:
        speed = readable_size(opened.data.X.nbytes / question.read_seconds)
        return f"The rows stay on disk, which gives {speed} a second, as a short read here did."
    if any(each.streamed for each in ranking):
        return (
            f"The rows take {readable_size(question.shape.bytes)}. No disk was measured, so "
            "reading streamed rows from one is not counted. Give the file to count it."
        )
    return "The rows are already in memory."
