"""After the usual race: fine-tuning and distillation, then all text methods on augmented rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pcabench.errors import InputError, UnsupportedError
from pcabench.methods.finetuning import hardware
from pcabench.methods.finetuning.augmentation import Augmentation
from pcabench.studies.alternatives.copies import Copier, Made
from pcabench.studies.alternatives.costly import Costly
from pcabench.studies.alternatives.judges import ByLabels, Validated
from pcabench.studies.alternatives.lineup import Lineup
from pcabench.studies.alternatives.model_cache import Shelf
from pcabench.studies.alternatives.networks import Outcome, Trainer, folder_name
from pcabench.studies.alternatives.plan import TEXTS, VECTORS, Plan
from pcabench.studies.alternatives.records import Forecast, Point
from pcabench.studies.alternatives.track import attempted, failed


class CostlyLineup:
    """It adds its points to those of `plain`, the lineup on the rows as they are."""

    def __init__(
        self, plain: Lineup, costly: Costly, seed: int, say: Callable[[str], None]
    ) -> None:
        self._plain, self._costly, self._seed, self._say = plain, costly, seed, say
        self._shelf = Shelf(costly.folder, plain.rows, seed)
        self._copier = Copier(plain.rows, self._shelf, seed)
        self._ways = list(dict.fromkeys(how for mix in costly.mixes.values() for how in mix))

    def _folder(self, name: str, mix: str | None) -> str:
        """Where a model is kept. A student depends on its teacher too."""
        copies = [self._copier.name(how) for how in self._costly.mixes.get(mix or "", ())]
        teacher = self._costly.teacher
        before = copies if teacher in (name, None) else [self._folder(str(teacher), mix)]
        return folder_name(self._shelf, self._costly.models[name], bool(mix), *before)

    def _blank(self, name: str) -> Point:
        kind = "fine-tuned" if name == self._costly.teacher else "distilled"
        return Point(name, TEXTS, "none", None, kind, "interrupted")

    def forecast(self) -> Forecast:
        """Every model that is needed is tried here, so a wrong one stops the race at its start."""
        seconds, stored = dict[str, float](), list[str]()
        for how in self._ways:
            if self._copier.stored(how):
                stored.append(how.name)
            else:
                self._say(f"Trying {how.name}")
                seconds[how.name] = self._copier.estimate(how)
        models, rows, estimate = self._costly.models, len(self._plain.rows.final[0]), None
        for mix, ways in [(None, ()), *self._costly.mixes.items()]:
            for name, model in models.items():
                if self._shelf.find(self._folder(name, mix), Outcome):
                    stored.append(_joined(name, mix))
                    continue
                if estimate is None:
                    self._say("Trying a few steps of training")
                    trainer = Trainer(self._plain.rows, self._shelf, self._seed)
                    estimate = trainer.estimator(list(models.values()))
                grown = round(rows * (1 + sum(how.amount for how in ways)))
                seconds[_joined(name, mix)] = estimate(model, grown)
        return Forecast(seconds, tuple(stored), hardware.described())

    def run(self, plan: Plan, timeout: float | None, tell: Callable[[Forecast], None]) -> None:
        plain = self._plain
        usual = plain.expected(plan)
        added = [*map(self._blank, self._costly.models)]
        added += [point for mix in self._costly.mixes for point in self._expected(plan, mix)]
        if taken := {point.name for point in usual} & {point.name for point in added}:
            raise InputError(f"A pipeline cannot be called {min(taken)!r} in this race.")
        plain.points |= {point.name: point for point in (*usual, *added)}

        forecast = self.forecast()
        if self._costly.folder is not None:
            self._costly.folder.mkdir(parents=True, exist_ok=True)
        tell(forecast)
        plain.notes.append(
            "Every method trains on the same rows, without the validation rows. Networks train "
            f"on {forecast.device}, and classify in float32."
        )
        if forecast.stored:
            kept = "; ".join(forecast.stored)
            plain.notes.append(f"Kept from an earlier race, with the times taken then: {kept}.")

        plain.run(plan, timeout)
        self._train(plain, None, timeout)
        for mix in self._costly.mixes:
            self._augmented(plan, mix, timeout)

    def _expected(self, plan: Plan, mix: str) -> list[Point]:
        points = [*self._plain.expected(plan), *map(self._blank, self._costly.models)]
        return [_on_copies(p, mix, 0) for p in points if p.features not in ("none", VECTORS)]

    def _copies(self, how: Augmentation) -> Made:
        made = self._copier.made(how, lambda text: self._say(f"{how.kind}: {text}"))
        dropped = ", ".join(f"{count:,} {why}" for why, count in made.copies.dropped.items())
        note = f"{how.name} gave {len(made.copies.texts):,} copies of training rows"
        note += f"; dropped: {dropped}." if dropped else "."
        self._plain.notes += [note] * (note not in self._plain.notes)
        return made

    def _augmented(self, plan: Plan, mix: str, timeout: float | None) -> None:
        plain = self._plain
        try:
            made = [self._copies(how) for how in self._costly.mixes[mix]]
            if not any(part.copies.texts for part in made):
                raise UnsupportedError("No copy was fit to keep.")
        except Exception as error:
            plain.points |= {p.name: failed(p, error) for p in self._expected(plan, mix)}
            return
        grown, seconds = plain.grown(self._copier.rows_with(made)), sum(p.seconds for p in made)
        try:
            grown.run(plan, timeout)
            self._train(grown, mix, timeout)
        finally:  # after an interrupt too
            for name, point in grown.points.items():
                if not point.is_baseline:
                    # Copies move the mean size of sparse rows a little, which must win no pick.
                    size = point.bytes and (plain.points.get(name, point).bytes or point.bytes)
                    own = _on_copies(replace(point, bytes=size), mix, seconds)
                    plain.points[own.name] = own
                    if name in grown.validated:
                        plain.validated[_joined(name, mix)] = grown.validated[name]

    def _train(self, lineup: Lineup, mix: str | None, timeout: float | None) -> None:
        trainer = Trainer(lineup.rows, self._shelf, self._seed)
        for name in self._costly.models:
            work = partial(self._measured, trainer, lineup, name, mix)
            lineup.keep(*attempted(self._blank(name), work, timeout))

    def _measured(
        self, trainer: Trainer, lineup: Lineup, name: str, mix: str | None
    ) -> tuple[Point, Validated]:
        teacher = None if name == self._costly.teacher else lineup.points[str(self._costly.teacher)]
        if teacher is not None and teacher.status != "ok":
            raise UnsupportedError("Its teacher did not finish.")
        folder, how, title = self._folder(name, mix), self._costly.models[name], _joined(name, mix)
        outcome = trainer.outcome(folder, how, lambda text: self._say(f"{title}: {text}"))
        assert isinstance(lineup.judge, ByLabels)
        found = lineup.judge.of_answers(np.array(outcome.validation), outcome.settings)
        scores: dict[str, Any] = {**found.columns, **lineup.judge.on_test(np.array(outcome.test))}
        before = teacher.train_seconds if teacher else None
        train = outcome.train_seconds + (before or 0)
        point = replace(
            self._blank(name),
            status="ok",
            detail=f"It cut {outcome.cut_texts:,} training texts short." * bool(outcome.cut_texts),
            settings=outcome.settings,
            seconds=train + outcome.predict_seconds,
            train_seconds=train,
            teacher_seconds=before,
            classifier_seconds=outcome.train_seconds,
            inference_seconds=outcome.predict_seconds / len(outcome.test),
            model_bytes=outcome.model_bytes,
            saved=folder if self._shelf.folder else None,
        )
        return replace(point, **scores), found


def _joined(name: str, mix: str | None) -> str:
    return f"{name} + {mix}" if mix else name


def _on_copies(point: Point, mix: str, seconds: float) -> Point:
    """Each point pays in full for the copies, although they were made once."""
    point = replace(point, name=_joined(point.name, mix), augmentation=mix)
    if point.seconds is None:
        return point
    totals = point.seconds + seconds, (point.train_seconds or 0) + seconds
    return replace(point, augment_seconds=seconds, seconds=totals[0], train_seconds=totals[1])
