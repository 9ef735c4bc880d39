"""Fine-tuning and distillation after the classical methods, then all on augmented texts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pcabench.errors import InputError, UnsupportedError
from pcabench.methods.finetuning import hardware
from pcabench.methods.finetuning.augmentation import Augmentation
from pcabench.studies.alternatives.augmenter import Augmented, Augmenter
from pcabench.studies.alternatives.experiment import Experiment
from pcabench.studies.alternatives.model_cache import ModelCache
from pcabench.studies.alternatives.networks import Trainer, TrainingRecord, folder_name
from pcabench.studies.alternatives.neural_plan import NeuralPlan
from pcabench.studies.alternatives.plan import TEXTS, VECTORS, Plan
from pcabench.studies.alternatives.records import Forecast, MethodResult
from pcabench.studies.alternatives.runner import attempted, failed
from pcabench.studies.alternatives.scorers import ClassificationScorer, Validated


class NeuralExperiment:
    """It adds its points to those of `plain`, the experiment on the rows as they are."""

    def __init__(
        self, plain: Experiment, neural: NeuralPlan, seed: int, say: Callable[[str], None]
    ) -> None:
        self._plain, self._neural, self._seed, self._say = plain, neural, seed, say
        self._cache = ModelCache(neural.folder, plain.rows, seed)
        self._augmenter = Augmenter(plain.rows, self._cache, seed)
        self._augmentations = list(
            dict.fromkeys(how for mix in neural.mixes.values() for how in mix)
        )

    def _folder(self, name: str, mix: str | None) -> str:
        """Where a model is kept. A student depends on its teacher too."""
        copies = [self._augmenter.name(how) for how in self._neural.mixes.get(mix or "", ())]
        teacher = self._neural.teacher
        before = copies if teacher in (name, None) else [self._folder(str(teacher), mix)]
        return folder_name(self._cache, self._neural.models[name], bool(mix), *before)

    def _pending(self, name: str) -> MethodResult:
        kind = "fine-tuned" if name == self._neural.teacher else "distilled"
        return MethodResult(name, TEXTS, "none", None, kind, "interrupted")

    def forecast(self) -> Forecast:
        """Every model is tried here, so a wrong one stops the comparison at its start."""
        seconds, stored = dict[str, float](), list[str]()
        for how in self._augmentations:
            if self._augmenter.stored(how):
                stored.append(how.name)
            else:
                self._say(f"Trying {how.name}")
                seconds[how.name] = self._augmenter.estimate(how)
        models, rows, estimate = self._neural.models, len(self._plain.rows.final[0]), None
        for mix, augmentations in [(None, ()), *self._neural.mixes.items()]:
            for name, model in models.items():
                if self._cache.find(self._folder(name, mix), TrainingRecord):
                    stored.append(_joined(name, mix))
                    continue
                if estimate is None:
                    self._say("Trying a few steps of training")
                    trainer = Trainer(self._plain.rows, self._cache, self._seed)
                    estimate = trainer.estimator(list(models.values()))
                augmented = round(rows * (1 + sum(how.amount for how in augmentations)))
                seconds[_joined(name, mix)] = estimate(model, augmented)
        return Forecast(seconds, tuple(stored), hardware.described())

    def run(self, plan: Plan, timeout: float | None, tell: Callable[[Forecast], None]) -> None:
        plain = self._plain
        usual = plain.expected(plan)
        added = [*map(self._pending, self._neural.models)]
        added += [point for mix in self._neural.mixes for point in self._expected(plan, mix)]
        if taken := {point.name for point in usual} & {point.name for point in added}:
            raise InputError(f"A pipeline cannot be called {min(taken)!r} here.")
        plain.points |= {point.name: point for point in (*usual, *added)}

        forecast = self.forecast()
        if self._neural.folder is not None:
            self._neural.folder.mkdir(parents=True, exist_ok=True)
        tell(forecast)
        plain.notes.append(
            "Every method trains on the same rows, without the validation rows. Networks train "
            f"on {forecast.device}, and classify in float32."
        )
        if forecast.stored:
            kept = "; ".join(forecast.stored)
            plain.notes.append(f"Kept from an earlier run, with the times taken then: {kept}.")

        plain.run(plan, timeout)
        self._train(plain, None, timeout)
        for mix in self._neural.mixes:
            self._augmented(plan, mix, timeout)

    def _expected(self, plan: Plan, mix: str) -> list[MethodResult]:
        points = [*self._plain.expected(plan), *map(self._pending, self._neural.models)]
        return [_on_copies(p, mix, 0) for p in points if p.features not in ("none", VECTORS)]

    def _copies(self, how: Augmentation) -> Augmented:
        made = self._augmenter.made(how, lambda text: self._say(f"{how.kind}: {text}"))
        dropped = ", ".join(f"{count:,} {why}" for why, count in made.copies.dropped.items())
        note = f"{how.name} gave {len(made.copies.texts):,} copies of training rows"
        note += f"; dropped: {dropped}." if dropped else "."
        self._plain.notes += [note] * (note not in self._plain.notes)
        return made

    def _augmented(self, plan: Plan, mix: str, timeout: float | None) -> None:
        plain = self._plain
        try:
            made = [self._copies(how) for how in self._neural.mixes[mix]]
            if not any(part.copies.texts for part in made):
                raise UnsupportedError("No copy was fit to keep.")
        except Exception as error:
            plain.points |= {p.name: failed(p, error) for p in self._expected(plan, mix)}
            return
        augmented = plain.augmented(self._augmenter.rows_with(made))
        seconds = sum(part.seconds for part in made)
        try:
            augmented.run(plan, timeout)
            self._train(augmented, mix, timeout)
        finally:  # after an interrupt too
            for name, point in augmented.points.items():
                if not point.is_baseline:
                    # Copies move the mean size of sparse rows a little, which must win no pick.
                    size = point.bytes and (plain.points.get(name, point).bytes or point.bytes)
                    own = _on_copies(replace(point, bytes=size), mix, seconds)
                    plain.points[own.name] = own
                    if name in augmented.validated:
                        plain.validated[_joined(name, mix)] = augmented.validated[name]

    def _train(self, experiment: Experiment, mix: str | None, timeout: float | None) -> None:
        trainer = Trainer(experiment.rows, self._cache, self._seed)
        for name in self._neural.models:
            work = partial(self._measured, trainer, experiment, name, mix)
            experiment.keep(*attempted(self._pending(name), work, timeout))

    def _measured(
        self, trainer: Trainer, experiment: Experiment, name: str, mix: str | None
    ) -> tuple[MethodResult, Validated]:
        teacher = (
            None if name == self._neural.teacher else experiment.points[str(self._neural.teacher)]
        )
        if teacher is not None and teacher.status != "ok":
            raise UnsupportedError("Its teacher did not finish.")
        folder, how, title = self._folder(name, mix), self._neural.models[name], _joined(name, mix)
        outcome = trainer.outcome(folder, how, lambda text: self._say(f"{title}: {text}"))
        assert isinstance(experiment.scorer, ClassificationScorer)
        found = experiment.scorer.of_predictions(np.array(outcome.validation), outcome.settings)
        scores: dict[str, Any] = {
            **found.columns,
            **experiment.scorer.on_test(np.array(outcome.test)),
        }
        before = teacher.train_seconds if teacher else None
        train = outcome.train_seconds + (before or 0)
        point = replace(
            self._pending(name),
            status="ok",
            detail=f"It cut {outcome.cut_texts:,} training texts short." * bool(outcome.cut_texts),
            settings=outcome.settings,
            seconds=train + outcome.predict_seconds,
            train_seconds=train,
            teacher_seconds=before,
            classifier_seconds=outcome.train_seconds,
            inference_seconds=outcome.predict_seconds / len(outcome.test),
            model_bytes=outcome.model_bytes,
            saved=folder if self._cache.folder else None,
        )
        return replace(point, **scores), found


def _joined(name: str, mix: str | None) -> str:
    return f"{name} + {mix}" if mix else name


def _on_copies(point: MethodResult, mix: str, seconds: float) -> MethodResult:
    """Each point pays in full for the copies, although they were made once."""
    point = replace(point, name=_joined(point.name, mix), augmentation=mix)
    if point.seconds is None:
        return point
    totals = point.seconds + seconds, (point.train_seconds or 0) + seconds
    return replace(point, augment_seconds=seconds, seconds=totals[0], train_seconds=totals[1])
