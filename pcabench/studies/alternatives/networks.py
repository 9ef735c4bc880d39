"""Fine-tune and distil on the rows of a comparison, by the clock. Importing this imports torch."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pcabench.measure.clock import Clock
from pcabench.methods.finetuning import hardware, training
from pcabench.methods.finetuning.classifier import TextClassifier
from pcabench.methods.finetuning.options import Distillation, FineTuning
from pcabench.runtime.arrays import HostArray
from pcabench.studies.alternatives.augmenter import examples
from pcabench.studies.alternatives.model_cache import ModelCache
from pcabench.studies.alternatives.rows import Rows

# A row costs about this share of a training step when it is only read, in float32.
_READING = 0.4


@dataclass(frozen=True)
class TrainingRecord:
    """All that a point needs, so that a stored model need not be loaded."""

    settings: dict[str, Any]
    epoch_macro_f1: tuple[float, ...]
    train_seconds: float
    predict_seconds: float
    model_bytes: int
    cut_texts: int
    validation: tuple[int, ...]
    test: tuple[int, ...]
    """The predictions for those rows."""


def folder_name(cache: ModelCache, how: FineTuning, augmented: bool, *depends_on: Any) -> str:
    source = how.source if _layers(how) else cache.files(how.source)
    title = "distilled" if isinstance(how, Distillation) else "fine-tuned"
    title += "-augmented" * augmented
    return cache.name(title, {**asdict(how), "source": source}, *depends_on)


def _layers(how: FineTuning) -> int | None:
    return how.layers if isinstance(how, Distillation) else None


class Trainer:
    """Trains a teacher, and then its students. Loading a model is not timed."""

    def __init__(self, rows: Rows, cache: ModelCache, seed: int) -> None:
        self._cache, self._seed = cache, seed
        parts = (*rows.folds[0], rows.final[1])
        self._training, self._validation, self._test = (examples(rows.data, p) for p in parts)
        self._classes = [str(name) for name in np.asarray(rows.data.classes)]
        self._teacher: Callable[[], TextClassifier]
        self._soft_targets: tuple[HostArray, float] | None = None

    def _loaded(self, source: str, how: FineTuning) -> TextClassifier:
        with hardware.seeded(self._seed):
            return TextClassifier.load(source, self._classes, how.max_tokens)

    def _untrained(self, how: FineTuning) -> TextClassifier:
        if layers := _layers(how):
            return self._teacher().first_layers(layers, how.max_tokens)
        return self._loaded(how.source, how)

    def estimator(self, models: list[FineTuning]) -> Callable[[FineTuning, int], float]:
        """Seconds for one of these on a number of rows, from a few steps that are thrown away."""
        self._teacher = lambda: self._loaded(models[0].source, models[0])
        with hardware.seeded(self._seed):
            row_seconds = {
                h: training.seconds_a_row(self._untrained(h), self._training, h) for h in models
            }

        def seconds(how: FineTuning, rows: int) -> float:
            epoch = rows + _READING * len(self._validation.codes)
            own = how.epochs_for(rows) * epoch + _READING * len(self._test.codes)
            return (
                row_seconds[how] * own
                + (how is not models[0]) * row_seconds[models[0]] * _READING * rows
            )

        return seconds

    def outcome(self, name: str, how: FineTuning, say: Callable[[str], None]) -> TrainingRecord:
        if (found := self._cache.find(name, TrainingRecord)) is None:
            with hardware.seeded(self._seed):
                net = self._untrained(how)
                found = self._trained(net, how, say)
            self._cache.put(name, found, net.save)
        if not isinstance(how, Distillation):
            kept = self._cache.folder
            self._teacher = lambda: self._loaded(str(kept / name), how) if kept else net
        return found

    def _teacher_logits(self, say: Callable[[str], None]) -> tuple[HostArray, float]:
        """The teacher's logits and their seconds. They are made once, and each student pays."""
        if self._soft_targets is None:
            say("computing the teacher's logits")
            teacher, began = self._teacher(), time.perf_counter()
            logits = training.teacher_logits(teacher, self._training.texts)
            self._soft_targets = logits, time.perf_counter() - began
        return self._soft_targets

    def _trained(
        self, net: TextClassifier, how: FineTuning, say: Callable[[str], None]
    ) -> TrainingRecord:
        soft_targets, teacher_seconds = (
            self._teacher_logits(say) if isinstance(how, Distillation) else (None, 0.0)
        )
        clock = Clock(hardware.wait)
        with clock.stage("train"):
            done = training.train(
                net, self._training, self._validation, how, self._seed, soft_targets, say
            )
        with clock.stage("predict"):
            y_pred = net.predict(self._test.texts)
        chosen = {"epochs": len(done.scores), "rate": done.rate, "max_tokens": net.limit}
        settings = {key: value for key, value in asdict(how).items() if key != "source"}
        return TrainingRecord(
            settings={"best_epoch": done.epoch, **settings, **chosen},
            epoch_macro_f1=done.scores,
            train_seconds=teacher_seconds + clock.seconds["train"],
            predict_seconds=clock.seconds["predict"],
            model_bytes=net.nbytes,
            cut_texts=net.cut(self._training.texts),
            validation=tuple(done.y_pred.tolist()),
            test=tuple(y_pred.tolist()),
        )
