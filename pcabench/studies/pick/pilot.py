"""Try each backend's settings on a sample, for what the data decides: quality and iterations."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from pcabench.backends.protocol import Backend, may_use_gpu
from pcabench.backends.registry import get_backend
from pcabench.data.dataset import Dataset
from pcabench.errors import InputError, UnsupportedError
from pcabench.measure.records import Cell, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.studies.pick.evidence import Observation, StageOutcome, observe
from pcabench.studies.pick.model import Costs, Model
from pcabench.studies.pick.records import Question
from pcabench.studies.pick.runner import RouteRunner, problem_of

# By its predicted seconds on the sample, a pass is run again for the clock, or not run at all.
_TIMED_SECONDS, _SPARED_SECONDS, _FAR_BEHIND = 1.0, 5.0, 5.0


def piloted(
    models: Sequence[Model],
    question: Question,
    sample: Dataset,
    settings: RunSettings,
    here: bool,
    progress: Callable[[str], None],
) -> tuple[list[Model], list[str]]:
    """The models with what the sample showed, and notes. `here` means they are of this machine."""
    pilot, found = _Pilot(question, sample, settings, here), {model: model for model in models}
    before: dict[Model, tuple[Costs, float]] = {}
    for model in models:
        with suppress(UnsupportedError):  # the ranking says why
            before[model] = model.costs(question.shape), model.seconds(pilot.shape)
    quickest = min((seconds for _, seconds in before.values()), default=0)
    untried, hardest = [], 0.0
    for model, (costs, seconds) in before.items():
        progress(f"Trying {model.evidence.backend.name} on {pilot.shape.rows:,} of the rows")
        spared = here and seconds > max(_SPARED_SECONDS, _FAR_BEHIND * quickest)
        if spared or not (after := pilot.tried(model, timed=here and seconds < _TIMED_SECONDS)):
            untried.append(model)
            continue
        found[model] = after
        if costs.train and costs.iterations:
            ratio = after.iterations(costs.train, question.shape).value / costs.iterations
            hardest = max(hardest, ratio)
    if not untried:
        return list(found.values()), pilot.failures
    names = ", ".join(dict.fromkeys(model.evidence.backend.name for model in untried))
    note = f"Not tried on your rows, where their quality is therefore unknown: {names}."
    if hardest:  # or hard data would favour whoever was spared it
        found |= {model: Model(model.evidence, hardness=hardest) for model in untried}
        note += f" Their iterations are taken as {hardest:.2g} times those that were measured."
    return list(found.values()), [*pilot.failures, note]


class _Pilot:
    def __init__(
        self, question: Question, sample: Dataset, settings: RunSettings, here: bool
    ) -> None:
        self._asked, self._settings, self._here = question.shape, settings, here
        sample = sample if question.shape.classes else Dataset(sample.X)
        classes = 0 if sample.classes is None else len(sample.classes)
        self.shape = replace(question.shape, rows=len(sample.X), classes=classes)
        self._scorer, self.failures = Scorer(problem_of(sample, question.C)), list[str]()

    def tried(self, model: Model, *, timed: bool) -> Model | None:
        """None if it cannot run here. After a miss, the next best settings get their turn."""
        backend = self._runnable(model.evidence.backend.name)
        if backend is None or model.evidence.reducer != "pca":
            return None
        done = set()
        with RouteRunner(backend.name, self._scorer, self._settings) as runner:
            while (routes := _solvers(costs := model.costs(self._asked))) not in done:
                done.add(routes)
                cell = runner.follow(
                    self.shape, costs.reduce, costs.train, int(timed), tighten=True
                )
                if cell.decomposition is None and not self._here:
                    return None
                model = Model(model.evidence.with_pilot(self._observed(backend, cell, costs)))
        return model

    def _runnable(self, name: str) -> Backend | None:
        if self._here:
            return get_backend(name)
        try:
            backend = get_backend(get_backend(name).stand_in or name)
        except InputError:  # a plug-in of the other machine
            return None
        return None if may_use_gpu(backend) or backend.why_missing() else backend

    def _observed(self, backend: Backend, cell: Cell, costs: Costs) -> Observation:
        """Under the routes that were asked for, which name the measured machine's threads."""
        seen = observe(backend, cell, self.shape, 0, self._settings.threads)
        if cell.decomposition is None:
            self.failures.append(
                f"On the sample, {backend.name} ended as {cell.status}: {cell.detail}"
            )
        if self._here and not seen.seconds:  # so long a first call is as good as a warm one
            seen = replace(seen, seconds=cell.first_call)
        met, train = cell.decomposition is not None and cell.decomposition.met, None
        if seen.train and costs.train:
            train = replace(seen.train, route=replace(costs.train, level=seen.train.route.level))
        return replace(seen, reduce=StageOutcome(costs.reduce, met), train=train)


def _solvers(costs: Costs) -> tuple[object, object]:
    return costs.reduce, costs.train and costs.train.solver
