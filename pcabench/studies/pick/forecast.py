"""From a model's costs to a prediction: where the rows live, and what is paid how often."""

import math
from dataclasses import dataclass, replace

from pcabench.runtime.budget import KEPT_SHARE
from pcabench.studies.pick.code import python_for
from pcabench.studies.pick.curve import Range, total
from pcabench.studies.pick.model import Costs, Model
from pcabench.studies.pick.records import Prediction, Question

_USABLE_SHARE = 0.8
# With this many rows, a backend that streams holds all the blocks that it ever will.
_BLOCKS_ROWS = 32_768
_LABEL_BYTES = 16


@dataclass(frozen=True)
class _Placement:
    rereads: bool
    """Each pass reads the rows from disk."""
    reuploads: bool
    """Each pass sends them to the card."""
    keeps_scores: bool
    host_bytes: float
    device_bytes: float | None
    fits: bool


def forecast(model: Model, question: Question) -> Prediction:
    """Raises UnsupportedError, with the reason, where nothing can be said."""
    evidence, shape, costs = model.evidence, question.shape, model.costs(question.shape)
    backend, place = evidence.backend, _placement(model, question, costs)
    stages, beyond = _stages(model, question, costs, place), list(costs.beyond)
    if shape.classes and not place.keeps_scores:
        beyond.append("training that reads the rows on each iteration, which was not measured")
    if place.reuploads:
        beyond.append("rows that the card has no room for, which were not measured")

    again = {"read": place.rereads, "upload": place.reuploads}
    further = total(*(seconds for stage, seconds in stages.items() if again.get(stage, True)))
    ranked = warm = total(*stages.values())
    if question.fits is not None:
        ranked = total(model.startup, warm, further.times(question.fits - 1))
    reduce = costs.reduce.choice(backend, shape.problem(evidence.reducer))
    train = costs.train.choice(backend, shape.problem("logistic")) if costs.train else None
    assert reduce is not None
    streamed = place.rereads or place.reuploads
    return Prediction(
        backend.name,
        evidence.info.summary,
        evidence.hardware,
        evidence.info.device,
        *ranked,
        stages={stage: seconds.value for stage, seconds in stages.items()},
        first_fit_seconds=model.startup.value + warm.value,
        further_fit_seconds=further.value,
        peak_bytes=round(place.host_bytes),
        device_peak_bytes=None if place.device_bytes is None else round(place.device_bytes),
        fits=place.fits,
        streamed=streamed,
        met_target=costs.met,
        extrapolated=bool(beyond),
        beyond=tuple(beyond),
        decomposition=reduce,
        classifier=train,
        iterations=None if costs.iterations is None else round(costs.iterations),
        python=python_for(
            backend, evidence.reducer, question, reduce, train, streamed, place.keeps_scores
        ),
    )


def _placement(model: Model, question: Question, costs: Costs) -> _Placement:
    evidence, shape = model.evidence, question.shape
    room = _USABLE_SHARE * evidence.memory_bytes if question.room is None else question.room
    card = _USABLE_SHARE * float(evidence.info.facts.get("gpu_memory", math.inf))
    host, device = costs.host_bytes, costs.device_bytes
    streams = evidence.backend.streams and shape.rows >= shape.dims  # wide data must be resident
    on_disk = streams and (question.read_seconds is not None or shape.bytes + host > room)
    reuploads = streams and device is not None and device > card
    rereads = on_disk and (device is None or reuploads)
    keeps_scores = shape.score_bytes <= KEPT_SHARE * (room if device is None else card)
    keeps_scores = keeps_scores or not (rereads or reuploads)
    if rereads or reuploads:
        blocks = model.costs(replace(shape, rows=min(shape.rows, _BLOCKS_ROWS)))
        scores = shape.score_bytes * keeps_scores
        device = None if device is None else (blocks.device_bytes or 0) + scores
        host = blocks.host_bytes + _LABEL_BYTES * shape.rows * bool(shape.classes)
        host += scores * (device is None or not shape.classes)
    host += shape.bytes * (not on_disk)
    fits = host <= room and (device or 0) <= card
    return _Placement(rereads, reuploads, keeps_scores, host, device, fits)


def _stages(model: Model, question: Question, costs: Costs, place: _Placement) -> dict[str, Range]:
    shape, stages = question.shape, dict(costs.stages)
    passes = 2.0  # to fit, and to project
    if shape.classes and not place.keeps_scores:  # each iteration maps the rows to logits and back
        passes += costs.iterations or 0
        logits = model.costs(replace(shape, components=min(shape.classes, shape.dims), classes=0))
        seconds = stages["train"].value + 2 * passes * logits.stages["transform"].value
        stages["train"] = Range(seconds, seconds / 2, seconds * 2)
        del stages["transform"]
    if place.rereads:
        stages["fit"] = model.streamed_fit(costs.reduce, shape)
    if place.reuploads:
        stages["upload"] = stages["upload"].times(passes)
    if question.read_seconds is None or model.evidence.on_disk:
        return stages
    if not place.rereads:
        return {"read": Range(1, 0.5, 2).times(question.read_seconds), **stages}
    # Reading ahead adds nothing if it hides behind the computing, and at worst all of its time.
    read, compute = passes * question.read_seconds, total(*stages.values()).value
    added = Range(math.hypot(read, compute) - compute, max(read / 2 - compute, 0), 2 * read)
    return {"read": added, **stages}
