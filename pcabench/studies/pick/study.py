"""Answer "which backend?" for a file or a bare shape."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pcabench.backends.registry import backend_names, get_backend
from pcabench.data.dataset import Dataset
from pcabench.data.synthetic import synthetic
from pcabench.errors import InputError, UnavailableError
from pcabench.io.load import load_dense
from pcabench.measure.records import Run, RunSettings
from pcabench.measure.store import Paths, read_runs
from pcabench.runtime.budget import memory_budget, need_memory, spare_bytes
from pcabench.runtime.resources import parse_budget
from pcabench.runtime.threads import cpu_count, own_threads
from pcabench.selection.penalty import fixed_C
from pcabench.studies.pick import asking, caveats
from pcabench.studies.pick.cache import calibration, save_calibration
from pcabench.studies.pick.evidence import gather
from pcabench.studies.pick.model import Model
from pcabench.studies.pick.pilot import piloted
from pcabench.studies.pick.ranking import crossover, rank
from pcabench.studies.pick.records import Excluded, Picked, Question
from pcabench.studies.pick.sample import Opened, open_data
from pcabench.studies.pick.shape import Shape
from pcabench.studies.pick.verify import verified
from pcabench.studies.run.arguments import check_numbers, chosen_backends

_TIMEOUT = 600.0
_REMOTE = "its time depends on the cluster; measure that with pcabench run, and give --results"


def pick(
    data: Any = None,
    labels: Any = None,
    *,
    components: int,
    rows: int | None = None,
    dims: int | None = None,
    classes: int | None = None,
    dtype: str | None = None,
    C: float = 1.0,
    fits: int | None = None,
    backends: Iterable[str] | str | None = None,
    results: Paths | None = None,
    verify: bool = False,
    threads: int | None = None,
    device: int | None = None,
    memory: str | float | None = None,
    recalibrate: bool = False,
    save: str | os.PathLike[str] | None = None,
    vectors: str | Iterable[object] | None = None,
    header: bool | None = None,
    agreement: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Picked:
    """Do what `pcabench pick` does; the arguments are its options.

    `data` is anything that `load` takes. Without it, `rows` and `dims` give the shape.
    """
    check_numbers(threads=threads, device=device)
    asking.check_counts(components=components, rows=rows, dims=dims, fits=fits)
    asking.check_unused(save)
    if (penalty := fixed_C(C)) is None:
        raise InputError("pick needs a number for C. pcabench sweep chooses one.")
    if not (here := results is None):
        why = "is about this machine, and --results about another"
        asking.refuse(why, verify=verify, recalibrate=recalibrate, save=save)
        asking.refuse(why, threads=threads, device=device)
    runs = [] if results is None else read_runs(results)
    known = dict.fromkeys([*backend_names(), *(i.name for run in runs for i in run.backends)])
    names = chosen_backends(backends, list(known))
    with own_threads() as allowed:
        settings = RunSettings.for_workers(min(threads or allowed, cpu_count()), device, _TIMEOUT)

    with memory_budget(memory):
        opened, reading = None, {"vectors": vectors, "header": header, "agreement": agreement}
        if data is None:
            asking.refuse("needs data to go with it", labels=labels, **reading)
            shape = asking.bare_shape(rows, dims, components, classes, dtype)
            if verify:
                need_memory(2 * (shape.bytes + shape.score_bytes), "--verify on synthetic rows")
        else:
            why = "describes a bare shape, and cannot change your data"
            asking.refuse(why, rows=rows, dims=dims, classes=classes)
            opened = open_data(data, labels, dtype, components, **reading)
            shape = asking.shape_of(opened, components)
        room: int | None = spare_bytes() + (opened.held_bytes if opened else 0)

    notes = list(opened.data.notes if opened else ())
    if here:
        measured = [name for name in known if not _is_remote(name)]
        runs, origin = calibration(measured, settings.threads, device, recalibrate, progress)
        models = _models(runs, names)
        notes += [origin, *caveats.on_calibration(runs)]
        if save is not None:
            save_calibration(runs, Path(save))
    else:
        models, room = _models(runs, names), None if memory is None else parse_budget(memory)
        notes += caveats.on_results([model.evidence for model in models])
        if shape.classes and not any(Model(each).trains for each in gather(runs)):
            shape = replace(shape, classes=0)
            notes.append("These results time no training, so this is for the decomposition alone.")

    notes += caveats.on_failures([model.evidence for model in models])
    read_seconds = opened.read_seconds if opened else None
    question = Question(shape, penalty, fits and int(fits), room, read_seconds)
    if opened is not None:
        models, pilot_notes = piloted(models, question, opened.sample, settings, here, progress)
        notes += pilot_notes
    ranking, excluded = rank(models, question)
    if verify and ranking:
        with memory_budget(memory):
            whole = _whole(opened, shape)
            ranking, failed = verified(ranking, models, question, whole, settings, progress)
        excluded = failed + excluded
    return Picked(
        shape,
        penalty if shape.classes else None,
        question.fits,
        tuple(ranking),
        (*excluded, *_unmeasured(names or [*known] * here, models, here)),
        crossover(models, question),
        (
            caveats.about_data(question, runs, opened, ranking),
            caveats.about_reading(question, opened, ranking),
        ),
        tuple(notes),
    )


def _models(runs: list[Run], names: list[str]) -> list[Model]:
    found = gather(runs)
    if not any(each.observations for each in found):
        raise InputError(
            "No backend has a timed decomposition of dense rows in these measurements. "
            "Measure with pcabench run, or with pcabench pick --save."
        )
    return [Model(each) for each in found if not names or each.backend.name in names]


def _unmeasured(names: list[str], models: list[Model], here: bool) -> list[Excluded]:
    measured = {model.evidence.backend.name for model in models}
    return [
        Excluded(name, _REMOTE if here and _is_remote(name) else "nobody measured it")
        for name in names
        if name not in measured
    ]


def _is_remote(name: str) -> bool:
    try:
        return get_backend(name).remote
    except UnavailableError:  # the calibration records why it does not load
        return False


def _whole(opened: Opened | None, shape: Shape) -> Dataset:
    if opened is None:
        return synthetic(shape.rows, shape.dims, shape.classes, shape.dtype)
    cast = shape.dtype if shape.dtype != opened.data.X.dtype.name else None
    return load_dense(replace(opened.data, notes=()), dtype=cast)
